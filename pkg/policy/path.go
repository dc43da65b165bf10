package policy

import (
	"fmt"
	"slices"
	"strings"
)

// each is the step of a path that stands for every element of a list or member of an object.
const each = "*"

// presence ends the path of a value of which pick keeps only that it is there.
const presence = "?"

// fieldPath names places in a JSON value. It is written with dots: order.shop, items.*.shop.
type fieldPath []string

func parseFieldPath(text string) (fieldPath, error) {
	steps := strings.Split(text, ".")
	if slices.ContainsFunc(steps, isBadStep) {
		return nil, fmt.Errorf("%q is not a path: write field names with dots between them, and * for each element, as in items.*.shop", text)
	}
	return steps, nil
}

func isBadStep(step string) bool {
	return step == "" || step != strings.TrimSpace(step) || (step != each && strings.ContainsAny(step, "*[]"))
}

func (p fieldPath) String() string { return strings.Join(p, ".") }

// then returns a new path, one step longer.
func (p fieldPath) then(step string) fieldPath { return append(slices.Clip(p), step) }

// walk calls visit with each value that p names in v; a list at the end of p means each element.
// Where a field is absent or null, or a list is empty, visit gets nil. Walk stops and returns false
// if visit does, or if p leads into a value that cannot have the next step.
func (p fieldPath) walk(v *value, visit func(*value) bool) bool {
	switch {
	case v == nil || v.kind == nullKind:
		return visit(nil)
	case len(p) == 0 && v.kind != listKind:
		return visit(v)
	case len(p) > 0 && p[0] != each:
		return v.kind == objectKind && p[1:].walk(v.member(p[0]), visit)
	case v.kind != listKind && v.kind != objectKind:
		return false
	case len(v.items) == 0:
		return visit(nil)
	case len(p) == 0:
		return all(v.items, visit)
	default:
		return all(v.items, func(item *value) bool { return p[1:].walk(item, visit) })
	}
}

func all[T any](items []T, holds func(T) bool) bool {
	for _, item := range items {
		if !holds(item) {
			return false
		}
	}
	return true
}

// read is a place that the policy looks at.
type read struct {
	path fieldPath
	// whole is false where only the presence of the value matters.
	whole bool
}

func wholly(p fieldPath) read { return read{path: p, whole: true} }

// pathTree is a set of reads, arranged to be walked beside a value. Nil is the empty set.
type pathTree struct {
	whole  bool
	fields map[string]*pathTree
	// rest is for list elements and for members that fields does not have.
	rest  *pathTree
	names nameSet
}

func newPathTree(reads []read) *pathTree {
	if len(reads) == 0 {
		return nil
	}
	t := &pathTree{fields: map[string]*pathTree{}}
	below := map[string][]read{}
	for _, r := range reads {
		if len(r.path) == 0 {
			t.whole = t.whole || r.whole
		} else {
			below[r.path[0]] = append(below[r.path[0]], read{r.path[1:], r.whole})
		}
	}
	t.rest = newPathTree(below[each])
	for name, reads := range below {
		if name != each {
			t.fields[name] = newPathTree(append(reads, below[each]...))
			t.names.add(name)
		}
	}
	return t
}

// at returns the part of t that applies to an item of parent.
func (t *pathTree) at(parent, item *value) *pathTree {
	if parent.kind == objectKind {
		return t.step(item.key)
	}
	return t.step(each)
}

func (t *pathTree) step(name string) *pathTree {
	if t == nil {
		return nil
	}
	if field := t.fields[name]; field != nil {
		return field
	}
	return t.rest
}

// checkSpelling fails if v has a key that differs only in case from one that t names at that place.
func (t *pathTree) checkSpelling(v *value) error {
	if t == nil || (t.rest == nil && len(t.fields) == 0) {
		return nil
	}
	if err := t.names.checkKeys(v); err != nil {
		return err
	}
	if err := t.names.checkTwins(v); err != nil {
		return err
	}
	for _, item := range v.items {
		if len(item.items) == 0 {
			continue
		}
		if err := t.at(v, item).checkSpelling(item); err != nil {
			return err
		}
	}
	return nil
}

// pick returns the parts of v that t reads, and tells skip the path of each part that it leaves out.
// A list keeps its length. A scalar of which only the presence matters becomes null.
func (t *pathTree) pick(v *value, here fieldPath, skip func(fieldPath)) *value {
	if t != nil && t.whole {
		return v
	}
	if v.kind != listKind && v.kind != objectKind {
		skip(append(here, presence))
		return &value{key: v.key}
	}
	picked := &value{kind: v.kind, key: v.key, items: make([]*value, 0, min(len(v.items), 8))}
	for _, item := range v.items {
		below, there := t.at(v, item), append(here, stepTo(v, item))
		if below == nil && v.kind == objectKind {
			skip(there)
			continue
		}
		picked.items = append(picked.items, below.pick(item, there, skip))
	}
	return picked
}

func stepTo(parent, item *value) string {
	if parent.kind == listKind {
		return each
	}
	return item.key
}

// touches reports whether t reads the value at p, a part of it, or a whole that contains it.
func (t *pathTree) touches(p fieldPath) bool {
	switch {
	case t == nil:
		return false
	case t.whole || len(p) == 0:
		return true
	case t.fields[p[0]] == nil && t.names[folded(p[0])] != nil:
		return true
	case p[0] == each:
		for _, field := range t.fields {
			if field.touches(p[1:]) {
				return true
			}
		}
	}
	return t.step(p[0]).touches(p[1:])
}
