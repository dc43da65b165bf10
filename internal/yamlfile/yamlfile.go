// Package yamlfile is the one way that Postern reads YAML. It decodes strictly, never changes the
// text of a value, and reports every fault as "file:line: cause; remedy". It does no I/O.
//
// Values decode by their Go type:
//
//   - A struct takes the keys in its `yaml:"name"` tags and no others. `yaml:"name,required"` must
//     be present. The fields of an embedded struct count as the outer one's. A field of type [Pos]
//     is set to where the struct stands.
//   - A string takes any scalar exactly as written, so 0012, 1.10 and no stay as they are.
//   - A bool takes true, false, yes, no, on or off. Numbers are decimal.
//   - A pointer, slice or map is nil only if its key is absent. A key with no value is an empty
//     struct, slice or map, and an error for a scalar.
//   - An [Unmarshaler] or [encoding.TextUnmarshaler] decodes itself.
//
// Anchors, aliases and merge keys (<<) work, within limits. Tags do not, apart from !!str.
package yamlfile

import (
	"bytes"
	"errors"
	"io"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the size in bytes of the largest file that is parsed.
const MaxSize = 32 << 20

// ErrEmpty is wrapped by the error for a file with nothing in it but comments.
var ErrEmpty = errors.New("the file is empty")

// Decode parses data, the content of the named file, into the value that into points to.
// Its error is an [Errors].
func Decode(file string, data []byte, into any) error {
	root, err := Parse(file, data)
	if err != nil {
		return err
	}
	return root.Decode(into)
}

// Parse returns the root of the only document in data. Its error is an [Errors].
func Parse(file string, data []byte) (Node, error) {
	whole := Pos{File: file, Line: 1}
	if len(data) > MaxSize {
		return Node{}, Join(whole.Errorf("the file is larger than %d MiB; split it up", MaxSize>>20))
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return Node{}, Join(whole.Errorf("%w; save the file as UTF-8", err))
	}
	docs, err := documents(text)
	switch {
	case err != nil:
		return Node{}, Join(syntaxError(file, text, err))
	case len(docs) == 0:
		return Node{}, Join(whole.Errorf("%w; write its settings, or restore it", ErrEmpty))
	case len(docs) > 1:
		return Node{}, Join(Pos{file, docs[1].Line}.Errorf("a second YAML document starts here; remove the --- line, or use a file for each"))
	}
	root := docs[0].Content[0]
	if err := vet(file, text, root); err != nil {
		return Node{}, Join(err)
	}
	return Node{source: &source{file: file}, raw: root, line: root.Line}, nil
}

// documents returns the first two documents that are not empty.
func documents(text []byte) ([]*yaml.Node, error) {
	var docs []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); len(docs) < 2; {
		doc := new(yaml.Node)
		if err := decoder.Decode(doc); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if len(doc.Content) > 0 && !isNull(doc.Content[0]) {
			docs = append(docs, doc)
		}
	}
	return docs, nil
}
