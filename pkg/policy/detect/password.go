package detect

import "strings"

var (
	endsAuthority = charsOf(" \t\r\n/?#\"<>")
	endsValue     = charsOf(" \t\r\n\"'`,;&<>")
	beforeValue   = charsOf(" \t\"'")
)

// urlPassword finds the password in the "user:password@host" that starts at i.
func (s *scan) urlPassword(i int) (start, end int) {
	authority := s.text[i:endsAuthority.seek(s.text, i)]
	colon, sign := strings.IndexByte(authority, ':'), strings.LastIndexByte(authority, '@')
	if colon < 0 || sign < colon || isPlaceholder(authority[colon+1:sign]) {
		return 0, 0
	}
	return i + colon + 1, i + sign
}

// assignedSecret finds the value in `password=…` or `"api_key": "…"`, given the place and width of the sign.
func (s *scan) assignedSecret(sign, width int) (start, end int) {
	if at(s.text, sign-1) == ':' || at(s.text, sign-1) == '=' {
		return 0, 0
	}
	start = beforeValue.skip(s.text, sign+width)
	sample := s.text[start:valueEnd(s.text[:min(len(s.text), start+sampleLength)], start)]
	quoted := s.text[start-1] == '"' || s.text[start-1] == '\''
	if len(sample) < 6 || isPlaceholder(sample) || !s.announcesSecret(sign, sample, quoted) {
		return 0, 0
	}
	return start, valueEnd(s.text, start)
}

// announcesSecret keeps prose such as "password: required" from counting.
func (s *scan) announcesSecret(sign int, value string, quoted bool) bool {
	if s.labelled(sign, passwordLabels) {
		return quoted || s.text[sign] == '=' || strings.ContainsAny(value, digitChars+"!@#$%^*_+")
	}
	return s.isKey(sign, value)
}

func (s *scan) isKey(label int, value string) bool {
	return len(value) >= 12 && s.labelled(label, keyLabels) && !s.labelled(label, cursorLabels) && looksRandom(value)
}

// valueEnd finds the closing quote of a quoted value, and else the first space, delimiter or non-ASCII character.
func valueEnd(text string, start int) int {
	if quote := text[start-1]; quote == '"' || quote == '\'' {
		if n := strings.IndexAny(text[start:], text[start-1:start]+"\n"); n >= 0 {
			return start + n
		}
		return len(text)
	}
	end := start
	for end < len(text) && !endsValue[text[end]] && text[end] < 0x80 {
		end++
	}
	return end
}

// isSecretField reports whether the field's name makes its whole value a secret.
func (s *scan) isSecretField() bool {
	return s.field != "" && (s.labelled(0, passwordLabels) || s.isKey(0, s.text)) && !isPlaceholder(s.text)
}

// isPlaceholder recognises what stands in for a secret: "", "****", "${VAR}", "<password>" or a marker.
func isPlaceholder(value string) bool {
	for _, prefix := range []string{"${", "{{", "<", "[REDACTED"} {
		if strings.HasPrefix(value, prefix) {
			return true
		}
	}
	return strings.TrimLeft(value, "*xX") == ""
}
