package policy

import (
	"errors"
	"math/big"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A check may compare baseVisits values with sub-schemas, and visitsPerValue more for each value.
// Without a bound, alternatives in a recursive schema cost time exponential in the nesting.
const (
	baseVisits     = 50_000
	visitsPerValue = 64
	// maxSchemaDepth ends a walk through schemas that include each other in a circle.
	maxSchemaDepth = 16 * maxDepth
)

var errTooIntricate = errors.New("they take too long to check against the schema; send less deeply nested arguments")

// schemaWalk visits every pair of sub-schema and value that validation might. It checks the case of
// keys and bounds the work. On the way it accepts values that plainly fit, which spares most calls
// the library. It never decides that a value does not fit: that is left to the library.
type schemaWalk struct {
	budget int
	depth  int
	// root is the whole value, until its size has been added to the budget.
	root *value
	err  error
}

// visit reports whether v certainly fits n.
func (w *schemaWalk) visit(n *schemaNode, v *value) bool {
	if w.err != nil || !w.spend() {
		return false
	}
	if w.err = n.names.checkKeys(v); w.err != nil {
		return false
	}
	w.depth++
	inPlace, below := w.visitInPlace(n, v), w.visitItems(n, v)
	w.depth--
	return inPlace && below && n.plain && w.err == nil && n.fitsHere(v)
}

func (w *schemaWalk) spend() bool {
	if w.budget--; w.budget < 0 && w.root != nil {
		w.budget, w.root = visitsPerValue*w.root.count(), nil
	}
	if w.budget < 0 || w.depth > maxSchemaDepth {
		w.err = errTooIntricate
	}
	return w.err == nil
}

// fitting visits all of nodes, and counts those that v certainly fits.
func (w *schemaWalk) fitting(nodes []*schemaNode, v *value) (count int) {
	for _, n := range nodes {
		if w.visit(n, v) {
			count++
		}
	}
	return count
}

func (w *schemaWalk) visitInPlace(n *schemaNode, v *value) bool {
	w.fitting(n.maybeHere, v)
	all, some := w.fitting(n.all, v), w.fitting(n.some, v)
	return all == len(n.all) && (some > 0 || len(n.some) == 0)
}

func (w *schemaWalk) visitItems(n *schemaNode, v *value) bool {
	fits := true
	for _, item := range v.items {
		w.fitting(n.maybeBelow, item)
		sub := n.items
		if v.kind == objectKind {
			if sub = n.properties[item.key]; sub == nil {
				sub = n.others
				fits = fits && n.AdditionalProperties != false
			}
		}
		fits = (sub == nil || w.visit(sub, item)) && fits
	}
	return fits
}

// fitsHere reports whether v certainly meets those keywords of a plain node that have no sub-schema.
func (n *schemaNode) fitsHere(v *value) bool {
	if (n.Bool != nil && !*n.Bool) || (n.Types != nil && *n.Types&typesOf(v) == 0) {
		return false
	}
	if n.Enum != nil && !slices.ContainsFunc(n.Enum.Values, v.isString) {
		return false
	}
	switch v.kind {
	case objectKind:
		return all(n.Required, func(name string) bool { return v.member(name) != nil })
	case listKind:
		return between(n.MinItems, len(v.items), n.MaxItems)
	case stringKind:
		anyLength := n.MinLength == nil && n.MaxLength == nil
		return (anyLength || between(n.MinLength, utf8.RuneCountInString(v.text), n.MaxLength)) &&
			(n.Pattern == nil || n.Pattern.MatchString(v.text))
	case numberKind:
		return (n.Minimum == nil && n.Maximum == nil) || integerBetween(n.Minimum, v.text, n.Maximum)
	default:
		return true
	}
}

func (v *value) isString(other any) bool {
	text, ok := other.(string)
	return ok && v.kind == stringKind && v.text == text
}

func between(least *int, n int, most *int) bool {
	return (least == nil || *least <= n) && (most == nil || n <= *most)
}

func integerBetween(least *big.Rat, text string, most *big.Rat) bool {
	n, err := strconv.ParseInt(text, 10, 64)
	isSmall := func(r *big.Rat) bool { return r.IsInt() && r.Num().IsInt64() }
	return err == nil &&
		(least == nil || (isSmall(least) && least.Num().Int64() <= n)) &&
		(most == nil || (isSmall(most) && n <= most.Num().Int64()))
}

var (
	typeOfKind  = mapped([]string{"null", "boolean", "number", "string", "array", "object"}, schemaType)
	integerType = schemaType("integer")
)

func schemaType(name string) (t jsonschema.Types) {
	t.Add(name)
	return t
}

// typesOf returns the schema types that v certainly has.
func typesOf(v *value) jsonschema.Types {
	if v.kind == numberKind && isDigits(v.text) {
		return typeOfKind[numberKind] | integerType
	}
	return typeOfKind[v.kind]
}
