package policy

import (
	"fmt"
	"slices"
)

// nameSet holds the keys that a schema or policy names in one object, by their folded form.
// Many decoders match keys without case, so a key in another case could take the place of one
// that was checked.
type nameSet map[string][]string

func (s *nameSet) add(name string) {
	if *s == nil {
		*s = nameSet{}
	}
	key := folded(name)
	if !slices.Contains((*s)[key], name) {
		(*s)[key] = sortedSet(append((*s)[key], name))
	}
}

// checkKeys fails if an object has a key that is not in s, but differs only in case from one that is.
func (s nameSet) checkKeys(v *value) error {
	if len(s) == 0 || v.kind != objectKind {
		return nil
	}
	for _, m := range v.items {
		if names := s[folded(m.key)]; names != nil && !slices.Contains(names, m.key) {
			return misspelled(m.key, names[0])
		}
	}
	return nil
}

// checkTwins fails if s names a key in two spellings and an object has both.
func (s nameSet) checkTwins(v *value) error {
	if len(s) == 0 || v.kind != objectKind {
		return nil
	}
	for _, m := range v.items {
		for _, name := range s[folded(m.key)] {
			if name != m.key && v.member(name) != nil {
				return misspelled(m.key, name)
			}
		}
	}
	return nil
}

func misspelled(key, name string) error {
	return fmt.Errorf("the key %s differs only in case from %s", quoted(key), quoted(name))
}
