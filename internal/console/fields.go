package console

import (
	"errors"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Past these a table is harder to read than the JSON itself.
const maxFields, maxPathBytes = 500, 512

// field is one value of a JSON document. Numbers keep their digits.
type field struct {
	Path, Value string
	IsText      bool
}

// document is JSON as a table or, if that would be too large, whole as it was written.
type document struct {
	Fields []field
	Raw    string
}

func fields(text string) document {
	all, err := flatten(text, maxFields)
	if err != nil {
		return document{Raw: text}
	}
	return document{Fields: all}
}

var errTooLarge = errors.New("too large for a table")

// flatten returns the fields that it has read, with an error if those are not all.
func flatten(text string, limit int) ([]field, error) {
	f := flattener{decoder: jsontext.NewDecoder(strings.NewReader(text)), limit: limit}
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	if err := f.value(""); err != nil {
		return f.fields, err
	}
	if _, err := f.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return f.fields, errors.New("more follows the value")
	}
	return f.fields, nil
}

type flattener struct {
	decoder *jsontext.Decoder
	limit   int
	fields  []field
}

func (f *flattener) value(path string) error {
	if len(f.fields) == f.limit || len(path) > maxPathBytes {
		return errTooLarge
	}
	token, err := f.decoder.ReadToken()
	switch kind := token.Kind(); {
	case err != nil:
		return err
	case kind == '{':
		return f.members(path, '}', "{}")
	case kind == '[':
		return f.members(path, ']', "[]")
	default:
		f.fields = append(f.fields, field{path, token.String(), kind == '"'})
		return nil
	}
}

func (f *flattener) members(path string, end jsontext.Kind, empty string) error {
	if f.decoder.PeekKind() == end && (path != "" || end == ']') {
		f.fields = append(f.fields, field{Path: path, Value: empty})
	}
	for i := 0; f.decoder.PeekKind() != end; i++ {
		below := path + "[" + strconv.Itoa(i) + "]"
		if end == '}' {
			key, err := f.decoder.ReadToken()
			if err != nil {
				return err
			}
			below = step(path, key.String())
		}
		if err := f.value(below); err != nil {
			return err
		}
	}
	_, err := f.decoder.ReadToken()
	return err
}

// step quotes a key that could pass for a path, or for another key.
func step(path, key string) string {
	if key == "" || strings.ContainsAny(key, `.[]"\ `) {
		return path + `["` + strings.NewReplacer(`"`, `\"`, `\`, `\\`).Replace(key) + `"]`
	}
	if path == "" {
		return key
	}
	return path + "." + key
}

// glimpse is the start of a document, for a list. More says that it is not the whole.
type glimpse struct {
	Fields []field
	More   bool
}

// preview takes JSON that is whole, or is the part of some arguments that the log kept.
func preview(text string, whole bool) glimpse {
	const most, widest = 3, 40
	shown, err := flatten(text, most)
	for i, f := range shown {
		if utf8.RuneCountInString(f.Path+f.Value) > widest {
			return glimpse{shown[:i], true}
		}
	}
	return glimpse{shown, err != nil || !whole}
}
