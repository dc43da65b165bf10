package detect

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// skipped is the reading of a character that shows nothing.
const skipped rune = -1

// mayDiffer holds the first bytes of escapes, and of the characters that plainRune may change.
// Those of the common Chinese characters, 0xE4 to 0xE9, are not among them.
var mayDiffer = charsOf("\\%\xc2\xcd\xd8\xd9\xdb\xdf\xe0\xe1\xe2\xe3\xea\xef\xf0\xf3")

// plain returns text as the detectors read it. Every change shortens the text.
func plain(text string) string {
	var out strings.Builder
	done := 0
	for {
		start, end, r := nextChange(text, done)
		if start == len(text) {
			break
		}
		if done == 0 {
			out.Grow(len(text))
		}
		out.WriteString(text[done:start])
		if r != skipped {
			out.WriteRune(r)
		}
		done = end
	}
	if done == 0 {
		return text
	}
	out.WriteString(text[done:])
	return out.String()
}

// locate turns ordered, disjoint positions in plain(text) into positions in text.
func locate(found []finding, text string) {
	if len(found) == 0 {
		return
	}
	shift := 0
	start, end, r := nextChange(text, 0)
	original := func(pos, slack int) int {
		for start < len(text) && start < pos+shift+slack && (r == skipped || start < pos+shift) {
			shift += end - start - max(0, utf8.RuneLen(r))
			start, end, r = nextChange(text, end)
		}
		return pos + shift
	}
	for i := range found {
		found[i].start = original(found[i].start, 1) // leaves out invisible characters before it
		found[i].end = original(found[i].end, 0)
	}
}

// nextChange finds the first bytes from i on that read as another rune. Without any, start is len(text).
func nextChange(text string, i int) (start, end int, r rune) {
	for i = mayDiffer.seek(text, i); i < len(text); i = mayDiffer.seek(text, end) {
		written, size, escaped := readRune(text[i:])
		end = i + size
		if r = plainRune(written); escaped || r != written {
			return i, end, r
		}
	}
	return len(text), len(text), skipped
}

// readRune reads one character or escape. Backslashes that start no escape are read all at once.
func readRune(text string) (r rune, size int, escaped bool) {
	switch text[0] {
	case '\\':
		return readBackslashes(text)
	case '%':
		return readPercent(text)
	}
	r, size = utf8.DecodeRuneInString(text)
	return r, size, false
}

var backslash = charsOf(`\`)

// readBackslashes reads a JSON escape after any number of backslashes, as JSON within JSON has them.
func readBackslashes(text string) (r rune, size int, escaped bool) {
	if r, size = readUnicodeEscape(text); size > 0 {
		if low, more := readUnicodeEscape(text[size:]); utf16.DecodeRune(r, low) != utf8.RuneError {
			return utf16.DecodeRune(r, low), size + more, true
		}
		if utf16.IsSurrogate(r) {
			r = utf8.RuneError
		}
		return r, size, true
	}
	size = backslash.skip(text, 0)
	if i := strings.IndexByte(`nrt/"`, at(text, size)); i >= 0 {
		return rune("\n\r\t/\""[i]), size + 1, true
	}
	return '\\', size, false
}

func readUnicodeEscape(text string) (r rune, size int) {
	u := backslash.skip(text, 0)
	if u == 0 || at(text, u) != 'u' {
		return 0, 0
	}
	if r, ok := readHex(text[u+1:], 4); ok {
		return r, u + 5
	}
	return 0, 0
}

func readHex(text string, length int) (rune, bool) {
	if len(text) < length || hexDigits.skip(text[:length], 0) < length {
		return 0, false
	}
	n, err := strconv.ParseUint(text[:length], 16, 16)
	return rune(n), err == nil
}

// readPercent reads a character as URLs escape it. No encoder escapes letters and digits, so in
// "5%4111…" the percent sign is only that.
func readPercent(text string) (r rune, size int, escaped bool) {
	encoded := make([]byte, 0, utf8.UTFMax)
	for !utf8.FullRune(encoded) && at(text, size) == '%' {
		b, ok := readHex(text[size+1:], 2)
		if !ok {
			break
		}
		encoded, size = append(encoded, byte(b)), size+3
	}
	r, _ = utf8.DecodeRune(encoded)
	if r == utf8.RuneError || alnum[encoded[0]] || r < ' ' && !unicode.IsSpace(r) {
		return '%', 1, false
	}
	return r, size, true
}

// plainRune maps full-width forms, digits, dashes and spaces to ASCII, and invisible characters to skipped.
func plainRune(r rune) rune {
	switch {
	case r < utf8.RuneSelf, '、' <= r && r <= 'ヿ', r == '，':
		return r
	case '！' <= r && r <= '～':
		return r - '！' + '!'
	case '‐' <= r && r <= '–', r == '−', r == '﹣':
		return '-'
	case invisible(r):
		return skipped
	case unicode.Is(unicode.Zs, r):
		return ' '
	case unicode.IsDigit(r):
		return '0' + digitValue(r)
	}
	return r
}

func invisible(r rune) bool {
	return unicode.In(r, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// digitValue relies on Unicode's rule that decimal digits come in runs from zero to nine.
func digitValue(r rune) rune {
	zero := r
	for unicode.IsDigit(zero - 1) {
		zero--
	}
	return (r - zero) % 10
}
