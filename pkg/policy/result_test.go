package policy

import (
	"encoding/base64"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

const resultPolicyHead = `version: 1
registry:
  shop: {subject: spiffe://test/shop, origin: "https://shop.test", grants: ["*"]}
  agent: {subject: spiffe://test/agent, roles: [reader], scope: {region: [east, "7"], dir: [/pub]}}
roles: {reader: {can: [shop/*]}}
dimensions: {dir: {kind: path}}
tools:
`

func compileResultPolicy(tools string) (*Policy, error) {
	return Compile(File{Name: "policy.yaml", Data: []byte(resultPolicyHead + tools)})
}

// admitForResult admits a call of shop/get, under the given result settings and further entries.
func admitForResult(t testing.TB, result string, entries ...string) *Admitted {
	t.Helper()
	p, err := compileResultPolicy("  shop/get: {read_only: true, result: {" + result + "}}\n  " + strings.Join(entries, "\n  "))
	if err != nil {
		t.Fatal(err)
	}
	req := &Request{Caller: Identity{Subject: "spiffe://test/agent"}, Service: "shop", Tool: "get", Args: []byte(`{"order":"O-17 EMP-1234"}`)}
	a, denial := p.Admit(req, NewAnnouncement("shop", "https://shop.test", []Definition{{Name: "get"}}))
	if denial != nil {
		t.Fatal(denial)
	}
	return a
}

func structuredOutput(text string) Output { return Output{Structured: []byte(text)} }

func blockOutput(blocks ...string) Output {
	return Output{Content: mapped(blocks, func(block string) []byte { return []byte(block) })}
}

func textOutput(texts ...string) Output { return Output{Content: mapped(texts, textBlock)} }

func showOutput(out Output) string {
	return fmt.Sprintf("%s %s %v", out.Structured, out.Content, out.IsError)
}

func wantFiltered(t *testing.T, a *Admitted, in, want Output) {
	t.Helper()
	before := showOutput(in)
	got, denial := a.Filter(in)
	if denial != nil || showOutput(got) != showOutput(want) {
		t.Errorf("Filter(%s)\n got %s, %+v\nwant %s", before, showOutput(got), denial, showOutput(want))
	}
	if showOutput(in) != before {
		t.Errorf("Filter changed its input %s", before)
	}
}

// wantRefused also checks that neither the output nor the message has "west", the tests' private word.
func wantRefused(t *testing.T, a *Admitted, in Output) {
	t.Helper()
	got, denial := a.Filter(in)
	if denial == nil || denial.Reason != ResultRefused || denial.Detail == "" || strings.Contains(denial.Error(), "west") || !reflect.DeepEqual(got, Output{}) {
		t.Errorf("Filter(%s) = %s, %+v; want a refusal", showOutput(in), showOutput(got), denial)
	}
}

const (
	redactAll    = "redact: [phone, email, id_card, bank_card, secret]"
	rowsByRegion = "rows: {at: items, scoped: {region: [region]}}"
)

func TestResultWithoutRulesIsNotRead(t *testing.T) {
	a, in := admitForResult(t, ""), structuredOutput("13800138000, and no JSON")
	wantFiltered(t, a, in, in)
	if allocs := testing.AllocsPerRun(10, func() { _, _ = a.Filter(in) }); allocs > 0 || a.FiltersResults() || a.ChecksShape() {
		t.Errorf("%v allocations, filters %v, shape %v", allocs, a.FiltersResults(), a.ChecksShape())
	}
}

func TestResultShapeRules(t *testing.T) {
	const refused = ""
	for _, c := range []struct{ rules, in, want string }{
		{"require: result.order == args.order", `{"order":"O-17 EMP-1234", "n":9007199254740993, "a":1.50}`, `{"order":"O-17 EMP-1234","n":9007199254740993,"a":1.50}`},
		{"require: result.order == args.order", `{"order":"west"}`, refused},
		{"require: result.order == args.order", `{"west":1}`, refused},
		{"require: result.order == args.order", `{"order":["O-17 EMP-1234"]}`, refused},
		{"require: result.ok", `{"ok":"west"}`, refused},
		{"require: result.ok", `{"ok":true,"OK":false}`, refused},
		{"require: result.ok", `{"ok":false,"ok":true}`, refused},
		{"require: result.ok, mask: ok", `{"ok":true}`, `{"ok":"[REDACTED]"}`},
		{"require: result > 3", `4`, `4`},

		{rowsByRegion, `{"z":1,"items":[{"region":"west"},{"region":"east","n":1e2},{"n":1},{"region":null},3,null,{"region":7}]}`, `{"z":1,"items":[{"region":"east","n":1e2},{"region":7}]}`},
		{rowsByRegion, `{"items":[{"region":"east","Region":"west"},{"Region":"east"},{"region":["east","west"]},{"region":"*"},{"region":[]},[{"region":"west"}]]}`, `{"items":[]}`},
		{rowsByRegion, `{"items":[{"regio\u006e":"w\u0065st"}]}`, `{"items":[]}`},
		{rowsByRegion, `{"items":null}`, `{"items":null}`},
		{rowsByRegion, `{"items":[{"region":"west","region":"east"}]}`, refused},
		{rowsByRegion, `{"items":[],"Items":[{"region":"west"}]}`, refused},
		{rowsByRegion, `{"items":{"region":"west"}}`, refused},
		{rowsByRegion, `{"items":"[{\"region\":\"west\"}]"}`, refused},
		{rowsByRegion, `{"rows":[{"region":"west"}]}`, refused},
		{rowsByRegion, `[{"region":"west"}]`, refused},
		{rowsByRegion + ", mask: items.*.region", `{"items":[{"region":"west"},{"region":"east"}]}`, `{"items":[{"region":"[REDACTED]"}]}`},
		{"rows: {scoped: {dir: [file.path]}}", `[{"file":{"path":"/pub/a"}},{"file":{"path":"/pub/../etc"}},{"file":{"path":"/public"}}]`, `[{"file":{"path":"/pub/a"}}]`},
		{"rows: {at: g.*.r, scoped: {region: [{path: in, optional: true}]}}", `{"g":[{"r":[{"in":"west"},{}]},{"r":[{"in":"east"}]}]}`, `{"g":[{"r":[{}]},{"r":[{"in":"east"}]}]}`},

		{"mask: [account, no.such]", `{"b":1,"account":{"n":1},"ACCOUNT":2,"acc\u006funT":null}`, `{"b":1,"account":"[REDACTED]","ACCOUNT":"[REDACTED]","accounT":"[REDACTED]"}`},
		{"mask: a.b", `[{"a":[{"b":1,"c":2},[{"b":3}]]}]`, `[{"a":[{"b":"[REDACTED]","c":2},[{"b":"[REDACTED]"}]]}]`},
		{"mask: [a.*, b.1]", `{"a":{"x":1},"b":[1,2]}`, `{"a":{"x":"[REDACTED]"},"b":[1,"[REDACTED]"]}`},
		{"mask: a.b", `{"a":"{\"b\":1}"}`, `{"a":"{\"b\":\"[REDACTED]\"}"}`},
		{"mask: a.b", `{"a":"{\"b\":1, \"c"}`, `{"a":"[REDACTED]"}`},
		{"mask: a.b", `{"a":"[draft] title"}`, `{"a":"[draft] title"}`},
		{"mask: a", `"a is west"`, refused},
		{"mask: a", `{"a":"west"} {"a":"west"}`, refused},
		{"mask: a", strings.Repeat("[", 200) + strings.Repeat("]", 200), refused},
		{"mask: a, forbid: west", `{"a":"west"}`, `{"a":"[REDACTED]"}`},
		{"mask: a, forbid: west", `{"b":"west"}`, refused},
	} {
		t.Run(c.rules, func(t *testing.T) {
			a := admitForResult(t, c.rules)
			if c.want == refused {
				wantRefused(t, a, structuredOutput(c.in))
				wantRefused(t, a, textOutput(c.in))
				return
			}
			wantFiltered(t, a, structuredOutput(c.in), structuredOutput(c.want))
			wantFiltered(t, a, textOutput(c.in), textOutput(c.want))
		})
	}
}

func TestResultShapeRemakesContent(t *testing.T) {
	const all, kept = `{"items":[{"region":"west"},{"region":"east"}]}`, `{"items":[{"region":"east"}]}`
	a := admitForResult(t, rowsByRegion)
	in, want := textOutput("west has 7", "and more"), textOutput(kept)
	wantRefused(t, a, in)
	in.Structured, want.Structured = []byte(all), []byte(kept)
	wantFiltered(t, a, in, want)

	wantFiltered(t, a, blockOutput(`{"type":"text","text":"{\"items\":[]}","_meta":{"x":"west"}}`, `{"type":"resource_link","uri":"x:west"}`), textOutput(`{"items":[]}`))
	wantRefused(t, a, textOutput(kept, all))
	wantRefused(t, a, blockOutput(`{"type":"text"}`))
	wantRefused(t, a, Output{})
}

func TestResultErrorUnderShapeRules(t *testing.T) {
	failed := func(out Output) Output { out.IsError = true; return out }
	a := admitForResult(t, rowsByRegion)
	wantFiltered(t, a, failed(textOutput("timed out after reading west")), failed(textOutput(ErrorWithheld)))
	wantFiltered(t, a, failed(structuredOutput(`{"partial":[{"region":"west"}]}`)), failed(textOutput(ErrorWithheld)))
	wantFiltered(t, a, failed(structuredOutput(`{"items":[{"region":"west"}],"code":4}`)), failed(structuredOutput(`{"items":[],"code":4}`)))
	wantFiltered(t, admitForResult(t, redactAll), failed(textOutput("no user a@example.com")), failed(textOutput("no user [REDACTED:email]")))
}

func TestResultRedactsEveryCopyInJSON(t *testing.T) {
	a := admitForResult(t, redactAll)
	for in, want := range map[string]string{
		`{ "z": 1.50, "a": "caf\u00e9", "n": 9007199254740993, "f": 1.13800138000 }`: "",
		`{"z": "\u00313800138000" , "a":1.0}`:                                        `{"z": "[REDACTED:phone]" , "a":1.0}`,
		`[13800138000, 1.3800138e10, 13800138000.0, 4111111111111111]`:               `["[REDACTED:phone]", "[REDACTED:phone]", "[REDACTED:phone].0", "[REDACTED:bank_card]"]`,
		`{"a@example.com":1,"b@example.com":{"c@example.com":2}}`:                    `{"[REDACTED:email]":1,"[REDACTED:email]#2":{"[REDACTED:email]":2}}`,
		`{"a":"13800138000","a":"13900139000"}`:                                      `{"a":"[REDACTED:phone]","a":"[REDACTED:phone]"}`,
		`{"body":"{\"n\":13800138000,\"s\":\"a\\u0040example.com\"}"}`:               `{"body":"{\"n\":\"[REDACTED:phone]\",\"s\":\"[REDACTED:email]\"}"}`,
		`{"body":"{\"cut\":\"\\u00313800138000"}`:                                    `{"body":"{\"cut\":\"[REDACTED:phone]"}`,
		`{"phones":[4155552671],"order_id":13800138000,"password":"abc"}`:            `{"phones":["[REDACTED:phone]"],"order_id":13800138000,"password":"[REDACTED:secret]"}`,
		`{"type":"text","data":"13800138000"}`:                                       `{"type":"text","data":"[REDACTED:phone]"}`,
	} {
		if want == "" {
			want = in
		}
		wantFiltered(t, a, structuredOutput(in), structuredOutput(want))
		wantFiltered(t, a, textOutput(in), textOutput(want))
	}
	wantRefused(t, a, structuredOutput(`{"west":13800138000`))
	wantRefused(t, a, structuredOutput(`{} 13800138000`))
}

func TestResultRedactsLabelledValuesWhereverRepeated(t *testing.T) {
	in, want := textOutput("Bob (4155552671) signs in with secret"), textOutput("Bob ([REDACTED:phone]) signs in with [REDACTED:secret]")
	in.Structured = []byte(`{"note":"ring 4155552671","mobile":4155552671,"password":"secret"}`)
	want.Structured = []byte(`{"note":"ring [REDACTED:phone]","mobile":"[REDACTED:phone]","password":"[REDACTED:secret]"}`)
	wantFiltered(t, admitForResult(t, redactAll), in, want)
}

func TestResultRedactsEveryKindOfBlock(t *testing.T) {
	a := admitForResult(t, redactAll+", forbid: [text, image]")
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	blocks := func(address, escaped string) Output {
		return blockOutput(
			`{"type":"text","text":"to `+address+`","annotations":{"a":"`+address+`"},"_meta":{"data":"`+address+`"}}`,
			`{"type":"resource","resource":{"uri":"mailto:`+address+`","text":"`+address+`"}}`,
			`{"type":"resource","resource":{"uri":"x:1","blob":"`+encode("to,"+address)+`"}}`,
			`{"type":"resource","Resource":{"Blob":"`+encode(address)+`"}}`,
			`{"type":"resource_link","uri":"https://x.test/?u=`+escaped+`","name":"`+address+`"}`,
			`{"type":"image","data":"`+encode("<svg>"+address+"</svg>")+`"}`,
			`{"type":"audio","mimeType":"audio/wav","data":"/+13800138000+//"}`,
			`{"type":"future","new":["`+address+`"]}`,
		)
	}
	wantFiltered(t, a, blocks("a@example.com", "a%40example.com"), blocks("[REDACTED:email]", "[REDACTED:email]"))

	a = admitForResult(t, redactAll)
	wantRefused(t, a, blockOutput(`{"type":"resource","resource":{"blob":"`+encode("1\x003\x00")+`","mimeType":"Text/CSV"}}`))
	wantRefused(t, a, blockOutput(`{"type":"image","data":"west 13800138000"}`))
}

func TestResultForbidCoversEveryCopy(t *testing.T) {
	a := admitForResult(t, "forbid: [west wing, 保本]")
	for _, in := range []Output{
		structuredOutput(`{"a":["WEST\u200b\n wing"]}`),
		structuredOutput(`{"west wing":1}`),
		textOutput("fine", `{"a":"\u4fdd\u672c"}`),
		textOutput(`got {"a":"\u4fdd\u672c"}`),
		blockOutput(`{"type":"resource","resource":{"blob":"` + base64.StdEncoding.EncodeToString([]byte("保本")) + `"}}`),
		{Content: textOutput("west wing").Content, IsError: true},
	} {
		wantRefused(t, a, in)
	}
	if text, denial := a.FilterText("the West  Wing"); denial == nil || text != "" {
		t.Errorf("FilterText = %q, %v", text, denial)
	}
}

func TestResultRulesOfAllMatchingEntriesApply(t *testing.T) {
	a := admitForResult(t, "mask: a, redact: phone",
		`shop/g*: {result: {mask: b, require: has(result.a), redact: {name: staff, pattern: 'EMP-\d+'}}, record: [order]}`,
		`"*": {result: {redact: email, forbid: west}}`,
		`shop/other: {result: {mask: c}}`)
	wantFiltered(t, a, structuredOutput(`{"a":1,"b":2,"c":"13800138000 a@example.com EMP-1"}`),
		structuredOutput(`{"a":"[REDACTED]","b":"[REDACTED]","c":"[REDACTED:phone] [REDACTED:email] [REDACTED:staff]"}`))
	wantRefused(t, a, structuredOutput(`{"b":1}`))
	wantRefused(t, a, structuredOutput(`{"a":1,"c":"west"}`))
	if text, denial := a.FilterText("ask EMP-2"); text != "ask [REDACTED:staff]" || denial != nil || !a.ChecksShape() {
		t.Errorf("FilterText = %q, %v", text, denial)
	}
	if logged := a.Evidence().Args; !strings.Contains(string(logged), "O-17 [REDACTED:staff]") {
		t.Errorf("the named pattern does not reach the audit log: %s", logged)
	}
}

func TestResultSettingsErrors(t *testing.T) {
	for setting, want := range map[string]string{
		"redact: [emial]":                         `"email"`,
		"redact: [{name: x, pattern: '('}]":       "missing closing )",
		"redact: [{name: x}]":                     "pattern",
		"redact: [{name: phone, pattern: a}]":     "built-in",
		"forbid: [' ']":                           "blank",
		"mask: ['items[0].a']":                    "not a path",
		"require: ['1 + 1']":                      "true or false",
		"require: [reslt.a]":                      "does not compile",
		"rows: {at: items}":                       "scoped",
		"rows: {at: items, scoped: {}}":           "nothing under scoped",
		"rows: {at: a..b, scoped: {region: [r]}}": "not a path",
		"masks: [a]":                              `"mask"`,
	} {
		_, err := compileResultPolicy("  shop/get:\n    result:\n      " + setting + "\n")
		if err == nil || !strings.HasPrefix(err.Error(), "policy.yaml:10: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want line 10 and %s", setting, err, want)
		}
	}
}
