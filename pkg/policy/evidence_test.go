package policy

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

const evidencePolicy = basePolicy + `
tools:
  svc/info: {read_only: true}
  svc/t:
    read_only: true
    scoped_args: {shop: [shop]}
    record: [note, card]
    sensitive: [card.pin, day]
    facts: {part: {tool: info}, unread: {tool: info}}
rules:
  - {id: costly, tools: [svc/t], when: "has(args.force) && args.items.exists(i, i.n * facts.part.price > 10)", effect: deny}
  - {id: day, tools: [svc/t], when: "has(args.day) && timestamp(args.day) < now", effect: deny}
`

func evidenceOf(t *testing.T, policy, args string) (Decision, Evidence) {
	t.Helper()
	a := mustAdmit(t, mustCompile(t, policy), request("agent", "t", args))
	return a.Decide(answer(a, `{"price":6,"owner":"x"}`, `{}`)), a.Evidence()
}

const evidenceArgs = `{"shop":"A","force":"yes","items":[{"n":2,"label":"private"}],"body":"private","note":"ask a@example.com","card":{"pin":1234,"kind":"visa"}}`

func TestEvidenceKeepsOnlyWhatWasRead(t *testing.T) {
	_, e := evidenceOf(t, evidencePolicy, evidenceArgs)
	expect(t, "args", string(e.Args), `{"shop":"A","force":null,"items":[{"n":2}],"note":"ask [REDACTED:email]","card":{"pin":"[REDACTED]","kind":"visa"}}`)
	expect(t, "facts", string(e.Facts), `{"part":{"price":6}}`)
	expect(t, "gaps", fmt.Sprint(e.Complete, e.Gaps.Withheld), "false [args.body args.card.pin args.force.? args.items.*.label args.note facts.part.owner facts.unread]")
	_, e = evidenceOf(t, evidencePolicy, `{"shop":"A"}`)
	expect(t, "complete", e.Complete, true)
}

func TestSecretsStayOutOfEvidence(t *testing.T) {
	p := mustCompile(t, evidencePolicy)
	for _, rest := range []string{
		`"card":"hunter2"`, `"card":[{"pin":"hunter2"}]`, `"card":{"PIN":"hunter2"}`, `"day":"hunter2"`, `"note":{"password":"hunter2"}`,
		`"note":{"hunter2@example.com":1}`, `"hunter2@example.com":1`, `"note":"` + strings.Repeat(" ", maxKeptText-9) + `hunter2@example.com"`,
	} {
		req := request("agent", "t", `{"shop":"A",`+rest+`}`)
		e := p.Evidence(req)
		logged := fmt.Sprint(string(e.Args), e.Gaps)
		if d := decide(p, req, "{}", "{}").Denial; d != nil {
			logged += d.Detail
		}
		if strings.Contains(logged, "hunter2") || e.Complete {
			t.Errorf("%s is logged as %s", rest, logged)
		}
	}
}

func TestEvidenceIsBounded(t *testing.T) {
	var keys strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&keys, `,"k%d":1`, i)
	}
	_, e := evidenceOf(t, evidencePolicy, `{"shop":"A","note":[`+strings.Repeat(`"`+strings.Repeat("é", 999)+`",`, 99)+`1]`+keys.String()+`}`)
	if size := len(e.Args) + len(toJSON(e.Gaps)); size > 2*maxKeptSize || !json.Valid(e.Args) || e.Complete {
		t.Errorf("%d bytes: %.200s", size, e.Args)
	}
}

func TestReplay(t *testing.T) {
	decided, e := evidenceOf(t, evidencePolicy, evidenceArgs)
	expect(t, "at the time", outcome(decided), "RULE_DENIED")
	for _, c := range [][3]string{
		{"", "", "RULE_DENIED"},
		{"> 10", "> 12", "allow"},
		{"[A, ", "[", "OUT_OF_SCOPE"},
		{"can: [svc/*]", "can: []", "TOOL_NOT_FOUND"},
		{"record:", "pin: " + cardKey + "\n    record:", "RULE_DENIED"},
		{"has(args.force)", "has(args.absent)", "allow"},
		{"has(args.force)", "has(args.body)", `did not keep "args.body"`},
		{"has(args.force)", "has(args.Body)", `did not keep "args.body"`},
		{"has(args.force)", "args.force == 'yes'", `did not keep "args.force"`},
		{"i.n *", "size(i.label) *", `did not keep "args.items.*.label"`},
		{"part.price", "part.owner", `did not keep "facts.part.owner"`},
		{"facts: {", "facts: {added: {tool: info}, ", "no fact added"},
		{"record:", "schema: {required: [body]}\n    record:", "needs all the arguments"},
	} {
		d, err := mustCompile(t, strings.Replace(evidencePolicy, c[0], c[1], 1)).Replay(request("agent", "t", ""), e)
		if err != nil {
			expectText(t, err.Error(), c[2])
		} else {
			expect(t, c[1], outcome(d), c[2])
		}
	}
}

func TestReplayTrustsAnUnchangedSchema(t *testing.T) {
	text := strings.Replace(evidencePolicy, "record:", "schema: {required: [body]}\n    record:", 1)
	_, e := evidenceOf(t, text, evidenceArgs)
	d, err := mustCompile(t, text).Replay(request("agent", "t", ""), e)
	expect(t, "outcome", fmt.Sprint(outcome(d), err), "RULE_DENIED<nil>")
}

func TestAFailedFactDoesNotLogASensitiveArgument(t *testing.T) {
	p := mustCompile(t, basePolicy+`tools:
  svc/info: {read_only: true}
  svc/t: {sensitive: [pin], facts: {card: {tool: info, args: {pin: args.pin}}}}
  svc/computed: {sensitive: [pin], facts: {card: {tool: info, args: {n: "{'a': 1}[args.pin]"}}}}
  svc/open: {facts: {card: {tool: info, args: {pin: args.pin}}}}
`)
	for tool, logged := range map[string]bool{"t": false, "computed": false, "open": true} {
		a := mustAdmit(t, p, request("agent", tool, `{"pin":"hunter2"}`))
		facts := a.Facts()
		for i := range facts {
			facts[i].Err = fmt.Errorf("no card matches %s", facts[i].Args)
		}
		d := a.Decide(facts).Denial
		expect(t, tool, reasonOf(d), RuleError)
		expect(t, tool+": "+d.Detail, strings.Contains(d.Detail, "hunter2"), logged)
	}
}
