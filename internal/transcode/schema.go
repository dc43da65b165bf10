package transcode

import (
	"strings"

	"github.com/go-json-experiment/json"
	"google.golang.org/protobuf/reflect/protoreflect"
)

type object = map[string]any

// Schema returns a JSON Schema (2020-12) for the JSON of md as a request or a
// response, with the comments of its source as descriptions. It is for models
// to read: ranges and oneofs are checked by the Codec. Enums list only their
// names, so a request with an unnamed value does not fit.
func (a *API) Schema(md protoreflect.MessageDescriptor) ([]byte, error) {
	p := planner{plans: map[string]*message{}, extensions: a.contents.extensions}
	s := schemaWriter{defs: object{}}
	schema := s.object(p.message(md))
	if len(s.defs) > 0 {
		schema["$defs"] = s.defs
	}
	return json.Marshal(schema, json.Deterministic(true))
}

// Comment returns the comment before d in its source, if the descriptors kept it.
func Comment(d protoreflect.Descriptor) string {
	comment := d.ParentFile().SourceLocations().ByDescriptor(d).LeadingComments
	return strings.ToValidUTF8(strings.Join(strings.Fields(comment), " "), "")
}

type schemaWriter struct {
	defs object
}

func (s *schemaWriter) object(m *message) object {
	if m.form == formAny {
		return object{"type": "object", "properties": object{typeKey: object{"type": "string"}}}
	}
	properties := object{}
	schema := object{"type": "object", "properties": properties, "additionalProperties": false}
	var required []string
	for _, f := range m.fields {
		properties[f.name] = described(s.field(f), f)
		if f.desc.Cardinality() == protoreflect.Required {
			required = append(required, f.name)
		}
	}
	if required != nil {
		schema["required"] = required
	}
	return schema
}

func described(schema object, f *field) object {
	text := Comment(f.desc)
	if f.oneof >= 0 {
		text += " Set at most one field of the group " + string(f.desc.ContainingOneof().Name()) + "."
	}
	if text != "" {
		schema["description"] = strings.TrimSpace(text)
	}
	return schema
}

func (s *schemaWriter) field(f *field) object {
	switch {
	case f.isMap:
		return object{"type": "object", "additionalProperties": s.single(f.message.fields[1])}
	case f.list:
		return object{"type": "array", "items": s.single(f)}
	}
	return s.single(f)
}

func (s *schemaWriter) single(f *field) object {
	switch f.kind {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return s.nested(f.message)
	case protoreflect.EnumKind:
		return enumSchema(f)
	case protoreflect.BoolKind:
		return object{"type": "boolean"}
	case protoreflect.StringKind:
		return object{"type": "string"}
	case protoreflect.BytesKind:
		return object{"type": "string", "contentEncoding": "base64"}
	case protoreflect.FloatKind, protoreflect.DoubleKind:
		return object{"anyOf": []object{{"type": "number"}, {"type": "string", "enum": []string{"NaN", "Infinity", "-Infinity"}}}}
	}
	return object{"type": "integer"}
}

func (s *schemaWriter) nested(m *message) object {
	switch m.form {
	case formUnwrapped:
		return s.field(m.fields[0])
	case formValue:
		return object{}
	case formTimestamp:
		return object{"type": "string", "format": "date-time"}
	case formDuration:
		return object{"type": "string", "pattern": `^-?[0-9]+(\.[0-9]+)?s$`}
	}
	name := string(m.name)
	if _, started := s.defs[name]; !started {
		s.defs[name] = nil
		s.defs[name] = s.object(m)
	}
	return object{"$ref": "#/$defs/" + name}
}

func enumSchema(f *field) object {
	if f.isNull() {
		return object{"type": "null"}
	}
	var names []protoreflect.Name
	for _, value := range all(f.enum.Values()) {
		names = append(names, value.Name())
	}
	return object{"type": "string", "enum": names}
}
