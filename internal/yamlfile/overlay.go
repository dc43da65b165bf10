package yamlfile

import (
	"reflect"

	"go.yaml.in/yaml/v3"
)

// DecodeOver is Decode for a mapping that takes the keys it lacks from the mapping base, which is in
// the same file or is the zero Node. A key whose value is null counts as absent and takes nothing
// from base, but must still be a key of the struct that into points to.
func (n Node) DecodeOver(base Node, into any) error {
	if !n.IsMapping() {
		return n.Decode(into)
	}
	entries := n.entries()
	if base.IsSet() && base.IsMapping() {
		entries = n.merge(entries, []*yaml.Node{base.raw})
	}
	known := layoutOf(reflect.TypeOf(into).Elem()).fields
	n.raw = &yaml.Node{Kind: yaml.MappingNode}
	for _, entry := range entries {
		if !entry.IsNull() || known[entry.key] == nil {
			n.raw.Content = append(n.raw.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: entry.key, Line: entry.line}, entry.raw)
		}
	}
	return n.Decode(into)
}
