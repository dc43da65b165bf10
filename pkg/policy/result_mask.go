package policy

import (
	"strconv"
	"strings"

	"github.com/postern/postern/pkg/policy/detect"
)

// mask hides what a path names in v. The path is folded, since a client may read keys without case.
// Embedded counts the strings around v that hold JSON.
func mask(v *value, path fieldPath, embedded int) {
	switch {
	case len(path) == 0:
		hide(v)
	case v.kind == stringKind && startsAsJSON(v.text):
		maskEmbedded(v, path, embedded+1)
	default:
		for i, item := range v.items {
			if rest, ok := pathBelow(v, i, path); ok {
				mask(item, rest, embedded)
			}
		}
	}
}

func hide(v *value) { *v = value{kind: stringKind, key: v.key, text: detect.Masked} }

// pathBelow returns what is left of a path at v's ith item. A name passes through a list to each element.
func pathBelow(v *value, i int, path fieldPath) (fieldPath, bool) {
	switch {
	case path[0] == each:
		return path[1:], true
	case v.kind == objectKind:
		return path[1:], folded(v.items[i].key) == path[0]
	case '0' <= path[0][0] && path[0][0] <= '9' && path[0] == strconv.Itoa(i):
		return path[1:], true
	}
	return path, true
}

// maskEmbedded masks within a string that holds JSON. A string that may hold the field where it
// cannot be found, such as JSON that was cut short, is hidden whole.
func maskEmbedded(v *value, path fieldPath, embedded int) {
	inner, err := parseJSON([]byte(v.text))
	switch {
	case err == nil && embedded <= maxEmbedded:
		mask(inner, path, embedded)
		v.text = string(inner.appendJSON(nil))
	case err == nil || strings.Contains(v.text, "{"):
		hide(v)
	}
}
