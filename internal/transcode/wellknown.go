package transcode

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// An Any names its type under typeKey, and only with typePrefix: servers ignore
// the prefix, so any other would be a second spelling.
const (
	typeKey    = "@type"
	typePrefix = "type.googleapis.com/"
)

func wellKnownFiles() []protoreflect.FileDescriptor {
	return []protoreflect.FileDescriptor{
		anypb.File_google_protobuf_any_proto, durationpb.File_google_protobuf_duration_proto,
		emptypb.File_google_protobuf_empty_proto, fieldmaskpb.File_google_protobuf_field_mask_proto,
		structpb.File_google_protobuf_struct_proto, timestamppb.File_google_protobuf_timestamp_proto,
		wrapperspb.File_google_protobuf_wrappers_proto,
	}
}

// standard returns our own copy of a well-known type, so that the code below
// can rely on its fields whatever a server's descriptors say.
func standard(md protoreflect.MessageDescriptor) protoreflect.MessageDescriptor {
	if formOf(md) != formObject {
		for _, file := range wellKnownFiles() {
			if own := file.Messages().ByName(md.Name()); own != nil {
				return own
			}
		}
	}
	return md
}

func (d *decoder) wellKnown(m *message, parts []record) error {
	defer d.pop(len(d.records))
	records, err := d.scan(m, parts)
	switch {
	case err != nil:
		return err
	case m.form == formUnwrapped:
		return d.field(m.fields[0], records)
	case m.form == formValue:
		return d.value(m, records)
	}
	first, second := take(m.fields[0], records)
	seconds, nanos := int64(bitsOf(m.fields[0], d.last(first))), int32(bitsOf(m.fields[1], d.last(second)))
	if d.out, err = (protojson.MarshalOptions{}).MarshalAppend(d.out, m.time(seconds, nanos)); err != nil {
		return fmt.Errorf("the %s is out of range", m.name.Name())
	}
	return nil
}

func (m *message) time(seconds int64, nanos int32) proto.Message {
	if m.form == formDuration {
		return &durationpb.Duration{Seconds: seconds, Nanos: nanos}
	}
	return &timestamppb.Timestamp{Seconds: seconds, Nanos: nanos}
}

func (d *decoder) value(m *message, records []record) error {
	if len(records) == 0 {
		return errors.New("a google.protobuf.Value has no kind set")
	}
	f, start := m.fields[records[0].field], len(d.out)
	err := d.single(f, records)
	if f.kind == protoreflect.DoubleKind && d.out[start] == '"' {
		return errors.New("a google.protobuf.Value cannot hold NaN or an infinity")
	}
	return err
}

func (d *decoder) any(m *message, parts []record) error {
	defer d.pop(len(d.records))
	records, err := d.scan(m, parts)
	if err != nil {
		return err
	}
	url, payload := take(m.fields[0], records)
	if d.out = append(d.out, '{'); len(d.last(url)) > 0 || len(d.last(payload)) > 0 {
		if err := d.payload(d.last(url), payload[max(0, len(payload)-1):]); err != nil {
			return err
		}
	}
	return d.close('}')
}

func (d *decoder) payload(url []byte, payload []record) error {
	inner, err := resolve(d.types, url, d.anyDepth)
	if err != nil {
		return err
	}
	d.anyDepth++
	defer func() { d.anyDepth-- }()
	d.out = append(append(append(d.out, `"`+typeKey+`":"`...), url...), `",`...)
	if inner.form == formObject {
		return d.members(inner, payload)
	}
	d.out = append(d.out, `"value":`...)
	return d.nested(inner, payload)
}

func resolve(types map[string]*message, url []byte, anyDepth int) (*message, error) {
	name, ok := bytes.CutPrefix(url, []byte(typePrefix))
	switch m := types[string(name)]; {
	case anyDepth >= maxAnyDepth:
		return nil, errAnyDeep
	case !ok:
		return nil, fmt.Errorf("the type of an Any must start with %s", typePrefix)
	case m == nil:
		return nil, fmt.Errorf("an Any holds %.128q, which the service's descriptors do not define", name)
	default:
		return m, nil
	}
}

// valueFields gives the field of google.protobuf.Value for each kind of JSON.
var valueFields = map[jsontext.Kind]int{'n': 0, '0': 1, '"': 2, 't': 3, 'f': 3, '{': 4, '[': 5}

func (e *encoder) wellKnown(m *message) error {
	switch m.form {
	case formUnwrapped:
		return e.field(m.fields[0])
	case formValue:
		return e.single(m.fields[valueFields[e.in.PeekKind()]], true)
	}
	text, err := e.in.ReadValue()
	if err != nil {
		return errSyntax
	}
	t := m.time(0, 0)
	if protojson.Unmarshal(text, t) != nil {
		return fmt.Errorf("must be a %s such as %s", m.name.Name(), protojson.Format(m.time(90, 0)))
	}
	e.out, err = proto.MarshalOptions{}.MarshalAppend(e.out, t)
	return err
}

// any reads its object twice, since the type may come last.
func (e *encoder) any() error {
	text, err := e.in.ReadValue()
	if err != nil {
		return errSyntax
	}
	url, empty, err := findType(text)
	if err != nil || empty {
		return err
	}
	inner, err := resolve(e.types, url, e.anyDepth)
	if err != nil {
		return err
	}
	e.out = protowire.AppendBytes(protowire.AppendTag(e.out, 1, protowire.BytesType), url)
	e.out = protowire.AppendTag(e.out, 2, protowire.BytesType)
	outer := e.in
	e.in, e.anyDepth = newReader(text), e.anyDepth+1
	defer func() { e.in.release(); e.in, e.anyDepth = outer, e.anyDepth-1 }()
	return e.delimited(func() error { return e.payload(inner) })
}

func (e *encoder) payload(m *message) error {
	if m.form == formObject {
		return e.fields(m, true)
	}
	return e.in.members(func(name []byte) error {
		switch string(name) {
		case typeKey:
			return e.in.SkipValue()
		case "value":
			return e.nested(m)
		}
		return m.noField(string(name))
	})
}

func findType(object []byte) (url []byte, empty bool, err error) {
	r := newReader(object)
	defer r.release()
	empty = true
	err = r.members(func(name []byte) error {
		isType := string(name) == typeKey
		value, err := r.ReadValue()
		if empty = false; isType && value.Kind() == '"' {
			url = bytes.Clone(unquote(value))
		}
		return err
	})
	return url, empty, err
}
