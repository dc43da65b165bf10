package telemetry

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
)

// scrapesAtOnce bounds the memory that whoever reaches the port can make the sidecar use.
const scrapesAtOnce = 4

var durationBuckets = []float64{.00025, .001, .0025, .01, .025, .1, .25, 1, 2.5, 10, 30}

// Metrics is what /metrics serves. Every series of a gate exists from the
// start, so no call and no policy can add one.
type Metrics struct {
	registry  *prometheus.Registry
	decisions *prometheus.CounterVec
	durations *prometheus.HistogramVec
}

// NewMetrics returns the metrics of a process that has no gates yet.
func NewMetrics() *Metrics {
	m := &Metrics{
		registry: prometheus.NewRegistry(),
		decisions: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "postern_decisions_total", Help: "Calls, by what the gate told the caller.",
		}, []string{"gate", "decision", "reason"}),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "postern_call_duration_seconds", Help: "How long allowed calls took, the tool's time included.", Buckets: durationBuckets,
		}, []string{"gate", "outcome"}),
	}
	m.registry.MustRegister(m.decisions, m.durations, prometheus.NewProcessCollector(prometheus.ProcessCollectorOpts{})) //nolint:staticcheck // its successor's package links in much more
	return m
}

// Handler serves the metrics. It does not compress them, since a compressor's tables outweigh the text.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{
		DisableCompression: true, MaxRequestsInFlight: scrapesAtOnce, ErrorHandling: promhttp.ContinueOnError,
	})
}

// Gauge adds a series that is read at each scrape. Labels are names and values in turn.
func (m *Metrics) Gauge(name, help string, read func() float64, labels ...string) {
	options := prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: prometheus.Labels{}}
	for i := 0; i < len(labels); i += 2 {
		options.ConstLabels[labels[i]] = labels[i+1]
	}
	m.registry.MustRegister(prometheus.NewGaugeFunc(options, read))
}

// Info adds one series that is always 1, and whose label is read at each scrape.
func (m *Metrics) Info(name, help, label string, read func() string) {
	m.registry.MustRegister(info{prometheus.NewDesc(name, help, []string{label}, nil), read})
}

type info struct {
	desc *prometheus.Desc
	read func() string
}

func (i info) Describe(to chan<- *prometheus.Desc) { to <- i.desc }

func (i info) Collect(to chan<- prometheus.Metric) {
	to <- prometheus.MustNewConstMetric(i.desc, prometheus.GaugeValue, 1, i.read())
}

// meter holds one gate's series, so that counting a call takes no lock and allocates nothing.
type meter struct {
	byReason  map[policy.Reason]prometheus.Counter
	byOutcome map[string]prometheus.Observer
}

func (m *Metrics) meter(gate string) *meter {
	if m == nil {
		return nil
	}
	g := &meter{byOutcome: map[string]prometheus.Observer{}, byReason: map[policy.Reason]prometheus.Counter{
		"":                     m.decisions.WithLabelValues(gate, audit.Allow, ""),
		policy.ApprovalPending: m.decisions.WithLabelValues(gate, audit.Ask, string(policy.ApprovalPending)),
	}}
	for _, reason := range denialReasons {
		g.byReason[reason] = m.decisions.WithLabelValues(gate, audit.Deny, string(reason))
	}
	for _, outcome := range outcomes {
		g.byOutcome[outcome] = m.durations.WithLabelValues(gate, outcome)
	}
	return g
}

func (g *meter) count(e ending, took time.Duration) {
	if g == nil {
		return
	}
	g.byReason[e.reason].Inc()
	if e.outcome != "" {
		g.byOutcome[e.outcome].Observe(took.Seconds())
	}
}
