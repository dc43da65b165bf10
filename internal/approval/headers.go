package approval

import (
	"fmt"
	"maps"
	"slices"

	"github.com/postern/postern/internal/call"
)

// Headers are the forwarded headers of a call, sorted by name. One such as a
// tenant's can change what a call does, so they are approved with its arguments.
type Headers []header

type header struct {
	Name string `json:"name"`
	// Value need not be text.
	Value []byte `json:"value"`
}

// traceContext differs from one attempt to the next, and decides nothing.
var traceContext = []string{"traceparent", "tracestate"}

// HeadersOf returns those of h that are allowed, apart from trace context.
func HeadersOf(h call.Headers, allowed []string) (kept Headers) {
	if h = h.Only(allowed); h == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(h)) {
		for _, value := range h[name] {
			if !slices.Contains(traceContext, name) {
				kept = append(kept, header{name, []byte(value)})
			}
		}
	}
	return kept
}

// WithTraceOf returns the headers, with the trace context of a later attempt.
func (hs Headers) WithTraceOf(later call.Headers) call.Headers {
	joined := call.Headers{}
	maps.Copy(joined, later.Only(traceContext))
	for _, h := range hs {
		joined[h.Name] = append(joined[h.Name], string(h.Value))
	}
	return joined
}

func (hs Headers) lines() (lines []string) {
	for _, h := range hs {
		lines = append(lines, fmt.Sprintf("%s: %q", h.Name, h.Value))
	}
	return lines
}
