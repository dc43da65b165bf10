package policy

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"
)

func admitWithSchema(t *testing.T, schema, args string) *Denial {
	t.Helper()
	a := NewAnnouncement("svc", "", []Definition{{Name: "t", InputSchema: []byte(schema)}})
	_, d := mustCompile(t, basePolicy).Admit(request("agent", "t", args), a)
	return d
}

func TestSchemaErrorsSayWhatToChange(t *testing.T) {
	const schema = `{"type":"object","required":["code"],"additionalProperties":false,"properties":{
		"code":{"type":"string","pattern":"^[0-9]{6}$"}, "mode":{"enum":["fast","slow"]},
		"id":{"maximum":9007199254740992}, "note":{"anyOf":[{"type":"string"},{"type":"null"}]},
		"items":{"type":"array","items":{"$ref":"#/$defs/item"}}},
		"$defs":{"item":{"properties":{"n":{"type":"integer","minimum":1}}}}}`
	for args, want := range map[string]string{
		`{}`:                           "missing property 'code'",
		`{"code":"hunter2"}`:           `"code": must match the pattern ^[0-9]{6}$`,
		`{"code":"123456","mode":"x"}`: "'fast', 'slow'",
		`{"code":"123456","x":1}`:      `remove "x"`,
		`{"code":"123456","id":9007199254740993}`: "at most 9007199254740992",
		`{"code":"123456","note":1}`:              `"note": got number, want string | "note": got number, want null`,
		`{"code":"123456","items":[{},{"n":0}]}`:  `"items.1.n": must be at least 1`,
		`{"Code":"123456"}`:                       `"Code" differs only in case from "code"`,
		`{"code":"123456","items":[{"N":0}]}`:     `"N" differs only in case from "n"`,
	} {
		d := admitWithSchema(t, schema, args)
		if reasonOf(d) != InvalidArguments || !strings.Contains(d.Message, want) || strings.Contains(d.Message+d.Detail, "hunter2") {
			t.Errorf("%s: got %v, want %s", args, d, want)
		}
	}
	expect(t, "valid", reasonOf(admitWithSchema(t, schema, `{"code":"123456","note":null,"items":[{"n":2.0}]}`)), "")
}

func TestSchemaDrafts(t *testing.T) {
	const draft7 = `{"$schema":"http://json-schema.org/draft-07/schema#","properties":{"a":{"items":[{"type":"string"}]}}}`
	const draft2020 = `{"properties":{"a":{"prefixItems":[{"type":"string"}]}}}`
	for _, schema := range []string{draft7, draft2020} {
		expect(t, schema, reasonOf(admitWithSchema(t, schema, `{"a":["x",1]}`)), "")
		expect(t, schema, reasonOf(admitWithSchema(t, schema, `{"a":[1]}`)), InvalidArguments)
	}
}

func TestSchemaMayNameBothCases(t *testing.T) {
	expect(t, "reason", reasonOf(admitWithSchema(t, `{"properties":{"n":{},"N":{}}}`, `{"n":1,"N":2}`)), "")
}

func TestBothSchemasApply(t *testing.T) {
	p := mustCompile(t, basePolicy+`tools: {"svc/*": {schema: {required: [a]}}, svc/t: {schema: {required: [b]}}}`)
	a := NewAnnouncement("svc", "", []Definition{{Name: "t", InputSchema: []byte(`{"required":["c"]}`)}})
	for args, want := range map[string]Reason{`{"a":1,"b":1,"c":1}`: "", `{"b":1,"c":1}`: InvalidArguments, `{"a":1,"c":1}`: InvalidArguments, `{"a":1,"b":1}`: InvalidArguments} {
		_, d := p.Admit(request("agent", "t", args), a)
		expect(t, args, reasonOf(d), want)
	}
}

func TestBadAnnouncedSchemasRefuseCalls(t *testing.T) {
	var fetched atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fetched.Add(1)
		_, _ = w.Write([]byte("{}"))
	}))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(file, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, schema := range []string{
		`{"$ref":"` + server.URL + `"}`, `{"$schema":"` + server.URL + `"}`, `{"$ref":"file://` + filepath.ToSlash(file) + `"}`,
		`{"type":"text"}`, `{`, `{"maximum":1e999999999}`, `{"$ref":"#"}`, `{"anyOf":[{"$ref":"#"},{"$ref":"#"}]}`,
	} {
		expect(t, schema, reasonOf(admitWithSchema(t, schema, `{}`)), InvalidArguments)
	}
	expect(t, "requests", fetched.Load(), 0)
}

func TestRecursiveAlternativesHaveABound(t *testing.T) {
	const schema = `{"oneOf":[{"properties":{"a":{"$ref":"#"}},"required":["x"]},{"properties":{"a":{"$ref":"#"}}}]}`
	expectText(t, admitWithSchema(t, schema, nested(100)).Message, "too long to check")
}

func anySchema(depth int) *rapid.Generator[any] {
	return rapid.Custom(func(t *rapid.T) any {
		choices := map[string][]any{
			"type":      {"object", "array", "string", "integer", "number", []string{"null", "boolean"}},
			"required":  {[]string{"a"}, []string{"a", "b"}},
			"enum":      {[]any{"x", 1}, []any{"1", nil}},
			"const":     {"x", 1},
			"minimum":   {0, 1, 1.5},
			"maximum":   {0, 1, 1.5},
			"minLength": {0, 2}, "maxLength": {0, 1}, "minItems": {0, 2}, "maxItems": {0, 1},
			"pattern": {"^x"}, "uniqueItems": {true}, "exclusiveMinimum": {1}, "maxProperties": {0}, "format": {"date"},
		}
		if depth > 0 {
			a, b := anySchema(depth-1).Draw(t, "a"), anySchema(depth-1).Draw(t, "b")
			for _, key := range []string{"items", "additionalProperties", "not", "unevaluatedProperties", "contains"} {
				choices[key] = []any{a, false, true}
			}
			for _, key := range []string{"allOf", "anyOf", "oneOf", "prefixItems"} {
				choices[key] = []any{[]any{a, b}}
			}
			choices["properties"] = []any{map[string]any{"a": a, "b": b}, map[string]any{"a": map[string]any{"$ref": "#"}}}
		}
		schema := map[string]any{}
		for _, key := range rapid.SliceOfN(rapid.SampledFrom(sortedKeys(choices)), 0, 3).Draw(t, "keywords") {
			schema[key] = rapid.SampledFrom(choices[key]).Draw(t, key)
		}
		return schema
	})
}

func anyJSON(depth int) *rapid.Generator[any] {
	scalar := rapid.SampledFrom([]any{nil, true, 0, 1, 2, 1.5, json.Number("1.0"), "", "1", "x", "é", "xy"})
	if depth == 0 {
		return scalar
	}
	item := anyJSON(depth - 1)
	return rapid.OneOf(scalar, rapid.SliceOfN(item, 0, 3).AsAny(), rapid.MapOfN(rapid.SampledFrom([]string{"a", "b", "c"}), item, 0, 3).AsAny())
}

// The walk accepts some values without the library, so it must never accept one that the library refuses.
func TestSchemaCheckAgreesWithTheLibrary(t *testing.T) {
	checkProperty(t, 1500, func(t *rapid.T) {
		doc := anySchema(2).Draw(t, "schema").(map[string]any)
		if rapid.Bool().Draw(t, "draft 7") {
			doc["$schema"] = "http://json-schema.org/draft-07/schema#"
		}
		s, err := compileSchema(toJSON(doc), compilePattern)
		if err != nil {
			t.Fatal(err)
		}
		for _, native := range rapid.SliceOfN(anyJSON(2), 8, 8).Draw(t, "values") {
			v, _ := parseJSON(toJSON(native))
			if got, want := s.check(v), s.root.Validate(v.native()); (got == nil) != (want == nil) {
				t.Fatalf("%s against %s: got %v, want %v", toJSON(native), toJSON(doc), got, want)
			}
		}
	})
}
