package a2awire

import (
	"strings"
	"testing"
)

func fold(message string) (skill string, args []byte, err error) {
	var r SendRequest
	if err := ParseParams([]byte(`{"message":{"messageId":"m","role":"ROLE_USER",`+message+`}}`), &r); err != nil {
		return "", nil, err
	}
	if skill, err = r.TakeSkill(); err != nil {
		return "", nil, err
	}
	args, err = r.Arguments()
	return skill, args, err
}

func TestAMessageBecomesArgumentsAndTheSameMessageAgain(t *testing.T) {
	for message, want := range map[string]string{
		`"parts":[{"text":"hi"}]`: `{"text":"hi"}`,
		`"metadata":{"skill":"s"},"parts":[{"data":{"id":9007199254740993,"x":1.10}}]`: `{"id":9007199254740993,"x":1.10}`,
		`"parts":[{"data":{}}]`:                                                `{}`,
		`"parts":[{"text":"hi"},{"data":{"shop":"a"}}]`:                        `{"shop":"a","text":"hi"}`,
		`"parts":[{"data":{"shop":"a"}},{"text":"hi"}]`:                        `{"a2a":{"parts":[{"data":{}},{"text":""}]},"shop":"a","text":"hi"}`,
		`"parts":[{"data":{"text":"hi"}}]`:                                     `{"a2a":{"parts":[{"data":{}}]},"text":"hi"}`,
		`"parts":[{"raw":"AAE=","mediaType":"image/png"}]`:                     `{"a2a":{"parts":[{"raw":"AAE=","mediaType":"image/png"}]}}`,
		`"contextId":"c","metadata":{"a":1,"skill":"s"},"parts":[{"text":""}]`: `{"a2a":{"contextId":"c","metadata":{"a":1}},"text":""}`,
	} {
		skill, args, err := fold(message)
		if err != nil || string(args) != want {
			t.Fatalf("%s: got %s, %v; want %s", message, args, err, want)
		}
		again, err := ParseArguments(skill, "m", args)
		if err != nil {
			t.Fatal(err)
		}
		if got := string(Encode(again.Message)); strings.Replace(got, `"role":"ROLE_USER",`, "", 1) != `{"messageId":"m",`+message+`}` {
			t.Errorf("%s came back as %s", message, got)
		}
	}
}

func TestThePolicySeesAllTextInOnePlace(t *testing.T) {
	if _, args, err := fold(`"parts":[{"text":"a"},{"text":"b"}]`); err != nil || string(args) != `{"text":"a\nb"}` {
		t.Fatalf("got %s, %v", args, err)
	}
}

func TestAmbiguousMessagesAreRefused(t *testing.T) {
	for message, want := range map[string]string{
		`"parts":[]`: "no parts",
		`"parts":[{"data":{"shop":"a"}},{"data":{"shop":"b"}}]`:       "only one data part",
		`"parts":[{"data":{"shop":"a","shop":"b"}}]`:                  "duplicate",
		`"parts":[{"data":[1]}]`:                                      "JSON object",
		`"parts":[{"data":null}]`:                                     "JSON object",
		`"parts":[{"data":{"a2a":{}}}]`:                               `key "a2a"`,
		`"parts":[{"text":"a"},{"data":{"text":"b"}}]`:                `key "text"`,
		`"parts":[{"text":"a","data":{}}]`:                            "exactly one",
		`"parts":[{"text":"a","Text":"b"}]`:                           "spelling and case",
		`"TaskId":"t","parts":[{"text":"a"}]`:                         "spelling and case",
		`"task_id":"t","parts":[{"text":"a"}]`:                        "spelling and case",
		`"metadata":{"skill":1},"parts":[{"text":"a"}]`:               "ID of a skill",
		`"metadata":{"skill":"s","Skill":"t"},"parts":[{"text":"a"}]`: "could name a skill",
		`"parts":[{"text":"a","metadata":{"skillId":"t"}}]`:           "could name a skill",
	} {
		if _, _, err := fold(message); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", message, err, want)
		}
	}
}

func TestTheEnvelopeHidesNothingFromThePolicy(t *testing.T) {
	for _, envelope := range []string{
		`{"metadata":{"skill":"other"}}`, `{"requestMetadata":{"SKILL":"other"}}`, `{"taskid":"t"}`,
		`{"parts":[{"text":"more"},{"data":{}}]}`, `{"parts":[{"text":""},{"text":""},{"data":{}}]}`,
		`{"parts":[{"data":{"shop":"b"}}]}`, `{"parts":[{"data":{}},{"data":{}}]}`, `{"parts":[{"text":""}]}`,
	} {
		if r, err := ParseArguments("s", "m", []byte(`{"text":"hi","shop":"a","a2a":`+envelope+`}`)); err == nil {
			t.Errorf("%s became %s", envelope, Encode(r))
		}
	}
}

func TestOnlyNumbersThatADoubleKeepsCrossGRPC(t *testing.T) {
	for number, fits := range map[string]bool{
		"0": true, "-0.0": true, "0.1": true, "1.10": true, "12E+3": true, "9007199254740991": true, "1e300": true,
		"9007199254740992": false, "-9007199254740993": false, "0.10000000000000000001": false, "1e999": false, "1e-999": false,
		"123456789012345678901234567890": false,
	} {
		if err := CheckNumbers([]byte(`{"a":["9007199254740993",` + number + `]}`)); (err == nil) != fits {
			t.Errorf("%s: %v", number, err)
		}
	}
}

func TestAFileHasOneSpellingInArguments(t *testing.T) {
	for part, accepted := range map[string]bool{`{"raw":"aGk="}`: true, `{"rawText":"hi"}`: false} {
		if _, err := ParseArguments("s", "id", []byte(`{"a2a":{"parts":[`+part+`]}}`)); (err == nil) != accepted {
			t.Errorf("%s: got %v", part, err)
		}
	}
}
