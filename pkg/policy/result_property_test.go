package policy

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var privateValues = []string{"13800138000", "desk@example.com", "11010519491231002X", "4111111111111111", "AK" + "IAQWERTYUIOP234567"}

// jsonWithPrivateValues writes JSON that has them in keys, numbers, escapes and JSON within strings.
func jsonWithPrivateValues(t *rapid.T, depth int) string {
	private := rapid.SampledFrom(privateValues).Draw(t, "value")
	inner := func() string { return jsonWithPrivateValues(t, depth-1) }
	switch rapid.IntRange(0, 3+4*min(depth, 1)).Draw(t, "form") {
	case 0:
		return rapid.SampledFrom([]string{privateValues[0], privateValues[3], "1.10", "null"}).Draw(t, "scalar")
	case 1:
		around := rapid.SampledFrom([]string{"", "请联系", " ", "\n", "(", `"`, "[", "（"})
		return string(appendQuoted(nil, around.Draw(t, "before")+private+around.Draw(t, "after")))
	case 2:
		i := rapid.IntRange(0, len(private)-1).Draw(t, "escaped")
		return fmt.Sprintf(`"%s\u%04x%s"`, private[:i], private[i], private[i+1:])
	case 3:
		return fmt.Sprintf(`{%q:1}`, private)
	case 4:
		return "[" + inner() + ", " + inner() + "]"
	case 5:
		return `{"a":` + inner() + `,"b":` + inner() + "}"
	default:
		return string(appendQuoted(nil, "["+inner()+"]"))
	}
}

// allTexts gathers what a client could read, with another JSON decoder than the filter's.
func allTexts(source string) (texts []string) {
	decoder := json.NewDecoder(strings.NewReader(source))
	decoder.UseNumber()
	for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
		if text, ok := token.(string); ok {
			texts = append(append(texts, text), allTexts(text)...)
		}
	}
	return append(texts, source)
}

func TestResultPrivateValuesAppearNowhere(t *testing.T) {
	calls := []*Admitted{admitForResult(t, redactAll), admitForResult(t, redactAll+", mask: a.b")}
	rapid.Check(t, func(t *rapid.T) {
		a, source := rapid.SampledFrom(calls).Draw(t, "call"), "["+jsonWithPrivateValues(t, 7)+"]"
		in := textOutput(source, "Result: "+source)
		in.Structured = []byte(source)
		once, denial := a.Filter(in)
		if denial != nil {
			t.Fatalf("%+v", *denial)
		}
		for _, part := range append(once.Content, once.Structured) {
			texts := strings.Join(allTexts(string(part)), "\n")
			for _, private := range privateValues {
				if strings.Contains(texts, private) || !json.Valid(part) {
					t.Fatalf("%s is in, or no JSON is: %s", private, part)
				}
			}
		}
		if twice, _ := a.Filter(once); showOutput(twice) != showOutput(once) {
			t.Fatalf("once  %s\ntwice %s", showOutput(once), showOutput(twice))
		}
	})
}

func TestResultRowsAreExactlyThoseInScope(t *testing.T) {
	a := admitForResult(t, rowsByRegion)
	rapid.Check(t, func(t *rapid.T) {
		var all, kept []string
		for i, region := range rapid.SliceOf(rapid.SampledFrom([]string{"east", "west", "East", "east ", "", "*"})).Draw(t, "regions") {
			all = append(all, fmt.Sprintf(`{"n":%d.0,"region":%q}`, i, region))
			if region == "east" {
				kept = append(kept, all[i])
			}
		}
		got, _ := a.Filter(structuredOutput(`{"items":[` + strings.Join(all, ",") + `]}`))
		if want := `{"items":[` + strings.Join(kept, ",") + `]}`; string(got.Structured) != want {
			t.Fatalf("got %s, want %s", got.Structured, want)
		}
	})
}

func FuzzFilter(f *testing.F) {
	f.Add(`{"items":[{"region":"east","a":"{\"b\":13800138000}"}],"a@b.co":1e10}`, `{"type":"resource","resource":{"blob":"YUBiLmNv"}}`, false)
	f.Add(``, `{"type":"text","text":"{\"items\":[]}"}`, true)
	calls := []*Admitted{admitForResult(f, redactAll+", forbid: west"), admitForResult(f, redactAll+", mask: items.a.b, "+rowsByRegion)}
	f.Fuzz(func(t *testing.T, structured, block string, isError bool) {
		for _, a := range calls {
			once, denial := a.Filter(Output{[]byte(structured), [][]byte{[]byte(block)}, isError})
			if denial != nil {
				continue
			}
			for _, part := range append(once.Content, once.Structured) {
				if len(part) > 0 && !json.Valid(part) {
					t.Errorf("not JSON: %s", part)
				}
			}
			if twice, _ := a.Filter(once); showOutput(twice) != showOutput(once) || once.IsError != isError {
				t.Errorf("once  %s\ntwice %s", showOutput(once), showOutput(twice))
			}
		}
	})
}

func BenchmarkFilter(b *testing.B) {
	const row = `{"region":"east","part":"P-20260331","stock":42,"cost":1.25,"note":"Ships from the north warehouse within two days."}`
	const prose = "The fund returned 4.2% in the quarter to 2026-03-31, ahead of its benchmark. 过往业绩不预示未来表现，请阅读基金合同。\n"
	rows := func(n int) Output { return structuredOutput(`{"items":[` + strings.Repeat(row+",", n) + row + `]}`) }
	for _, c := range []struct {
		name, rules string
		in          Output
	}{
		{"redact_text", redactAll, textOutput(strings.Repeat(prose, 500) + "desk@example.com")},
		{"redact_rows", redactAll, rows(500)},
		{"redact_small", redactAll, rows(1)},
		{"forbid_text", "forbid: [guaranteed return, 保本保收益]", textOutput(strings.Repeat(prose, 500))},
		{"rows_and_mask", rowsByRegion + ", mask: items.*.cost", rows(500)},
	} {
		b.Run(c.name, func(b *testing.B) {
			a, size := admitForResult(b, c.rules), len(c.in.Structured)
			for _, block := range c.in.Content {
				size += len(block)
			}
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				if _, denial := a.Filter(c.in); denial != nil {
					b.Fatal(denial)
				}
			}
		})
	}
}
