package policy

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

type valueKind uint8

const (
	nullKind valueKind = iota
	boolKind
	numberKind
	stringKind
	listKind
	objectKind
)

// value is a JSON value that keeps the order of members and the digits of numbers.
type value struct {
	kind valueKind
	// key is the name of this value in its parent, if that is an object.
	key string
	// text is a string's content, or a number or boolean as it was written.
	text string
	// items are a list's elements or an object's members.
	items []*value
	// index is set for a large object. Whoever changes an object's items must clear it.
	index *memberIndex
}

// memberIndex keeps a loop that reads a large object from taking quadratic time.
type memberIndex struct {
	byKey map[string]*value
	keys  func() []string
}

func newMemberIndex(object *value) *memberIndex {
	index := &memberIndex{byKey: make(map[string]*value, len(object.items)), keys: sync.OnceValue(object.sortKeys)}
	for _, m := range object.items {
		index.byKey[m.key] = m
	}
	return index
}

// keys returns an object's keys, sorted.
func (v *value) keys() []string {
	if v.index != nil {
		return v.index.keys()
	}
	return v.sortKeys()
}

func (v *value) sortKeys() []string {
	return sortedSet(mapped(v.items, func(m *value) string { return m.key }))
}

// member returns the member of that name, or nil. Values other than objects, and nil, have none.
func (v *value) member(key string) *value {
	if v == nil || v.kind != objectKind {
		return nil
	}
	if v.index != nil {
		return v.index.byKey[key]
	}
	for _, m := range v.items {
		if m.key == key {
			return m
		}
	}
	return nil
}

// appendJSON appends v as compact JSON.
func (v *value) appendJSON(out []byte) []byte { return v.encode(out, false) }

// canonical returns v as compact JSON with sorted members, so that order, spacing and escapes make
// no difference. Digits do.
func (v *value) canonical() []byte { return v.encode(nil, true) }

func (v *value) encode(out []byte, sorted bool) []byte {
	switch v.kind {
	case nullKind:
		return append(out, "null"...)
	case stringKind:
		return appendQuoted(out, v.text)
	case listKind:
		return append(v.encodeItems(append(out, '['), sorted), ']')
	case objectKind:
		return append(v.encodeItems(append(out, '{'), sorted), '}')
	default:
		return append(out, v.text...)
	}
}

func (v *value) encodeItems(out []byte, sorted bool) []byte {
	items := v.items
	if sorted && v.kind == objectKind && !slices.IsSortedFunc(items, compareKeys) {
		items = slices.Clone(items)
		slices.SortFunc(items, compareKeys)
	}
	for i, item := range items {
		if i > 0 {
			out = append(out, ',')
		}
		if v.kind == objectKind {
			out = append(appendQuoted(out, item.key), ':')
		}
		out = item.encode(out, sorted)
	}
	return out
}

func compareKeys(a, b *value) int { return strings.Compare(a.key, b.key) }

func appendQuoted(out []byte, s string) []byte {
	out, _ = jsontext.AppendQuote(out, s) // It fails only on invalid UTF-8, which it also replaces.
	return out
}

// native returns v in the form that encoding/json decodes to, with exact numbers.
func (v *value) native() any {
	switch v.kind {
	case boolKind:
		return v.text == "true"
	case numberKind:
		return json.Number(v.text)
	case stringKind:
		return v.text
	case listKind:
		return mapped(v.items, (*value).native)
	case objectKind:
		members := make(map[string]any, len(v.items))
		for _, m := range v.items {
			members[m.key] = m.native()
		}
		return members
	default:
		return nil
	}
}

// count returns the number of values in v, itself included.
func (v *value) count() int {
	n := 1
	for _, item := range v.items {
		n += item.count()
	}
	return n
}

// mapped returns f of each element of in.
func mapped[A, B any](in []A, f func(A) B) []B {
	out := make([]B, len(in))
	for i, a := range in {
		out[i] = f(a)
	}
	return out
}
