// Package telemetry counts and traces calls, by wrapping the gates and the tool
// servers. It sees what the caller is told, and never an argument or a result's content.
package telemetry

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/gate"
	"github.com/postern/postern/pkg/audit"
)

// Observers is who watches calls. Either may be nil; trace context is passed on all the same.
type Observers struct {
	Metrics *Metrics
	Tracer  *Tracer
}

// Inbound is the inbound gate, with its calls watched.
type Inbound struct {
	inbound
	watched
}

// Outbound is the outbound gate, with its calls watched.
type Outbound struct {
	outbound
	watched
}

// These put a gate's own methods one level down, so that those of watched hide them.
type (
	inbound  struct{ *gate.Inbound }
	outbound struct{ *gate.Outbound }
)

// Inbound wraps the inbound gate.
func (o Observers) Inbound(g *gate.Inbound) *Inbound {
	return &Inbound{inbound{g}, watched{g, o.Metrics.meter(audit.Inbound), hop{o.Tracer, "postern.inbound", trace.SpanKindServer}}}
}

// Outbound wraps the outbound gate.
func (o Observers) Outbound(g *gate.Outbound) *Outbound {
	return &Outbound{outbound{g}, watched{g, o.Metrics.meter(audit.Outbound), hop{o.Tracer, "postern.outbound", trace.SpanKindClient}}}
}

// Tools gives each request to a tool server, a fact's too, a span of its own.
func (o Observers) Tools(tools gate.Tools) gate.Tools {
	if o.Tracer == nil {
		return tools
	}
	return tracedTools{tools, hop{o.Tracer, "postern.upstream", trace.SpanKindClient}}
}

// watched has the three methods by which a gate answers a call.
type watched struct {
	gate  call.Gate
	meter *meter
	hop   hop
}

func (w *watched) Call(ctx context.Context, c *call.Call) (*call.Result, error) {
	began, span := time.Now(), w.hop.start(ctx, c)
	result, err := w.gate.Call(ctx, c)
	w.end(began, span, endingOf(result, err))
	return result, err
}

// Find counts as a call only if it fails. Otherwise Call follows.
func (w *watched) Find(ctx context.Context, c *call.Call) (*call.Tool, error) {
	tool, err := w.gate.Find(ctx, c)
	if err != nil {
		w.end(time.Now(), w.hop.start(ctx, c), endingOf(nil, err))
	}
	return tool, err
}

func (w *watched) Refuse(c *call.Call, why error) error {
	err := w.gate.Refuse(c, why)
	w.end(time.Now(), w.hop.start(context.Background(), c), endingOf(nil, err))
	return err
}

func (w *watched) end(began time.Time, s span, e ending) {
	w.meter.count(e, time.Since(began))
	s.end(e)
}

// toolServers is another name for gate.Tools, whose own would hide its method Tools once embedded.
type toolServers = gate.Tools

type tracedTools struct {
	toolServers
	hop hop
}

func (t tracedTools) Call(ctx context.Context, c *call.Call) (*call.Result, error) {
	span := t.hop.start(ctx, c)
	result, err := t.toolServers.Call(ctx, c)
	span.end(endingOf(result, err))
	return result, err
}
