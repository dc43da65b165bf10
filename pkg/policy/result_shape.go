package policy

import (
	"errors"
	"fmt"
	"slices"
)

var errUnmet = errors.New("require is not met")

// reshape applies require, rows and mask to the JSON of an output.
func (r *ResultRules) reshape(out Output, vars variables) ([]byte, error) {
	result, err := resultValue(out)
	if err != nil {
		return nil, err
	}
	if err := r.spelling.checkSpelling(result); err != nil {
		return nil, err
	}
	vars.result = result
	if err := r.checkRequire(&vars); err != nil {
		return nil, err
	}
	if err := r.narrow(result, vars.scope); err != nil {
		return nil, err
	}
	return result.appendJSON(make([]byte, 0, len(out.Structured))), nil
}

// resultValue parses the structured result or, if there is none, the only text block.
func resultValue(out Output) (*value, error) {
	if len(out.Structured) > 0 {
		return parseJSON(out.Structured)
	}
	var texts []*value
	for _, source := range out.Content {
		block, err := parseJSON(source)
		if err != nil {
			return nil, err
		}
		if kind := block.member("type"); kind != nil && kind.text == "text" {
			texts = append(texts, block.member("text"))
		}
	}
	if len(texts) != 1 || texts[0] == nil {
		return nil, fmt.Errorf("there is no structured result, and %d text blocks instead of one", len(texts))
	}
	return parseJSON([]byte(texts[0].text))
}

func (r *ResultRules) checkRequire(vars *variables) error {
	for _, condition := range r.require {
		switch holds, err := condition.holds(vars); {
		case err != nil: // Its text could quote a masked value.
			return fmt.Errorf("%w: %s reads a missing field or a value of another type, or costs too much", errUnmet, condition.source)
		case !holds:
			return fmt.Errorf("%w: %s", errUnmet, condition.source)
		}
	}
	return nil
}

// narrow drops rows before it masks, so that a row's scoped field may itself be masked.
func (r *ResultRules) narrow(result *value, scope Scope) error {
	if len(r.rows)+len(r.mask) > 0 && !isContainer(result) {
		return errors.New("the result is neither an object nor a list")
	}
	for _, rule := range r.rows {
		if !rule.filter(result, rule.at, scope) {
			return fmt.Errorf("there is no list of rows at %q", rule.at)
		}
	}
	for _, path := range r.mask {
		mask(result, path, 0)
	}
	return nil
}

func isContainer(v *value) bool { return v.kind == objectKind || v.kind == listKind }

// rowRule keeps a list's rows inside the scope.
type rowRule struct {
	at       fieldPath
	scoped   []scopedArg
	spelling *pathTree
}

// filter drops rows from each list at the path. It returns false if v does not have that shape.
func (r rowRule) filter(v *value, at fieldPath, scope Scope) bool {
	switch {
	case v == nil:
		return false
	case v.kind == nullKind: // as many encoders write an empty list
		return true
	case len(at) == 0 && v.kind == listKind:
		v.items = slices.DeleteFunc(v.items, func(row *value) bool { return !r.admits(row, scope) })
		return true
	case len(at) == 0:
		return false
	case at[0] == each:
		return isContainer(v) && all(v.items, func(item *value) bool { return r.filter(item, at[1:], scope) })
	default:
		return r.filter(v.member(at[0]), at[1:], scope)
	}
}

func (r rowRule) admits(row *value, scope Scope) bool {
	inScope := func(f scopedArg) bool { return f.check(row, scope[f.dimension.Name], func(string, string) {}) == nil }
	return all(r.scoped, inScope) && r.spelling.checkSpelling(row) == nil
}
