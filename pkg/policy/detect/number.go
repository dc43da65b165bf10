package detect

import (
	"slices"
	"strings"
)

const (
	minDigits = 7  // the shortest phone number
	maxDigits = 19 // the longest card number
	maxGroups = 7
)

// number is a run of digit groups, such as "138 0013 8000" or "(415) 555-2671".
type number struct {
	start  int
	groups int
	sizes  [maxGroups]int // digits in each group
	ends   [maxGroups]int // where each group ends in the text
	length int            // digits in all groups
	buffer [maxDigits]byte
}

func (n *number) digits() []byte { return n.buffer[:n.length] }

func (n *number) end() int { return n.ends[n.groups-1] }

func (n *number) grouped(sizes ...int) bool { return slices.Equal(n.sizes[:n.groups], sizes) }

// value is the number that digits [from, to) spell.
func (n *number) value(from, to int) int {
	v := 0
	for _, d := range n.buffer[from:to] {
		v = v*10 + int(d-'0')
	}
	return v
}

func (n *number) dropGroup() {
	n.groups--
	n.length -= n.sizes[n.groups]
}

// read takes as many groups from text[start:] as fit.
func (n *number) read(text string, start int) {
	n.start, n.groups, n.length = start, 0, 0
	for i := start; n.groups < maxGroups && digits[at(text, i)]; {
		end := digits.skip(text, i)
		if n.length+end-i > maxDigits {
			return
		}
		n.length += copy(n.buffer[n.length:], text[i:end])
		n.sizes[n.groups], n.ends[n.groups] = end-i, end
		n.groups++
		i = skipSeparator(text, end)
	}
}

const separatorChars = " -.()"

var separators, numberChars = charsOf(separatorChars), charsOf(separatorChars + digitChars)

func skipSeparator(text string, i int) int {
	end := separators.skip(text[:min(len(text), i+3)], i)
	if strings.HasPrefix(text[i:end], ". ") { // ends a sentence
		return i
	}
	return end
}

// numbers reports phone, ID and card numbers. Each group of digits may start one.
func (s *scan) numbers() {
	var n number
	for i := digits.seek(s.text, 0); i < len(s.text); i = digits.seek(s.text, i) {
		if end := numberChars.skip(s.text[:min(len(s.text), i+minDigits)], i); end-i < minDigits {
			i = end
			continue
		}
		n.read(s.text, i)
		i = digits.skip(s.text, i)
		if n.length >= minDigits && s.startsNumber(n.start) {
			i = max(i, s.longestNumber(&n))
		}
	}
}

// longestNumber reports the longest run of n's first groups that is a finding, and returns its end or 0.
func (s *scan) longestNumber(n *number) int {
	for ; n.length >= minDigits; n.dropGroup() {
		if !s.endsNumber(n) {
			continue
		}
		if start, end, k := s.classify(n); k != 0 {
			s.report(start, end, k)
			return end
		}
	}
	return 0
}

func (s *scan) classify(n *number) (start, end int, k kind) {
	if s.kinds&idCard != 0 {
		if end, ok := s.idCardEnd(n); ok {
			return n.start, end, idCard
		}
	}
	switch {
	case s.kinds&bankCard != 0 && s.isBankCard(n):
		k = bankCard
	case s.kinds&phone != 0 && s.isPhone(n):
		k = phone
	}
	if k == 0 || n.groups == 1 && at(s.text, n.start-1) != '+' && s.isSerialOrAmount(n) {
		return 0, 0, 0
	}
	if k == phone {
		return s.phoneStart(n), n.end(), k
	}
	return n.start, n.end(), k
}

// startsNumber is false within a decimal fraction, a hash, or a code such as "SF1380013800".
func (s *scan) startsNumber(i int) bool {
	last, previous := at(s.text, i-1), at(s.text, i-2)
	switch {
	case last == '.' && digits[previous]:
		return s.isListItem(i)
	case isUpper(last), hexDigits[last] && (hexDigits[previous] || !alnum[previous]):
		return s.labelled(i, phoneLabels) || s.labelled(i, cardLabels) || s.labelled(i, idLabels)
	}
	return true
}

// isListItem tells the mobile number in "1.13800138000 2.…" from a decimal that stands alone.
func (s *scan) isListItem(i int) bool {
	const mobile = 11
	before := at(s.text, i-3)
	return s.text[i-2] != '0' && !digits[before] && before != '-' && digits.skip(s.text, i) == i+mobile && len(s.text) > mobile+2
}

// endsNumber is false if n is only part of a decimal, a time, a hash or a longer hyphenated code.
func (s *scan) endsNumber(n *number) bool {
	end := n.end()
	next, following, third := at(s.text, end), at(s.text, end+1), at(s.text, end+2)
	switch {
	case next == '.' && digits[following]:
		return following == '0' && !digits[third] // spreadsheets write whole numbers so
	case next == ':' && digits[following]:
		return n.sizes[n.groups-1] > 2
	case n.groups > 1 && at(s.text, n.start-1) == '-' && digits[at(s.text, n.start-2)]:
		return false
	case n.groups > 1 && next == '-' && digits[following]:
		return n.sizes[0] != 4 || n.buffer[0] == '0' // after a phone number, this is an extension
	}
	return !hexDigits[next] || !hexDigits[following] || !hexDigits[third]
}

func (s *scan) isSerialOrAmount(n *number) bool {
	before, after := s.text[:n.start], s.text[n.end():]
	for _, currency := range []string{"$", "¥", "￥", "€", "£"} {
		if strings.HasSuffix(before, currency) {
			return true
		}
	}
	return strings.HasPrefix(after, "元") || strings.HasPrefix(after, " bytes") || s.labelled(n.start, serialLabels)
}
