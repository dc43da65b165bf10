package yamlfile

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Node is a value that is parsed but not yet decoded. As a struct field it keeps the value for
// later, and is the zero Node if the key is absent.
type Node struct {
	source *source
	raw    *yaml.Node // never an alias
	key    string     // the nearest key above, for messages
	line   int        // the line of the value's key, if it has one
}

// source is what the nodes of a file share.
type source struct {
	file   string
	expand func(string) (string, error)
}

// Unmarshaler is a type that decodes itself, for instance from either text or a mapping.
type Unmarshaler interface {
	UnmarshalNode(Node) error
}

// UnmarshalNode keeps the value as it is.
func (n *Node) UnmarshalNode(value Node) error {
	*n = value
	return nil
}

// Expanding returns n such that the text of each value below it passes through expand. Keys do not.
func (n Node) Expanding(expand func(string) (string, error)) Node {
	n.source = &source{file: n.source.file, expand: expand}
	return n
}

// Pos returns where the value stands: the line of its key, or its own line in a list.
func (n Node) Pos() Pos { return Pos{n.source.file, n.line} }

// IsSet reports whether n is a value from a file, and not the zero Node.
func (n Node) IsSet() bool { return n.raw != nil }

// IsNull reports whether the value is null, ~ or left blank.
func (n Node) IsNull() bool { return isNull(n.raw) }

// IsList reports whether the value is a list.
func (n Node) IsList() bool { return n.raw.Kind == yaml.SequenceNode }

// IsMapping reports whether the value is a mapping.
func (n Node) IsMapping() bool { return n.raw.Kind == yaml.MappingNode }

// Text returns a scalar as it was written. Anything else, null included, is an error.
func (n Node) Text() (string, error) { return n.scalar("text") }

// Get returns the value of a key of a mapping, or the zero Node. It takes time in proportion to
// the number of keys.
func (n Node) Get(key string) Node {
	if n.IsSet() && n.IsMapping() {
		for _, entry := range n.entries() {
			if entry.key == key {
				return entry
			}
		}
	}
	return Node{}
}

// Index returns item i of a list, or n itself if it was written in place of a list of one.
func (n Node) Index(i int) Node {
	if n.IsList() {
		return n.item(i)
	}
	return n
}

// Errorf returns an error at the value that starts with its key.
func (n Node) Errorf(format string, args ...any) error {
	if n.key == "" {
		return n.Pos().Errorf(format, args...)
	}
	return n.Pos().Errorf("%s: %w", strings.Trim(fmt.Sprintf("%q", clip(n.key)), `"`), fmt.Errorf(format, args...))
}

func (n Node) scalar(want string) (string, error) {
	if n.raw.Kind != yaml.ScalarNode || n.IsNull() {
		return "", n.mismatch(want)
	}
	if n.source.expand == nil {
		return n.raw.Value, nil
	}
	text, err := n.source.expand(n.raw.Value)
	if err != nil {
		return "", n.Errorf("%w", err)
	}
	return text, nil
}

// mismatch does not quote the value, which may be a secret in the wrong place.
func (n Node) mismatch(want string) error {
	switch {
	case n.IsNull():
		return n.Errorf("there is no value; write %s, or remove it", want)
	case n.IsList():
		return n.Errorf("a list is not allowed here; write %s", want)
	case n.IsMapping():
		return n.Errorf(`a mapping is not allowed here; write %s, in quotes if it has ": " or braces in it`, want)
	}
	return n.Errorf("a single value is not allowed here; write %s", want)
}

func (n Node) item(i int) Node {
	raw := n.raw.Content[i]
	return Node{source: n.source, raw: resolve(raw), key: n.key, line: raw.Line}
}

// entries returns the values of a mapping, each with its key: its own first, then merged ones.
func (n Node) entries() []Node {
	entries := make([]Node, 0, len(n.raw.Content)/2)
	var merged []*yaml.Node
	for i := 0; i < len(n.raw.Content); i += 2 {
		key, value := n.raw.Content[i], resolve(n.raw.Content[i+1])
		if isMerge(resolve(key)) {
			merged = mergeSources(value)
		} else {
			entries = append(entries, Node{source: n.source, raw: value, key: resolve(key).Value, line: key.Line})
		}
	}
	if merged == nil {
		return entries
	}
	return n.merge(entries, merged)
}

func (n Node) merge(entries []Node, mappings []*yaml.Node) []Node {
	seen := map[string]bool{}
	for _, entry := range entries {
		seen[entry.key] = true
	}
	for _, mapping := range mappings {
		for _, entry := range (Node{source: n.source, raw: resolve(mapping)}).entries() {
			if !seen[entry.key] {
				seen[entry.key] = true
				entries = append(entries, entry)
			}
		}
	}
	return entries
}

func mergeSources(value *yaml.Node) []*yaml.Node {
	if value.Kind == yaml.SequenceNode {
		return value.Content
	}
	return []*yaml.Node{value}
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool  { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }
func isMerge(n *yaml.Node) bool { return n.Tag == "!!merge" }

// clip shortens text from a file for use in a message.
func clip(text string) string {
	if len(text) <= 80 {
		return text
	}
	return strings.ToValidUTF8(text[:80], "") + "…"
}
