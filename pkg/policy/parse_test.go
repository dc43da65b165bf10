package policy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func nested(depth int) string {
	return strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth)
}

func TestAmbiguousArgumentsAreRefused(t *testing.T) {
	p := mustCompile(t, basePolicy)
	for args, cause := range map[string]string{
		`{"a":1,"a":2}`:                          `"a" is repeated`,
		`{"o":{"a":1,"\u0061":2}}`:               `"a" is repeated`,
		"{\"a\":\"\xff\"}":                       "UTF-8",
		`{"a":"\ud800"}`:                         "surrogate",
		`{"a":1} {"a":2}`:                        "exactly one",
		`{"a":1`:                                 "exactly one",
		`{"a":1,}`:                               "at byte",
		`{"a":NaN}`:                              "at byte",
		`[{"a":1}]`:                              "JSON object",
		`null`:                                   "JSON object",
		`{"a":1e999999999}`:                      "exponent",
		`{"a":0e-99999999999999999}`:             "exponent",
		nested(maxDepth + 1):                     "128 deep",
		nested(20_000):                           "",
		`{"a":` + strings.Repeat("9", 401) + `}`: "digits",
		`{"a":[` + strings.Repeat("0,", maxValues) + `0]}`: "values",
	} {
		_, d := p.Admit(request("agent", "t", args), announce("t"))
		if reasonOf(d) != InvalidArguments || !strings.Contains(d.Message, cause) {
			t.Errorf("%.40s: got %v, want %s", args, d, cause)
		}
	}
	mustAdmit(t, p, request("agent", "t", nested(maxDepth)))
}

func TestCanonicalArgs(t *testing.T) {
	p := mustCompile(t, basePolicy)
	for args, want := range map[string]string{
		"":   `{}`,
		"\n": `{}`,
		` { "b" : [ 1.10, {"z":null,"\u0079":"\/\\\""} ], "a":9007199254740993 }`: `{"a":9007199254740993,"b":[1.10,{"y":"/\\\"","z":null}]}`,
	} {
		expect(t, args, string(mustAdmit(t, p, request("agent", "t", args)).CanonicalArgs()), want)
	}
}

// FuzzParseJSON holds the parser to the standard library's reading of whatever it accepts.
func FuzzParseJSON(f *testing.F) {
	for _, seed := range []string{`{"a":[1,2.5e3,"x\\\"",true,null,{}],"b":"\\"}`, `-0`, `"\ud83d\ude00"`, `{"a":1,"a":2}`, ` [ ] `, nested(130)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := parseJSON(data)
		if err != nil {
			return
		}
		for _, text := range [][]byte{data, v.appendJSON(nil), v.canonical()} {
			var want any
			decoder := json.NewDecoder(bytes.NewReader(text))
			decoder.UseNumber()
			if err := decoder.Decode(&want); err != nil || !reflect.DeepEqual(v.native(), want) {
				t.Fatalf("%q: got %#v, want %#v (%v)", text, v.native(), want, err)
			}
		}
	})
}

func TestNumbersCompareAsFractionsDo(t *testing.T) {
	number := rapid.Custom(func(t *rapid.T) string {
		whole := rapid.SampledFrom([]string{"0", "1", "10", "9007199254740992", "9007199254740993", "9223372036854775807", "9223372036854775808"})
		return rapid.StringMatching(`-?`).Draw(t, "sign") + whole.Draw(t, "whole") +
			rapid.StringMatching(`(\.0{0,20}[019])?([eE][-+]?(0|1|19|330))?`).Draw(t, "rest")
	})
	checkProperty(t, 3000, func(t *rapid.T) {
		a, b := number.Draw(t, "a"), number.Draw(t, "b")
		x, _ := new(big.Rat).SetString(a)
		y, _ := new(big.Rat).SetString(b)
		if got, ok := compareNumbers(celNumber(a), celNumber(b)); !ok || got != x.Cmp(y) {
			t.Fatalf("%s against %s: got %d, want %d", a, b, got, x.Cmp(y))
		}
	})
}

func TestLargeObjectsAreSearchable(t *testing.T) {
	var members []string
	for i := range 1000 {
		members = append(members, fmt.Sprintf(`"k%d":%d`, i, i))
	}
	d := decide(withDenyRule(t, `args.k999 == 999 && !has(args.k1000) && args.keys()[2] == "k10"`), request("agent", "t", "{"+strings.Join(members, ",")+"}"))
	expect(t, "outcome", outcome(d), "RULE_DENIED")
}
