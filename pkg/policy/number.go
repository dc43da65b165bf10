package policy

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

// maxNumber bounds both the length and the exponent of a number. It is beyond the range of a double,
// and keeps exact arithmetic cheap.
const maxNumber = 400

var errNumberRange = fmt.Errorf("a number has more than %d digits or an exponent beyond ±%[1]d", maxNumber)

func checkNumber(text string) error {
	if len(text) > maxNumber {
		return errNumberRange
	}
	if _, exponent := splitExponent(text); exponent > maxNumber || exponent < -maxNumber {
		return errNumberRange
	}
	return nil
}

func splitExponent(text string) (mantissa string, exponent int) {
	for i := range len(text) {
		if text[i] == 'e' || text[i] == 'E' {
			e, _ := strconv.ParseInt(text[i+1:], 10, 24) // Out of range gives the nearest bound.
			return text[:i], int(e)
		}
	}
	return text, 0
}

// isDigits reports whether a JSON number is written with no fraction or exponent.
func isDigits(number string) bool { return !strings.ContainsAny(number, ".eE") }

// decimal is the exact number sign × 0.digits × 10^point. Equal numbers have equal decimals.
type decimal struct {
	sign   int
	digits string
	point  int
}

func parseDecimal(number string) decimal {
	mantissa, exponent := splitExponent(number)
	mantissa, negative := strings.CutPrefix(mantissa, "-")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	d := decimal{sign: 1, digits: strings.TrimRight(digits, "0"), point: len(digits) - len(fraction) + exponent}
	if d.digits == "" {
		return decimal{}
	}
	if negative {
		d.sign = -1
	}
	return d
}

// shortestDecimal is how a person would have written f.
func shortestDecimal(f float64) decimal { return parseDecimal(strconv.FormatFloat(f, 'e', -1, 64)) }

func (d decimal) compare(o decimal) int {
	if d.sign != o.sign {
		return cmp.Compare(d.sign, o.sign)
	}
	return d.sign * cmp.Or(cmp.Compare(d.point, o.point), strings.Compare(d.digits, o.digits))
}

func (d decimal) int64() (int64, bool) {
	if d.point < len(d.digits) || d.point > 19 {
		return 0, false
	}
	sign := "+0"
	if d.sign < 0 {
		sign = "-0"
	}
	n, err := strconv.ParseInt(sign+d.digits+strings.Repeat("0", d.point-len(d.digits)), 10, 64)
	return n, err == nil
}

// longNumber is a number with more digits than a double holds. Comparisons use all of them;
// arithmetic uses the nearest double.
type longNumber struct {
	types.Double
	exact decimal
	text  string
}

// celNumber returns a JSON number as an int if it is whole and fits, and else as a double.
func celNumber(text string) ref.Val {
	if isDigits(text) {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return types.Int(n)
		}
	}
	exact := parseDecimal(text)
	if n, ok := exact.int64(); ok {
		return types.Int(n)
	}
	f, err := strconv.ParseFloat(text, 64)
	if err == nil && shortestDecimal(f) == exact {
		return types.Double(f)
	}
	return longNumber{types.Double(f), exact, text}
}

// nearestDouble returns v as a double, if it is a number.
func nearestDouble(v ref.Val) (float64, bool) {
	switch n := v.(type) {
	case types.Int:
		return float64(n), true
	case types.Uint:
		return float64(n), true
	case types.Double:
		return float64(n), true
	case longNumber:
		return float64(n.Double), true
	}
	return 0, false
}

// exactDecimal returns the value of a number, which must not be NaN.
func exactDecimal(v ref.Val) decimal {
	switch n := v.(type) {
	case longNumber:
		return n.exact
	case types.Double:
		if math.IsInf(float64(n), 0) {
			return decimal{sign: cmp.Compare(n, 0), point: math.MaxInt}
		}
		return shortestDecimal(float64(n))
	default:
		return parseDecimal(fmt.Sprint(v.Value()))
	}
}

// compareNumbers orders two numbers exactly. It fails if either is not a number, or is NaN.
func compareNumbers(a, b ref.Val) (order int, ok bool) {
	if i, isInt := a.(types.Int); isInt {
		if j, isInt := b.(types.Int); isInt {
			return cmp.Compare(i, j), true
		}
	}
	x, okA := nearestDouble(a)
	y, okB := nearestDouble(b)
	if !okA || !okB || math.IsNaN(x) || math.IsNaN(y) {
		return 0, false
	}
	if x != y { // Rounding can make numbers equal, but never reverses their order.
		return cmp.Compare(x, y), true
	}
	return exactDecimal(a).compare(exactDecimal(b)), true
}
