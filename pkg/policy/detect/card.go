package detect

import (
	"slices"
	"time"
)

// idCardEnd recognises a Chinese resident identity number (GB 11643) and returns where it ends,
// which is after n if its check character is X.
func (s *scan) idCardEnd(n *number) (int, bool) {
	if n.grouped(15) { // the form used until 1999 has no century and no checksum
		return n.end(), isBirthday(1900+n.value(6, 8), n.value(8, 10), n.value(10, 12)) && s.labelled(n.start, idLabels)
	}
	if n.length != 17 && n.length != 18 || n.groups > 1 && n.sizes[0] < 3 {
		return 0, false
	}
	end, check := n.end(), n.buffer[17]
	if n.length == 17 {
		if end, check = end+1, lower(at(s.text, end)); check != 'x' {
			return 0, false
		}
	}
	return end, check == idCheck(n.digits()[:17]) && isProvince(n.value(0, 2)) &&
		isBirthday(n.value(6, 10), n.value(10, 12), n.value(12, 14))
}

// idCheck computes the ISO 7064 MOD 11-2 check character.
func idCheck(number []byte) byte {
	sum := 0
	for _, d := range number {
		sum = (sum + int(d-'0')) * 2 % 11
	}
	return "10x98765432"[sum]
}

func isProvince(code int) bool {
	lastInRegion := [10]int{1: 5, 2: 3, 3: 7, 4: 6, 5: 4, 6: 5, 7: 1, 8: 3}
	return code == 50 || code%10 >= 1 && code%10 <= lastInRegion[code/10]
}

func isBirthday(year, month, day int) bool {
	date := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	return year >= 1900 && year < 2100 && int(date.Month()) == month
}

// issuers lists ranges of a card's first four digits, with the lengths in common use.
var issuers = []struct{ first, last, shortest, longest int }{
	{2200, 2204, 16, 16}, // Mir
	{2221, 2720, 16, 16}, // Mastercard
	{3000, 3059, 14, 14}, // Diners Club
	{3400, 3499, 15, 15}, // American Express
	{3528, 3589, 16, 16}, // JCB
	{3600, 3699, 14, 14}, // Diners Club
	{3700, 3799, 15, 15}, // American Express
	{3800, 3999, 14, 14}, // Diners Club
	{4000, 4999, 16, 16}, // Visa
	{4367, 4367, 19, 19}, // China Construction Bank
	{4563, 4563, 19, 19}, // Bank of China
	{5000, 5899, 16, 16}, // Mastercard, Maestro
	{6011, 6013, 16, 19}, // Discover, Bank of China
	{6200, 6299, 16, 19}, // UnionPay
	{6000, 6799, 16, 16}, // Discover, Maestro, RuPay
	{8100, 8171, 16, 16}, // UnionPay
	{9558, 9559, 19, 19}, // ICBC, Agricultural Bank of China
}

// isBankCard needs Luhn's checksum, and a known issuer or a label that says it is a card.
func (s *scan) isBankCard(n *number) bool {
	if n.length < 13 || !groupedAsCard(n) || !luhn(n.digits()) {
		return false
	}
	prefix := n.value(0, 4)
	for _, i := range issuers {
		if i.first <= prefix && prefix <= i.last && i.shortest <= n.length && n.length <= i.longest {
			return true
		}
	}
	return s.labelled(n.start, cardLabels)
}

func groupedAsCard(n *number) bool {
	inFours := !slices.ContainsFunc(n.sizes[:n.groups-1], func(size int) bool { return size != 4 })
	return inFours || n.grouped(4, 6, 5) || n.grouped(4, 6, 4) || n.grouped(6, 13)
}

func luhn(number []byte) bool {
	sum := 0
	for i, c := range number {
		d := int(c - '0')
		if (len(number)-i)%2 == 0 {
			d = d*2%10 + d/5
		}
		sum += d
	}
	return sum%10 == 0
}
