package transcode

import (
	"bytes"
	"errors"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// reader is a JSON decoder that reads its input in place.
type reader struct {
	jsontext.Decoder
	input bytes.Buffer
}

var readers = sync.Pool{New: func() any { return new(reader) }}

func newReader(text []byte) *reader {
	r := readers.Get().(*reader)
	r.input = *bytes.NewBuffer(text)
	r.Reset(&r.input)
	return r
}

func (r *reader) release() {
	r.input = bytes.Buffer{}
	r.Reset(&r.input)
	readers.Put(r)
}

var errSyntax = errors.New("the text is not well-formed JSON with each key given once")

// each reads an object or a list, and calls item at each of its members.
func (r *reader) each(open, end jsontext.Kind, item func() error) error {
	token, err := r.ReadToken()
	switch {
	case err != nil:
		return errSyntax
	case token.Kind() != open && open == '[':
		return errors.New("must be a list")
	case token.Kind() != open:
		return errors.New("must be an object")
	}
	for r.PeekKind() != end {
		if err := item(); err != nil {
			return err
		}
	}
	if _, err := r.ReadToken(); err != nil {
		return errSyntax
	}
	return nil
}

// members reads an object. member must read the value that follows its name.
func (r *reader) members(member func(name []byte) error) error {
	return r.each('{', '}', func() error {
		name, err := r.ReadValue()
		if err != nil {
			return errSyntax
		}
		return member(unquote(name))
	})
}

// unquote returns the text of a valid JSON string.
func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(quoted)), quoted)
	return text
}
