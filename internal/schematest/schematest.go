// Package schematest holds the JSON Schemas in schemas/ to the Go types that decode the same files.
package schematest

import (
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/postern/postern/internal/yamlfile"
)

// Check fails the test unless the schema in a file has, at every depth, just the keys and required
// keys of the type T, with a description and a fitting type for each, and accepts the YAML samples.
func Check[T any](t *testing.T, file string, samples ...string) {
	t.Helper()
	var root schema
	text, err := os.ReadFile(file)
	must(t, err)
	must(t, json.Unmarshal(text, &root))
	for _, difference := range compare("", reflect.TypeFor[T](), &root) {
		t.Errorf("%s: %s", file, difference)
	}
	compiled, err := jsonschema.NewCompiler().Compile(file)
	must(t, err)
	if len(samples) == 0 {
		t.Error("there is no sample")
	}
	for _, sample := range samples {
		if err := compiled.Validate(load(t, sample)); err != nil {
			t.Errorf("%s: %v", sample, err)
		}
	}
}

func load(t *testing.T, file string) any {
	var asJSON yamlfile.JSON
	text, err := os.ReadFile(file)
	must(t, err)
	must(t, yamlfile.Decode(file, text, &asJSON))
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(string(asJSON)))
	must(t, err)
	return value
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type schema struct {
	Description          string
	Type, Const          any
	Required             []string
	Properties           map[string]*schema
	Items                *schema
	AnyOf                []*schema
	AdditionalProperties json.RawMessage
}

// as returns the schema, or the one of its alternatives, that allows a JSON type.
func (s *schema) as(jsonType string) *schema {
	if s == nil || s.Const != nil || slices.Contains(strings.Fields(strings.Trim(fmt.Sprint(s.Type), "[]")), jsonType) {
		return s
	}
	for _, alternative := range s.AnyOf {
		if match := alternative.as(jsonType); match != nil {
			return match
		}
	}
	return nil
}

func compare(path string, t reflect.Type, s *schema) []string {
	switch {
	case t == reflect.TypeFor[yamlfile.JSON]():
		return nil
	case t.Kind() == reflect.Pointer:
		return compare(path, t.Elem(), s)
	case isGeneric(t, "Located"):
		return compare(path, t.Field(0).Type, s)
	}
	want := jsonType(t)
	if s = s.as(want); s == nil {
		return []string{path + " must allow the type " + want}
	}
	switch {
	case want == "array":
		return compare(path+"[]", t.Elem(), s.Items)
	case want != "object":
		return nil
	case t.Kind() == reflect.Struct:
		return compareKeys(path, t, s)
	}
	var values *schema
	_ = json.Unmarshal(s.AdditionalProperties, &values) // If it is no schema, compare says so.
	if isGeneric(t, "Map") {
		field, _ := t.Elem().FieldByName("Value")
		return compare(path+".*", field.Type, values)
	}
	return compare(path+".*", t.Elem(), values)
}

func isGeneric(t reflect.Type, name string) bool {
	return t.PkgPath() == reflect.TypeFor[yamlfile.Pos]().PkgPath() && strings.HasPrefix(t.Name(), name+"[")
}

func jsonType(t reflect.Type) string {
	switch {
	case reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return "string"
	case isGeneric(t, "Map"):
		return "object"
	}
	return map[reflect.Kind]string{
		reflect.String: "string", reflect.Bool: "boolean", reflect.Int: "integer", reflect.Int32: "integer", reflect.Int64: "integer",
		reflect.Float64: "number", reflect.Slice: "array", reflect.Map: "object", reflect.Struct: "object",
	}[t.Kind()]
}

func compareKeys(path string, t reflect.Type, s *schema) (differences []string) {
	extra := maps.Clone(s.Properties)
	for _, key := range yamlfile.Keys(t) {
		at, property := path+"."+key.Name, s.Properties[key.Name]
		delete(extra, key.Name)
		switch {
		case property == nil || property.Description == "":
			differences = append(differences, at+" must be there, with a description")
		case key.Required != slices.Contains(s.Required, key.Name):
			differences = append(differences, fmt.Sprintf("%s must have required = %t", at, key.Required))
		default:
			differences = append(differences, compare(at, key.Type, property)...)
		}
	}
	for name := range extra {
		differences = append(differences, path+"."+name+" is not a key that the decoder takes")
	}
	if string(s.AdditionalProperties) != "false" {
		differences = append(differences, path+" must have additionalProperties: false")
	}
	return differences
}
