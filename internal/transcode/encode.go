package transcode

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// encoder reads JSON and writes the wire format, with no message in between.
type encoder struct {
	types           map[string]*message
	in              *reader
	out             []byte
	redacted        bool
	depth, anyDepth int
}

func (c *Codec) encode(text []byte, redacted bool) ([]byte, error) {
	if len(text) == 0 {
		text = []byte("{}")
	}
	e := encoder{types: c.types, in: newReader(text), out: make([]byte, 0, len(text)), redacted: redacted}
	defer e.in.release()
	if err := e.object(c.root); err != nil {
		return nil, err
	}
	if _, err := e.in.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errSyntax
	}
	return e.out, nil
}

func (e *encoder) object(m *message) error {
	if m.form == formAny {
		return e.any()
	}
	return e.fields(m, false)
}

// fields encodes an object's members. Inside an Any one of them is its type.
func (e *encoder) fields(m *message, inAny bool) error {
	chosen := make([]*field, m.oneofs)
	return e.in.members(func(name []byte) error {
		f := m.byName[string(name)]
		switch {
		case f == nil && inAny && string(name) == typeKey:
			return e.in.SkipValue()
		case f == nil:
			return m.noField(string(name))
		case f.oneof >= 0 && chosen[f.oneof] != nil:
			return fmt.Errorf("only one of %s and %s may be set", chosen[f.oneof].name, f.name)
		case f.oneof >= 0:
			chosen[f.oneof] = f
		}
		if err := e.field(f); err != nil {
			return within(f, err)
		}
		return nil
	})
}

func (m *message) noField(name string) error {
	if i := slices.IndexFunc(m.fields, func(f *field) bool { return f.desc.JSONName() == name }); i >= 0 {
		return fmt.Errorf("%s has no field %q; write %q", m.name, name, m.fields[i].name)
	}
	return fmt.Errorf("%s has no field %.64q", m.name, name)
}

func (e *encoder) field(f *field) error {
	switch {
	case !f.isMap && !f.list:
		return e.single(f, f.presence)
	case e.skipRedacted():
		return nil
	case f.isMap:
		return e.in.members(func(key []byte) error { return e.entry(f, key) })
	case f.packed:
		return e.packed(f)
	}
	return e.in.each('[', ']', func() error { return e.single(f, true) })
}

// single encodes one value with its tag. A scalar's zero is left out unless kept.
func (e *encoder) single(f *field, keepZero bool) error {
	if !f.holdsText() && e.skipRedacted() {
		return nil
	}
	before := len(e.out)
	e.out = protowire.AppendTag(e.out, f.number, f.wire)
	switch f.kind {
	case protoreflect.MessageKind:
		return e.delimited(func() error { return e.nested(f.message) })
	case protoreflect.GroupKind:
		err := e.nested(f.message)
		e.out = protowire.AppendTag(e.out, f.number, protowire.EndGroupType)
		return err
	}
	zero, err := e.scalar(f)
	if zero && !keepZero {
		e.out = e.out[:before]
	}
	return err
}

func (e *encoder) nested(m *message) error {
	if e.depth++; e.depth > maxDepth {
		return errTooDeep
	}
	defer func() { e.depth-- }()
	switch m.form {
	case formObject, formAny:
		return e.object(m)
	}
	return e.wellKnown(m)
}

func (e *encoder) packed(f *field) error {
	before, empty := len(e.out), true
	e.out = protowire.AppendTag(e.out, f.number, protowire.BytesType)
	err := e.delimited(func() error {
		return e.in.each('[', ']', func() (err error) {
			if !e.skipRedacted() {
				_, err = e.scalar(f)
				empty = false
			}
			return err
		})
	})
	if empty {
		e.out = e.out[:before]
	}
	return err
}

func (e *encoder) entry(f *field, key []byte) error {
	keyField, valueField := f.message.fields[0], f.message.fields[1]
	if e.redacted && keyField.kind != protoreflect.StringKind && bytes.Contains(key, redactionMark) {
		return e.in.SkipValue()
	}
	e.out = protowire.AppendTag(e.out, f.number, protowire.BytesType)
	return e.delimited(func() error {
		if err := e.key(keyField, key); err != nil {
			return err
		}
		return e.single(valueField, true)
	})
}

// delimited puts the length of what body writes before it.
func (e *encoder) delimited(body func() error) error {
	e.out = append(e.out, 0)
	start := len(e.out)
	if err := body(); err != nil {
		return err
	}
	size := uint64(len(e.out) - start)
	var room [10]byte
	e.out = slices.Replace(e.out, start-1, start, protowire.AppendVarint(room[:0], size)...)
	return nil
}

var redactionMark = []byte("[REDACTED")

func (f *field) holdsText() bool {
	return f.kind == protoreflect.StringKind ||
		f.message != nil && (f.message.form == formValue || f.message.name == "google.protobuf.StringValue")
}

// skipRedacted reads past the next value if it is a string with a redaction mark.
func (e *encoder) skipRedacted() bool {
	if !e.redacted || e.in.PeekKind() != '"' {
		return false
	}
	_, rest, _ := bytes.Cut(e.in.UnreadBuffer(), []byte(`"`))
	text, _, _ := bytes.Cut(rest, []byte(`"`))
	return bytes.Contains(text, redactionMark) && e.in.SkipValue() == nil
}
