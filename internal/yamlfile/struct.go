package yamlfile

import (
	"reflect"
	"slices"
	"strings"
	"sync"
)

// layout is how a struct type is filled.
type layout struct {
	keys      []string
	fields    map[string][]int // key → field index
	required  []string
	positions [][]int // fields of type Pos
}

var layouts sync.Map // reflect.Type → *layout

func layoutOf(t reflect.Type) *layout {
	if known, ok := layouts.Load(t); ok {
		return known.(*layout)
	}
	l := &layout{fields: map[string][]int{}}
	for _, field := range reflect.VisibleFields(t) {
		l.add(field)
	}
	layouts.Store(t, l)
	return l
}

func (l *layout) add(field reflect.StructField) {
	key, option, _ := strings.Cut(field.Tag.Get("yaml"), ",")
	switch {
	case field.Type == reflect.TypeFor[Pos]() && field.IsExported():
		l.positions = append(l.positions, field.Index)
	case key != "" && key != "-":
		l.keys = append(l.keys, key)
		l.fields[key] = field.Index
		if option == "required" {
			l.required = append(l.required, key)
		}
	}
}

func (n Node) decodeStruct(v reflect.Value) error {
	l := layoutOf(v.Type())
	for _, index := range l.positions {
		*v.FieldByIndex(index).Addr().Interface().(*Pos) = n.Pos()
	}
	missing := slices.Clone(l.required)
	err := n.eachEntry(func(entry Node) error {
		index, known := l.fields[entry.key]
		if !known {
			return entry.Pos().Errorf("unknown key %q; %s", clip(entry.key), Hint(entry.key, l.keys))
		}
		missing = slices.DeleteFunc(missing, func(key string) bool { return key == entry.key })
		return entry.decode(v.FieldByIndex(index))
	})
	if err == nil && len(missing) > 0 {
		return n.Errorf("a required key is missing; add %s", strings.Join(missing, " and "))
	}
	return err
}

// Key is a key that a struct takes.
type Key struct {
	Name     string
	Required bool
	Type     reflect.Type
}

// Keys returns the keys that a struct type takes, in the order of its fields.
func Keys(t reflect.Type) (keys []Key) {
	l := layoutOf(t)
	for _, name := range l.keys {
		keys = append(keys, Key{name, slices.Contains(l.required, name), t.FieldByIndex(l.fields[name]).Type})
	}
	return keys
}
