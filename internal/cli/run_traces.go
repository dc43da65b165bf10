package cli

import (
	"cmp"
	"context"
	"os"
	"slices"
	"time"

	resource "go.opentelemetry.io/proto/slim/otlp/resource/v1"
	"go.uber.org/zap"

	"github.com/postern/postern/internal/otlp"
	"github.com/postern/postern/internal/telemetry"
)

// flushTime is how long traces, and then the audit export, may each delay an exit. Both fit after drainTime.
const flushTime = 2 * time.Second

// openObservers turns on the metrics and traces that someone will read.
func (s *sidecar) openObservers(context.Context) error {
	if s.config.Admin != "" {
		s.observers.Metrics = telemetry.NewMetrics()
	}
	if !telemetry.TracingIsOn() {
		return nil
	}
	sender, err := s.otlpSender()
	if err != nil {
		return err
	}
	if s.observers.Tracer, err = telemetry.NewTracer(sender, s.log); err != nil {
		return err
	}
	s.onClose(s.flushTraces)
	return nil
}

func (s *sidecar) flushTraces() {
	ctx, cancel := context.WithTimeout(context.Background(), flushTime)
	defer cancel()
	if err := s.observers.Tracer.Close(ctx); err != nil {
		s.log.Warn("the last spans were not sent", zap.Error(err))
	}
}

func (s *sidecar) otlpSender() (*resource.Resource, error) {
	host, _ := os.Hostname() // left out if unknown
	return otlp.Resource(map[string]string{
		"service.name": cmp.Or(s.name(), "unregistered") + "-sidecar", "service.version": version(),
		"host.name": host, "postern.subject": s.identity.Self().Subject(),
	})
}

// withTraceContext adds the headers that pass whatever serve.forward_headers says.
func withTraceContext(forwarded []string) []string {
	return slices.Concat(forwarded, []string{telemetry.TraceParent, telemetry.TraceState})
}
