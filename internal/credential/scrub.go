package credential

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern/postern/internal/call"
)

const mark = "[REDACTED:credential]"

// scrub replaces each secret with the mark. It never changes text in place.
func (v *vault) scrub(text []byte) (clean []byte, changed bool) {
	found := v.find(text)
	if len(found) == 0 {
		return text, false
	}
	done := 0
	for _, s := range found {
		clean, done = append(append(clean, text[done:s.start]...), mark...), s.end
	}
	return append(clean, text[done:]...), true
}

func (v *vault) scrubString(text string) string {
	if clean, changed := v.scrub([]byte(text)); changed {
		return string(clean)
	}
	return text
}

// scrubBinary overwrites each secret with as many asterisks, which keeps an
// encoded message well-formed.
func (v *vault) scrubBinary(data []byte) []byte {
	found := v.find(data)
	if len(found) > 0 {
		data = bytes.Clone(data)
	}
	for _, s := range found {
		copy(data[s.start:], bytes.Repeat([]byte("*"), s.end-s.start))
	}
	return data
}

// scrubJSON scrubs each string and number, so that no escape hides a secret and
// JSON stays JSON. Anything else is scrubbed as text.
func (v *vault) scrubJSON(text []byte) []byte {
	if bytes.IndexByte(text, '\\') < 0 && len(v.find(text)) == 0 {
		return text
	}
	var clean []byte
	done := 0
	d := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for {
		value, err := nextScalar(d)
		if errors.Is(err, io.EOF) && done == 0 {
			return text
		} else if errors.Is(err, io.EOF) {
			return append(clean, text[done:]...)
		} else if err != nil {
			clean, _ = v.scrub(append(clean, text[done:]...))
			return clean
		}
		if scrubbed, changed := v.scrub(textOf(value)); changed {
			end := int(d.InputOffset())
			clean, _ = jsontext.AppendQuote(append(clean, text[done:end-len(value)]...), scrubbed) // invalid UTF-8 is replaced
			done = end
		}
	}
}

func nextScalar(d *jsontext.Decoder) (jsontext.Value, error) {
	for {
		if kind := d.PeekKind(); kind == '"' || kind == '0' {
			return d.ReadValue()
		}
		if _, err := d.ReadToken(); err != nil {
			return nil, err
		}
	}
}

func textOf(value jsontext.Value) []byte {
	if value.Kind() != '"' {
		return value
	}
	text, _ := jsontext.AppendUnquote(nil, value) // invalid UTF-8 is replaced
	return text
}

func (v *vault) scrubHeaders(h call.Headers) call.Headers {
	if h == nil {
		return nil
	}
	clean := make(call.Headers, len(h))
	for name, values := range h {
		if len(v.find([]byte(name))) > 0 {
			continue
		}
		for _, value := range values {
			if strings.HasSuffix(name, "-bin") {
				clean[name] = append(clean[name], string(v.scrubBinary([]byte(value))))
			} else {
				clean[name] = append(clean[name], v.scrubString(value))
			}
		}
	}
	return clean
}
