package yamlfile

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// JSON is a free-form value as compact JSON text, with keys in the order of the file. It is nil if
// its key is absent.
//
// A number keeps its digits (1.10, 9007199254740993). Dates, yes and no, and digits with a leading
// zero (0012) are strings. A number that JSON cannot spell (0x1F, 1_000, +1, .inf) is an error.
type JSON []byte

// UnmarshalNode converts the value.
func (j *JSON) UnmarshalNode(n Node) (err error) {
	*j, err = n.appendJSON(nil)
	return err
}

func (n Node) appendJSON(out []byte) ([]byte, error) {
	switch {
	case n.IsNull():
		return append(out, "null"...), nil
	case n.IsList():
		return n.appendArray(out)
	case n.IsMapping():
		return n.appendObject(out)
	}
	text, err := n.Text()
	switch {
	case err != nil:
		return nil, err
	case n.raw.Style != 0 || hasLeadingZero(text):
		return n.appendString(out, text)
	case n.raw.Tag == "!!bool":
		return append(out, strings.ToLower(text)...), nil
	case isJSONNumber(text):
		return append(out, text...), nil
	case isNumber(n.raw):
		return nil, n.Errorf("%s could be a number or text; write the number in plain decimal, or put the text in quotes", clip(text))
	}
	return n.appendString(out, text)
}

func (n Node) appendArray(out []byte) (_ []byte, err error) {
	out = append(out, '[')
	for i := range n.raw.Content {
		if i > 0 {
			out = append(out, ',')
		}
		if out, err = n.item(i).appendJSON(out); err != nil {
			return nil, err
		}
	}
	return append(out, ']'), nil
}

func (n Node) appendObject(out []byte) (_ []byte, err error) {
	out = append(out, '{')
	for i, entry := range n.entries() {
		if i > 0 {
			out = append(out, ',')
		}
		if out, err = entry.appendString(out, entry.key); err != nil {
			return nil, err
		}
		if out, err = entry.appendJSON(append(out, ':')); err != nil {
			return nil, err
		}
	}
	return append(out, '}'), nil
}

func (n Node) appendString(out []byte, text string) ([]byte, error) {
	out, err := jsontext.AppendQuote(out, text)
	if err != nil {
		return nil, n.Errorf("the text is not valid Unicode; correct its escapes")
	}
	return out, nil
}

func isJSONNumber(text string) bool {
	value := jsontext.Value(text)
	return value.Kind() == '0' && value.IsValid()
}

func isNumber(n *yaml.Node) bool { return n.Tag == "!!int" || n.Tag == "!!float" }
