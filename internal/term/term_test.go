package term

import "testing"

func TestLine(t *testing.T) {
	for in, want := range map[string]string{
		"plain 请联系":        "plain 请联系",
		"\x1b[2J\r\n":      `\u001b[2J\u000d\u000a`,
		"a\u202eb\u200b":   `a\u202eb\u200b`,
		"a\u2800b":         `a\u2800b`,
		"\U000e0041\u3164": `\udb40\udc41\u3164`,
	} {
		if got := Line(in); got != want {
			t.Errorf("Line(%q) = %s, want %s", in, got, want)
		}
	}
	if got := Lines("a\x07\nb"); got != "a\\u0007\nb" {
		t.Errorf("Lines = %q", got)
	}
}
