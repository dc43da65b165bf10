package yamlfile_test

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/postern/postern/internal/yamlfile"
)

type agent struct {
	Pos     yamlfile.Pos
	Subject yamlfile.List[yamlfile.Located[string]] `yaml:"subject,required"`
	Roles   []string                                `yaml:"roles"`
	Enabled *bool                                   `yaml:"enabled"`
}

type document struct {
	Name     string              `yaml:"name"`
	Count    int                 `yaml:"count"`
	Ratio    float64             `yaml:"ratio"`
	Retain   yamlfile.Duration   `yaml:"retain"`
	Registry yamlfile.Map[agent] `yaml:"registry"`
	Labels   map[string]string   `yaml:"labels"`
	Free     yamlfile.JSON       `yaml:"free"`
}

func decode(text string) (doc document, err error) {
	err = yamlfile.Decode("f.yaml", []byte(text), &doc)
	return doc, err
}

const sample = `name: |
  two
  lines
count: 3
ratio: .5
retain: 1d12h
labels: {code: 0012, version: 1.10, country: no}
registry:
  b: &base
    subject: one
    enabled: No
    roles:
  a:
    <<: *base
    subject:
      - two
`

func TestEveryWayOfSavingGivesTheSameValues(t *testing.T) {
	at := func(line int) yamlfile.Pos { return yamlfile.Pos{File: "f.yaml", Line: line} }
	subject := func(text string, line int) []yamlfile.Located[string] {
		return []yamlfile.Located[string]{{Value: text, Pos: at(line)}}
	}
	want := document{
		Name: "two\nlines\n", Count: 3, Ratio: 0.5, Retain: yamlfile.Duration(36 * time.Hour),
		Labels: map[string]string{"code": "0012", "version": "1.10", "country": "no"},
		Registry: yamlfile.Map[agent]{
			{Key: "b", Pos: at(9), Value: agent{at(9), subject("one", 10), []string{}, new(false)}},
			{Key: "a", Pos: at(13), Value: agent{at(13), subject("two", 16), []string{}, new(false)}},
		},
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for name, text := range map[string]string{
		"clean": sample, "BOM": "\ufeff" + sample, "CRLF": strings.ReplaceAll(sample, "\n", "\r\n"),
		"UTF-16": utf16, "no last newline": strings.TrimSpace(sample), "trailing marker": sample + "---\n",
	} {
		if got, err := decode(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestFaultsNameLineCauseAndRemedy(t *testing.T) {
	bomb := "free:\n  - &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("  - &a%d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 10))
	}
	for text, want := range map[string]string{
		"# nothing\n":                       "f.yaml:1: the file is empty",
		"name: a\n---\nname: b":             "f.yaml:2: a second YAML document",
		"name: a\ncuont: 1":                 `f.yaml:2: unknown key "cuont"; did you mean "count"?`,
		"Name: a":                           `did you mean "name"?`,
		"zebra: a":                          "use one of count, free, labels",
		"name: a\n'name': b":                `f.yaml:2: the key "name" is repeated (first on line 1)`,
		"free: {a: 1, a: 2}":                `the key "a" is repeated`,
		"name: [a]":                         "name: a list is not allowed here; write text",
		"name:":                             "name: there is no value",
		"count: 010":                        "no leading zero",
		"count: 1.5":                        "not a whole number",
		"ratio: NaN":                        "not a number",
		"retain: 30":                        "a number and its unit",
		"retain: -1s":                       "not a duration",
		"retain: 999999d":                   "not a duration",
		"registry:\n  a: {roles: [x]}":      "f.yaml:2: a: a required key is missing; add subject",
		"registry: {a: {roles: x}}":         "write a list",
		"registry: {a: {enabled: 2}}":       "neither true nor false",
		"count: x\nratio: y":                "\nf.yaml:2: ratio:",
		"name: !args.safe":                  "tags are not supported",
		"count: 1\r\nname: ! args.safe":     "f.yaml:2: a value that starts with !",
		"labels: {é: ! args.safe}":          "a value that starts with !",
		"name: {{ args.x }}":                "a key must be text",
		"name: a\nfree: [*x]\ncount: 1":     "f.yaml:2: a value that starts with *",
		"labels:\n  a: 1\n  b: 2\n c: 3\n":  "f.yaml:4: invalid YAML",
		"name: a\nlabels:\n\ta: 1":          "f.yaml:3: a tab",
		"name: a\nfree: [1, 2\ncount: 1":    "f.yaml:2: a list lacks",
		"count: 1\nname: caf\xe9\nratio: 1": "f.yaml:2: this is not UTF-8",
		"```yaml\nname: a\n```":             "f.yaml:1: this is a Markdown code fence",
		"name:\u00a0a\n\ncount: 1":          "f.yaml:1: there is a no-break",
		"labels:\n  a: b\n  \u00a0c: d":     "f.yaml:3: there is a no-break",
		"count: 1\nname：a\nratio: 1":        "f.yaml:2: the colon is a full-width one",
		"free: 0x1F":                        "could be a number or text",
		"free: &a [*a]":                     "inside its own anchor",
		"free: {<<: 1}":                     "<< merges a mapping",
		bomb:                                "aliases expand to more than",

		"free: " + strings.Repeat("[", 300) + strings.Repeat("]", 300): "nested more than 200",
		"free: " + strings.Repeat("[", 100_000):                        "nested more than 200",
		strings.Repeat("#", yamlfile.MaxSize+1):                        "larger than 32 MiB",
	} {
		if _, err := decode(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
	if _, err := decode(""); !errors.Is(err, yamlfile.ErrEmpty) {
		t.Errorf("got %v, want ErrEmpty", err)
	}
}

func TestJSONKeepsTextAndDigits(t *testing.T) {
	doc, err := decode(`free: {z: [9007199254740993, 1.10, 1e999, 0012, "7", !!str 8, no, True, ~, 2026-01-02, hi! there], 1: {}}`)
	want := `{"z":[9007199254740993,1.10,1e999,"0012","7","8","no",true,null,"2026-01-02","hi! there"],"1":{}}`
	if err != nil || string(doc.Free) != want {
		t.Errorf("got %s, %v", doc.Free, err)
	}
}

func FuzzDecodeLocatesEveryFault(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := decode(text); err != nil && !strings.HasPrefix(err.Error(), "f.yaml:") {
			t.Error(err)
		}
	})
}

func BenchmarkTenThousandAgents(b *testing.B) {
	var text strings.Builder
	text.WriteString("registry:\n")
	for i := range 10_000 {
		fmt.Fprintf(&text, "  a%d:\n    subject: spiffe://example.org/a%[1]d\n    roles: [r%[1]d, all]\n    enabled: true\n", i)
	}
	for b.Loop() {
		if _, err := decode(text.String()); err != nil {
			b.Fatal(err)
		}
	}
}
