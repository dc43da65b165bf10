package detect

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

var everything = NewRedactor(Builtins()...)

func mustPattern(t testing.TB, name, expr string) Detector {
	d, err := Pattern(name, expr)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestOnlyChosenDetectorsRun(t *testing.T) {
	values := map[string]string{
		"phone": "13800138000", "email": "a@example.com", "id_card": "11010519491231002X",
		"bank_card": "4111111111111111", "secret": "gh" + "p_" + strings.Repeat("a1", 18),
	}
	for _, d := range Builtins() {
		for name, value := range values {
			if changed := NewRedactor(d).Redact(value) != value; changed != (name == d.Name()) {
				t.Errorf("detector %s on a %s: changed = %v", d.Name(), name, changed)
			}
		}
	}
}

func TestBytesAroundAFindingStay(t *testing.T) {
	for text, want := range map[string]string{
		"（甲）\u200b138\u200b0013\u00ad8000\u200b！": "（甲）\u200b[REDACTED:phone]\u200b！",
		"\xff１３８００１３８０００\xe2":                     "\xff[REDACTED:phone]\xe2",
		`"\\n\\u0031\\u00338001380\u00300\\"`:     `"\\n[REDACTED:phone]\\"`,
		"138\u00a00013\u20118000":                 "[REDACTED:phone]",
		"𝟏𝟑𝟖𝟎𝟎𝟏𝟑𝟖𝟎𝟎𝟎":                             "[REDACTED:phone]",
		"5%4111111111111111":                      "5%[REDACTED:bank_card]",
	} {
		if got := everything.Redact(text); got != want {
			t.Errorf("Redact(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestFieldNamesAreLabels(t *testing.T) {
	for _, c := range [][3]string{
		{"contactPhone", "4155552671", "[REDACTED:phone]"},
		{"count", "4155552671", "4155552671"},
		{"db_password", "open sesame", "[REDACTED:secret]"},
		{"password", "****", "****"},
		{"order_no", "13800138000", "13800138000"},
		{"order_no", "call 13800138000", "call [REDACTED:phone]"},
	} {
		if got := everything.RedactField(c[0], c[1]); got != c[2] {
			t.Errorf("%s: %q became %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

func TestPatterns(t *testing.T) {
	r := NewRedactor(mustPattern(t, "staff", `\bEMP-\d{4}`), mustPattern(t, "desk", `工位：\d+`), mustPattern(t, "code", `[A-Z]{8}`))
	got := r.Redact("员工ＥＭＰ－１２３４，工位：17，ABCDEFGH [REDACTED] EMP-12")
	if want := "员工[REDACTED:staff]，[REDACTED:desk]，[REDACTED:code] [REDACTED] EMP-12"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	for _, bad := range [][2]string{{"phone", "a"}, {"", "a"}, {`a"b`, "a"}, {"x", "("}, {"x", "a*"}} {
		if _, err := Pattern(bad[0], bad[1]); err == nil {
			t.Errorf("Pattern(%q, %q) was accepted", bad[0], bad[1])
		}
	}
}

func TestFindingsThatUncoverMoreRemoveTheWholeText(t *testing.T) {
	r := NewRedactor(mustPattern(t, "x", `\ba`))
	if got := r.Redact("b aaaaaaaa b"); got != "[REDACTED:x]" {
		t.Errorf("got %q", got)
	}
}

func phrases(t testing.TB, texts ...string) (ps Phrases) {
	for _, text := range texts {
		p, err := NewPhrase(text)
		if err != nil {
			t.Fatal(err)
		}
		ps = append(ps, p)
	}
	return ps
}

func TestPhrases(t *testing.T) {
	ps := phrases(t, "guaranteed return", "保本保收益", "Straße", "café", "ssn", "100% safe")
	for text, want := range map[string]bool{
		"a Guaranteed \t\r\n Return.":        true,
		"ＧＵＡＲＡＮＴＥＥＤ　ｒｅｔｕｒｎｓ":                 true,
		"guar\u200ban\u00adteed\u2060return": true,
		"guaranteed\u2028𝐫𝐞𝐭𝐮𝐫𝐧":             true,
		`guaranteed\nreturn`:                 true,
		"guaranteed%20return":                true,
		"本产品保本 保\u200d收\n益。":                 true,
		`\u4fdd\u672c\u4fdd\u6536\u76ca`:     true,
		"STRASSE":                            true,
		"CAFE\u0301":                         true,
		"100 % safe":                         true,
		"guaranteed. Return it":              false,
		"class name":                         false,
		"保本，保收益":                             false,
		"":                                   false,
	} {
		if _, got := ps.Find(text); got != want {
			t.Errorf("Find(%q) = %v", text, got)
		}
	}
	if _, err := NewPhrase(" \u200b"); err == nil {
		t.Error("a blank phrase was accepted")
	}
}

func TestLabelledValuesVanishWhereverTheyStand(t *testing.T) {
	samples := loadSamples(t, "development.txt")
	rapid.Check(t, func(t *rapid.T) {
		chosen := rapid.SliceOfN(rapid.SampledFrom(samples), 1, 8).Draw(t, "lines")
		var text string
		for _, s := range chosen {
			text += s.text + rapid.SampledFrom([]string{"\n", "。", " | ", "\t"}).Draw(t, "joint")
		}
		got := everything.Redact(text)
		for _, s := range chosen {
			for _, w := range s.want {
				if value := s.text[w.start:w.end]; strings.Count(got, value) >= strings.Count(text, value) {
					t.Fatalf("%q is still in %q", value, got)
				}
			}
		}
	})
}

func FuzzRedact(f *testing.F) {
	for _, s := range loadSamples(f, "development.txt") {
		f.Add("", s.text)
	}
	r := NewRedactor(append(Builtins(), mustPattern(f, "code", `[A-Z]{6}\d?`))...)
	ps := phrases(f, "guaranteed return")
	f.Fuzz(func(t *testing.T, field, text string) {
		once := r.RedactField(field, text)
		if twice := r.RedactField(field, once); twice != once {
			t.Errorf("%q, then %q", once, twice)
		}
		if utf8.ValidString(text) && !utf8.ValidString(once) {
			t.Errorf("a character was cut: %q", once)
		}
		if _, found := ps.Find(text + " Guaranteed Return"); !found {
			t.Errorf("%q hides a phrase after it", text)
		}
	})
}
