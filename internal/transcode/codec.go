// Package transcode turns protobuf messages into the JSON that policy sees, and
// back. Only what the JSON says is ever encoded, so no byte that the policy did
// not see can reach a tool server.
//
// The JSON is protobuf's own mapping, narrowed to one spelling for each value:
//   - fields have their proto names, and extensions are "[full.name]";
//   - integers of every width are exact numbers;
//   - enums are names, and numbers only where an open enum has no name;
//   - a field without presence is always there; one with presence, only if set;
//   - map keys are sorted, so that equal messages give equal text;
//   - a FieldMask is an ordinary message, which keeps proto names in its paths.
//
// Unknown fields are refused at any depth, and so is an Any of an unknown type.
package transcode

import (
	"errors"
	"fmt"
	"strings"
)

// The limits of one message.
const (
	maxJSON     = 8 << 20 // filled-in defaults can make JSON far larger than its source
	maxDepth    = 128
	maxAnyDepth = 8
	maxRecords  = 1 << 20 // fields and elements that are not packed
)

// Codec converts the messages of one type. It is safe for concurrent use.
type Codec struct {
	root *message
	// types holds what an Any may contain, by full name.
	types map[string]*message
}

// ToJSON decodes a message from the wire format. It keeps no reference to data.
func (c *Codec) ToJSON(data []byte) ([]byte, error) {
	if len(data) > maxJSON {
		return nil, errTooLarge
	}
	d := decoder{types: c.types, data: data, out: make([]byte, 0, len(data)+len(data)/2+64)}
	d.records = append(make([]record, 0, 16), record{end: uint32(len(data))})
	if err := d.object(c.root, d.records); err != nil {
		return nil, err
	}
	return d.out, nil
}

// ToWire encodes JSON as a message. It refuses camelCase names, numbers in
// strings, numbers for enum values that have names, and null for "not set".
func (c *Codec) ToWire(text []byte) ([]byte, error) { return c.encode(text, false) }

// RedactedToWire is ToWire for a result that the policy has filtered. A
// redaction mark where the type cannot hold text leaves that value out.
func (c *Codec) RedactedToWire(text []byte) ([]byte, error) { return c.encode(text, true) }

// Canonical returns the JSON of the message that ToWire makes of text: with
// defaults filled in, floats rounded to their width, and times in UTC.
func (c *Codec) Canonical(text []byte) ([]byte, error) {
	data, err := c.ToWire(text)
	if err != nil {
		return nil, err
	}
	return c.ToJSON(data)
}

var (
	errTooLarge  = fmt.Errorf("the message is over %d MiB as JSON", maxJSON>>20)
	errTooDeep   = fmt.Errorf("messages are nested more than %d deep", maxDepth)
	errAnyDeep   = fmt.Errorf("an Any is nested in more than %d others", maxAnyDepth-1)
	errTooMany   = fmt.Errorf("the message has more than %d fields and elements", maxRecords)
	errMalformed = errors.New("the bytes are not a well-formed protobuf message")
)

// fieldError says where in a message something is wrong. It quotes no value,
// since it may reach a log.
type fieldError struct {
	path  []string // innermost first
	cause error
}

func (e *fieldError) Error() string {
	const shown = 16
	var names []string
	for i := len(e.path) - 1; i >= 0 && len(names) < shown; i-- {
		names = append(names, e.path[i])
	}
	return strings.Join(names, ".") + ": " + e.cause.Error()
}

// within adds f to the place of err.
func within(f *field, err error) error {
	e, ok := err.(*fieldError) //nolint:errorlint // never wrapped inside this package
	if !ok {
		e = &fieldError{cause: err}
	}
	e.path = append(e.path, f.name)
	return e
}
