package detect

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// emails reports addresses. Each search outward from an @ stops at the next, so the whole is linear.
func (s *scan) emails() {
	for i := 0; ; i++ {
		next := strings.IndexByte(s.text[i:], '@')
		if next < 0 {
			return
		}
		i += next
		start, end := mailboxStart(s.text[:i]), i+1+domainLength(s.text[i+1:])
		if start < i && end > i+1 && s.text[start:i] != "git" {
			s.report(start, end, email)
		}
	}
}

// inAddress accepts ASCII digits and the Latin, Greek and Cyrillic letters. Scripts written without
// spaces are left out, or an address would swallow the sentence around it.
func inAddress(r rune) bool {
	return r < 0x530 && (unicode.IsLetter(r) || unicode.IsDigit(r))
}

func mailboxStart(before string) int {
	rest := strings.TrimRightFunc(before, func(r rune) bool { return inAddress(r) || strings.ContainsRune("._%+-'", r) })
	if len(rest) == len(before) {
		return chineseNameStart(before)
	}
	return len(before) - len(strings.TrimLeft(before[len(rest):], ".'-"))
}

// chineseNameStart takes up to four characters for the name, since no space shows where it begins.
func chineseNameStart(before string) int {
	for range 4 {
		if r, size := utf8.DecodeLastRuneInString(before); unicode.Is(unicode.Han, r) {
			before = before[:len(before)-size]
		}
	}
	return len(before)
}

// fileTypes end names such as logo@2x.png; none is a top-level domain.
var fileTypes = []string{"png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "json", "service"}

// domainLength measures the longest domain name at the start of text that ends in a top-level label.
func domainLength(text string) int {
	length := 0
	for start := 0; ; {
		label := text[start:]
		if end := strings.IndexFunc(label, func(r rune) bool { return !inAddress(r) && r != '-' }); end >= 0 {
			label = label[:end]
		}
		top := label[:len(label)-len(strings.TrimLeftFunc(label, unicode.IsLetter))]
		if start > 0 && utf8.RuneCountInString(top) >= 2 && !slices.Contains(fileTypes, top) {
			length = start + len(top)
		}
		start += len(label) + 1
		if label == "" || at(text, start-1) != '.' {
			return length
		}
	}
}
