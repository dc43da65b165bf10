package otlp

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	common "go.opentelemetry.io/proto/slim/otlp/common/v1"
	resource "go.opentelemetry.io/proto/slim/otlp/resource/v1"
)

// Scope names what made a span or a log record.
func Scope() *common.InstrumentationScope { return &common.InstrumentationScope{Name: "postern"} }

// Value is text as OTLP holds it. One invalid byte would fail a whole request, so those are replaced.
func Value(text string) *common.AnyValue {
	return &common.AnyValue{Value: &common.AnyValue_StringValue{StringValue: strings.ToValidUTF8(text, "\uFFFD")}}
}

// Attributes takes keys and values in turn, and leaves out those whose value is empty.
func Attributes(pairs ...string) (attributes []*common.KeyValue) {
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			attributes = append(attributes, &common.KeyValue{Key: pair[0], Value: Value(pair[1])})
		}
	}
	return attributes
}

// Resource describes the sender: defaults, under OTEL_RESOURCE_ATTRIBUTES, under OTEL_SERVICE_NAME.
func Resource(defaults map[string]string) (*resource.Resource, error) {
	all, err := lookUp("OTEL_RESOURCE_ATTRIBUTES").pairs(defaults)
	if err != nil {
		return nil, err
	}
	if name := lookUp("OTEL_SERVICE_NAME").value; name != "" {
		all["service.name"] = name
	}
	r := &resource.Resource{}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		r.Attributes = append(r.Attributes, Attributes(key, all[key])...)
	}
	return r, nil
}

// pairs lays the variable's NAME=VALUE list over defaults. Its error quotes nothing, since headers hold secrets.
func (v variable) pairs(defaults map[string]string) (map[string]string, error) {
	all := map[string]string{}
	maps.Copy(all, defaults)
	for pair := range strings.FieldsFuncSeq(v.value, func(r rune) bool { return r == ',' }) {
		name, escaped, found := strings.Cut(pair, "=")
		value, err := url.PathUnescape(escaped)
		if !found || err != nil {
			return nil, fmt.Errorf("$%s is malformed; write NAME=VALUE pairs between commas, with each value percent-encoded", v.name)
		}
		all[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return all, nil
}
