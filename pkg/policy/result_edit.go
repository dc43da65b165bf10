package policy

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// jsonEditor walks JSON text and replaces parts of it. Every other byte stays as it was, and with
// it the order of keys and the digits of numbers. Repeated keys are visited like any others.
type jsonEditor struct {
	*jsontext.Decoder
	source []byte
	edited []byte // the new text for source[:done]
	done   int
}

var errNotJSON = errors.New("it is not valid JSON")

// editJSON calls edit to read the one value in source. If nothing is replaced it returns source.
func editJSON(source []byte, edit func(*jsonEditor) error) ([]byte, error) {
	e := &jsonEditor{source: source}
	e.Decoder = jsontext.NewDecoder(bytes.NewBuffer(source), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if err := edit(e); err != nil {
		return nil, err
	}
	if _, err := e.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errNotJSON
	}
	if e.done == 0 {
		return source, nil
	}
	return append(e.edited, source[e.done:]...), nil
}

// next reads a whole value or key. Its error, unlike the decoder's, quotes none of the data.
func (e *jsonEditor) next() (jsontext.Value, error) {
	value, err := e.ReadValue()
	if err != nil {
		return nil, errNotJSON
	}
	return value, nil
}

// replace puts a string in the place of the value that next has just returned.
func (e *jsonEditor) replace(value jsontext.Value, text string) {
	if e.edited == nil {
		e.edited = make([]byte, 0, len(e.source)+len(text))
	}
	end := int(e.InputOffset())
	e.edited = appendQuoted(append(e.edited, e.source[e.done:end-len(value)]...), text)
	e.done = end
}

// each enters an object or list and calls visit, which must read one member or element, until its end.
func (e *jsonEditor) each(visit func() error) error {
	if _, err := e.ReadToken(); err != nil {
		return errNotJSON
	}
	for kind := e.PeekKind(); kind != '}' && kind != ']'; kind = e.PeekKind() {
		if err := visit(); err != nil {
			return err
		}
	}
	if _, err := e.ReadToken(); err != nil {
		return errNotJSON
	}
	return nil
}

// unquoted is the text of a valid JSON string. Invalid UTF-8 in an escaped one becomes U+FFFD.
func unquoted(value jsontext.Value) string {
	if bytes.IndexByte(value, '\\') < 0 {
		return string(value[1 : len(value)-1])
	}
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(value)), value) // fails only to report that replacement
	return string(text)
}
