package policy

import "testing"

const zodEmail = `^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$`

func admitText(t *testing.T, schema map[string]any, text string) *Denial {
	t.Helper()
	return admitWithSchema(t, string(toJSON(map[string]any{"properties": map[string]any{"a": schema}})), string(toJSON(map[string]string{"a": text})))
}

func TestJavaScriptPatternsMatchExactly(t *testing.T) {
	for pattern, texts := range map[string]map[string]bool{
		zodEmail:                    {"ann.lee@example.com": true, ".ann@example.com": false, "ann..lee@example.com": false, "ann": false},
		`^(?=.*\d)(?=.*[)(|]).{3}$`: {"a1)": true, "1|b": true, "ab)": false, "a1b": false, "a1)b": false},
		`^(?!a|(b\)))(x|\w+)`:       {"cb": true, "b": true, "ab": false, "b)": false},
		`^[\u4e00-\u9fa5]+\u{21}$`:  {"退款!": true, "refund!": false},
		`^\\u0041$`:                 {`\u0041`: true, "A": false},
	} {
		for text, fits := range texts {
			expect(t, pattern+" on "+text, admitText(t, map[string]any{"pattern": pattern}, text) == nil, fits)
		}
	}
}

func TestAnUncheckablePatternRefusesOnlyTheCallsThatNeedIt(t *testing.T) {
	for _, pattern := range []string{`^a(?!b)`, `(?<!a)b`, `^(?!a)b|a`, `(a)\1`, `\ud83d\ude00`} {
		schema := map[string]any{"pattern": pattern}
		for _, schema := range []map[string]any{schema, {"not": schema}} {
			if d := admitText(t, schema, "a"); reasonOf(d) != InvalidArguments {
				t.Errorf("%v gave %v", schema, d)
			} else {
				expectText(t, d.Message, "cannot check", pattern)
			}
		}
		expect(t, pattern, reasonOf(admitWithSchema(t, string(toJSON(map[string]any{"properties": map[string]any{"a": schema}})), `{"b":"a"}`)), "")
		if _, err := Compile(File{Name: "p.yaml", Data: []byte(basePolicy + "tools: {svc/t: {schema: {pattern: '" + pattern + "'}}}")}); err == nil {
			t.Errorf("a policy may have the pattern %s", pattern)
		}
	}
}
