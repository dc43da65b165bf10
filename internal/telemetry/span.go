package telemetry

import (
	"context"
	"maps"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
	"github.com/postern/postern/pkg/audit"
)

// The headers of W3C Trace Context, which every service passes to its tool servers.
const (
	TraceParent = "traceparent"
	TraceState  = "tracestate"
)

// maxTraceState is the length that W3C asks everyone to pass on. maxText bounds an attribute.
const maxTraceState, maxText = 512, 256

// hop is a place where a call gets a span. Trace context travels in the call's
// headers alone, so it crosses every door and upstream as they do.
type hop struct {
	tracer *Tracer
	name   string
	kind   trace.SpanKind
}

// span is the zero value for a call whose headers were left alone.
type span struct {
	call     *call.Call
	received call.Headers
	own      trace.Span
}

// start gives c trace headers that are well formed, since no policy reads them,
// and that name the new span if there is a tracer.
func (h *hop) start(ctx context.Context, c *call.Call) span {
	if h.tracer == nil && c.Headers[TraceParent] == nil && c.Headers[TraceState] == nil {
		return span{}
	}
	s := span{call: c, received: c.Headers}
	ctx = propagation.TraceContext{}.Extract(ctx, carrier(c.Headers))
	if h.tracer != nil {
		ctx, s.own = h.tracer.tracer.Start(ctx, h.name, trace.WithSpanKind(h.kind))
	}
	c.Headers = make(call.Headers, len(s.received)+1)
	maps.Copy(c.Headers, s.received)
	delete(c.Headers, TraceParent)
	delete(c.Headers, TraceState)
	propagation.TraceContext{}.Inject(ctx, carrier(c.Headers))
	return s
}

func (s span) end(e ending) {
	if s.call != nil {
		s.call.Headers = s.received // a door may use the call again
	}
	if s.own == nil || !s.own.IsRecording() {
		return
	}
	s.own.SetAttributes(describe(s.call, e)...)
	if e.outcome == audit.OutcomeFailed || e.outcome == audit.OutcomeToolError {
		s.own.SetStatus(codes.Error, "") // a tool's own message may repeat its arguments
	}
	s.own.End()
}

func describe(c *call.Call, e ending) []attribute.KeyValue {
	attributes := make([]attribute.KeyValue, 0, 8)
	add := func(key, value string) {
		if value != "" {
			attributes = append(attributes, attribute.String(key, strings.Clone(value[:min(len(value), maxText)])))
		}
	}
	add("postern.call_id", c.ID)
	add("postern.service", c.Service)
	add("gen_ai.tool.name", toolName(c))
	if c.Peer != nil {
		add("postern.caller", c.Peer.Subject())
	}
	if c.Verified == nil { // a tool server decides nothing
		add("postern.decision", e.decision)
	}
	add("postern.reason", string(e.reason))
	add("postern.rule", e.rule)
	add("postern.outcome", e.outcome)
	if e.code != 0 {
		add("error.type", e.code.String())
	}
	return attributes
}

// toolName leaves out the URI of an MCP resource, which is an argument in all but name.
func toolName(c *call.Call) string {
	if strings.HasPrefix(c.Tool, mcpwire.ResourcePrefix) {
		return mcpwire.ResourcePrefix
	}
	return c.Tool
}

// carrier shows a call's headers to a propagator.
type carrier call.Headers

// Get joins repeated headers, which is right for tracestate and makes a traceparent invalid.
func (c carrier) Get(name string) string {
	if value := strings.Join(c[name], ","); len(value) <= maxTraceState {
		return value
	}
	return ""
}

func (c carrier) Set(name, value string) { c[name] = []string{value} }

func (carrier) Keys() []string { return []string{TraceParent, TraceState} }
