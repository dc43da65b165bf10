package telemetry

import (
	"context"
	"fmt"
	"os"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	collector "go.opentelemetry.io/proto/slim/otlp/collector/trace/v1"
	resource "go.opentelemetry.io/proto/slim/otlp/resource/v1"
	spans "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"go.uber.org/zap"

	"github.com/postern/postern/internal/otlp"
)

// Tracer makes spans and sends them in batches. When the collector is slow or
// down it drops them, and holds up no call.
type Tracer struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

// TracingIsOn reports whether the environment names an endpoint for traces, and does not turn them off.
func TracingIsOn() bool {
	is := func(name, value string) bool { return strings.EqualFold(strings.TrimSpace(os.Getenv(name)), value) }
	return otlp.Traces.HasEndpoint() && !is("OTEL_SDK_DISABLED", "true") && !is("OTEL_TRACES_EXPORTER", "none")
}

// NewTracer returns a tracer as the OTEL_* variables describe it.
func NewTracer(sender *resource.Resource, log *zap.Logger) (*Tracer, error) {
	client, err := otlp.Traces.Client()
	if err != nil {
		return nil, err
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("tracing", zap.Error(err)) }))
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter{client, sender}))
	return &Tracer{provider, provider.Tracer(otlp.Scope().GetName())}, nil
}

// Close sends the spans that are waiting, until ctx ends.
func (t *Tracer) Close(ctx context.Context) error { return t.provider.Shutdown(ctx) }

// exporter shares the client of the audit export. The SDK's own would bring in
// a second one, and grpc-gateway with it.
type exporter struct {
	client *otlp.Client
	sender *resource.Resource
}

func (e exporter) ExportSpans(ctx context.Context, batch []sdk.ReadOnlySpan) error {
	scope := &spans.ScopeSpans{Scope: otlp.Scope()}
	for _, s := range batch {
		scope.Spans = append(scope.Spans, encode(s))
	}
	request := &collector.ExportTraceServiceRequest{ResourceSpans: []*spans.ResourceSpans{{Resource: e.sender, ScopeSpans: []*spans.ScopeSpans{scope}}}}
	if err := e.client.Send(ctx, request, &collector.ExportTraceServiceResponse{}); err != nil {
		return fmt.Errorf("%d spans are lost: %w", len(batch), err)
	}
	return nil
}

func (exporter) Shutdown(context.Context) error { return nil }

// encode leaves out tracestate, which is the caller's text.
func encode(s sdk.ReadOnlySpan) *spans.Span {
	traceID, spanID := s.SpanContext().TraceID(), s.SpanContext().SpanID()
	encoded := &spans.Span{
		TraceId: traceID[:], SpanId: spanID[:], Name: s.Name(), Kind: spans.Span_SpanKind(s.SpanKind()),
		StartTimeUnixNano: uint64(s.StartTime().UnixNano()), EndTimeUnixNano: uint64(s.EndTime().UnixNano()),
	}
	if parent := s.Parent().SpanID(); parent.IsValid() {
		encoded.ParentSpanId = parent[:]
	}
	if s.Status().Code == codes.Error {
		encoded.Status = &spans.Status{Code: spans.Status_STATUS_CODE_ERROR}
	}
	for _, a := range s.Attributes() {
		encoded.Attributes = append(encoded.Attributes, otlp.Attributes(string(a.Key), a.Value.AsString())...)
	}
	return encoded
}
