package transcode

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// form is how a message type is written in JSON.
type form uint8

const (
	formObject    form = iota
	formUnwrapped      // as its only field: Struct, ListValue and the wrappers
	formValue          // as whichever field is set
	formAny
	formTimestamp
	formDuration
)

func formOf(md protoreflect.MessageDescriptor) form {
	if md.FullName().Parent() != "google.protobuf" {
		return formObject
	}
	switch md.Name() {
	case "Struct", "ListValue", "BoolValue", "StringValue", "BytesValue", "DoubleValue", "FloatValue",
		"Int32Value", "Int64Value", "UInt32Value", "UInt64Value":
		return formUnwrapped
	case "Value":
		return formValue
	case "Any":
		return formAny
	case "Timestamp":
		return formTimestamp
	case "Duration":
		return formDuration
	}
	return formObject
}

// message is what the hot path needs of a descriptor, worked out once.
type message struct {
	name   protoreflect.FullName
	form   form
	fields []*field // by number
	byName map[string]*field
	oneofs int
}

type field struct {
	desc   protoreflect.FieldDescriptor
	name   string
	label  string // `"name":`
	index  int32  // in its message's fields
	number protowire.Number
	kind   protoreflect.Kind
	wire   protowire.Type // of one value
	oneof  int            // -1 outside a oneof

	list, packed, isMap, presence bool

	message *message // a map's is its entry
	enum    protoreflect.EnumDescriptor
}

func (m *message) byNumber(n protowire.Number) *field {
	if i := int(n) - 1; i < len(m.fields) && m.fields[i].number == n {
		return m.fields[i]
	}
	i, found := slices.BinarySearchFunc(m.fields, n, func(f *field, n protowire.Number) int { return cmp.Compare(f.number, n) })
	if !found {
		return nil
	}
	return m.fields[i]
}

func (f *field) packable() bool {
	return f.list && f.wire != protowire.BytesType && f.wire != protowire.StartGroupType
}

func (f *field) isNull() bool {
	return f.enum != nil && f.enum.FullName() == "google.protobuf.NullValue"
}

// planner makes plans, each once, so that recursive types end.
type planner struct {
	plans      map[string]*message
	extensions map[protoreflect.FullName][]protoreflect.FieldDescriptor
}

func (p *planner) message(md protoreflect.MessageDescriptor) *message {
	if m := p.plans[string(md.FullName())]; m != nil {
		return m
	}
	md = standard(md)
	m := &message{name: md.FullName(), form: formOf(md), byName: map[string]*field{}, oneofs: md.Oneofs().Len()}
	p.plans[string(m.name)] = m
	fields := append(all(md.Fields()), p.extensions[m.name]...)
	slices.SortFunc(fields, func(a, b protoreflect.FieldDescriptor) int { return cmp.Compare(a.Number(), b.Number()) })
	for i, fd := range fields {
		f := p.field(fd)
		f.index = int32(i)
		m.fields, m.byName[f.name] = append(m.fields, f), f
	}
	return m
}

func (p *planner) field(fd protoreflect.FieldDescriptor) *field {
	f := &field{
		desc: fd, name: string(fd.Name()), number: fd.Number(), kind: fd.Kind(), wire: wireType(fd.Kind()), oneof: -1,
		list: fd.IsList(), packed: fd.IsPacked(), isMap: fd.IsMap(), presence: fd.HasPresence(), enum: fd.Enum(),
	}
	if fd.IsExtension() {
		f.name = "[" + string(fd.FullName()) + "]"
	}
	f.label = `"` + f.name + `":`
	if o := fd.ContainingOneof(); o != nil && !o.IsSynthetic() {
		f.oneof = o.Index()
	}
	if md := fd.Message(); md != nil {
		f.message = p.message(md)
	}
	return f
}

func wireType(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.GroupKind:
		return protowire.StartGroupType
	case protoreflect.FloatKind, protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind:
		return protowire.Fixed32Type
	case protoreflect.DoubleKind, protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		return protowire.Fixed64Type
	}
	return protowire.VarintType
}

// integer gives the width and signedness of an integer kind.
func integer(kind protoreflect.Kind) (bits int, signed bool) {
	switch kind {
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind:
		return 64, true
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return 64, false
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return 32, false
	}
	return 32, true
}

// all copies one of protoreflect's lists.
func all[T any](list interface {
	Len() int
	Get(int) T
}) []T {
	items := make([]T, list.Len())
	for i := range items {
		items[i] = list.Get(i)
	}
	return items
}
