package detect

import "strings"

func (s *scan) isPhone(n *number) bool {
	switch {
	case n.length > 17:
		return false
	case at(s.text, n.start-1) == '+' && isInternational(n, 0):
		return true
	case n.value(0, 2) == 0 && n.groups > 1 && n.sizes[0] <= 5 && isInternational(n, 2):
		return true
	}
	return isChineseMobile(n) || s.isNorthAmerican(n) || s.hasTrunkPrefix(n) ||
		n.length <= 15 && !startsWithDate(n) && s.labelled(s.phoneStart(n), phoneLabels)
}

// phoneStart takes in a plus sign, and a bracket that closes within the number.
func (s *scan) phoneStart(n *number) int {
	start := n.start
	if at(s.text, start-1) == '+' {
		start--
	}
	if at(s.text, start-1) == '(' && n.groups > 1 && at(s.text, n.ends[0]) == ')' {
		start--
	}
	return start
}

// isInternational reports whether the digits from the given one on are a country code and a
// national number of a length that the country uses.
func isInternational(n *number, from int) bool {
	for end := from + 1; end <= from+3 && n.buffer[from] != '0'; end++ {
		lengths := nationalLengths[n.value(from, end)]
		if lengths.max == 0 {
			continue
		}
		national := n.length - end
		if n.buffer[end] == '0' && national > int(lengths.max) { // as in +44 (0)20
			national--
		}
		return n.length-from > minDigits && int(lengths.min) <= national && national <= int(lengths.max)
	}
	return false
}

func isChineseMobile(n *number) bool {
	from := n.length - 11
	if from < 0 || n.value(from, from+2) < 13 || n.value(from, from+2) > 19 {
		return false
	}
	if from > 0 {
		return (from == 2 || from == 4) && n.value(0, from) == 86 && (n.groups == 1 || n.sizes[0] == from)
	}
	return n.groups == 1 || n.grouped(3, 4, 4) || n.grouped(3, 8) || n.grouped(7, 4) || n.grouped(4, 3, 4) || n.grouped(3, 3, 5)
}

// isNorthAmerican also covers China's 400 and 800 numbers. Spaces alone make too weak a sign.
func (s *scan) isNorthAmerican(n *number) bool {
	if !n.grouped(3, 3, 4) && (!n.grouped(1, 3, 3, 4) || n.buffer[0] != '1') {
		return false
	}
	return n.buffer[n.length-10] >= '2' && strings.ContainsAny(s.text[n.start:n.end()], "-.)")
}

// hasTrunkPrefix recognises national forms that start with one zero: 010-6552 9988, 06 12 34 56 78.
func (s *scan) hasTrunkPrefix(n *number) bool {
	if n.buffer[0] != '0' || n.buffer[1] == '0' || n.groups == 1 || n.sizes[0] < 2 || n.sizes[0] > 5 {
		return false
	}
	if n.grouped(4, 8) || n.grouped(4, 4, 4) {
		return n.buffer[1] >= '3' && n.buffer[4] >= '2'
	}
	return (n.length == 10 || n.length == 11) && n.sizes[n.groups-1] > 1 && !startsWithDate(n) &&
		(n.groups > 2 || at(s.text, n.ends[0]) != '.')
}

// startsWithDate recognises 2026-01-31, 31.01.2026 and 01-31-2026.
func startsWithDate(n *number) bool {
	isYear := func(from int) bool { return n.value(from, from+2) == 19 || n.value(from, from+2) == 20 }
	sizes := [3]int(n.sizes[:3])
	return n.groups >= 3 && (sizes == [3]int{4, 2, 2} && isYear(0) || sizes == [3]int{2, 2, 4} && isYear(4))
}
