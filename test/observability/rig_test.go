// Package observability_test reads metrics, traces and exported records from real sidecars.
package observability_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	logcollector "go.opentelemetry.io/proto/slim/otlp/collector/logs/v1"
	tracecollector "go.opentelemetry.io/proto/slim/otlp/collector/trace/v1"
	traces "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const shopPolicy = `
version: 1
registry:
  shop: {subject: spiffe://example.org/shop, origin: "https://@shop@", grants: ["*"]}
  ann: {subject: spiffe://example.org/ann, roles: [clerk]}
roles:
  clerk: {can: [shop/look*, shop/refund, shop/erase, shop/echo, shop/grpc.*]}
  boss: {}
rules:
  - {id: open, tools: [shop/*], effect: allow}
  - {id: refunds, tools: [shop/refund], effect: ask, approvers: [boss]}
  - {id: never, tools: [shop/erase], effect: deny}
`

// world is a shop, its tools and Ann.
type world struct {
	*testbed.Bed
	t         *testing.T
	tools     *testbed.Tools
	shop, ann *testbed.Sidecar
}

func prepare(t *testing.T) *world {
	t.Parallel()
	w := &world{Bed: testbed.New(t, shopPolicy), t: t}
	w.tools = w.Tools(testbed.Echo("look", "refund", "erase", "hidden_tool")...)
	return w
}

// start gives the shop these audit settings and further upstreams.
func (w *world) start(audit fleet.Settings, upstreams ...fleet.Settings) *world {
	shop := fleet.Service("shop", append(upstreams, w.tools.Upstream())...)
	shop.More = fleet.Settings{"audit": audit}
	w.shop = w.Start(shop)
	w.ann = w.Start(fleet.Spec{Name: "ann", Agent: fleet.Settings{"mcp": "@ann/http@"}})
	return w
}

func (w *world) look(times int) {
	w.t.Helper()
	for range times {
		_, err := w.ann.Call("shop/look", `{}`)
		testbed.Must(w.t, err)
	}
}

func (w *world) restart(s *testbed.Sidecar) {
	w.t.Helper()
	testbed.Must(w.t, s.Stop())
	testbed.Must(w.t, s.Start())
}

// scrape returns the value of each series, by its name and labels as they are served.
func (w *world) scrape(s *testbed.Sidecar) map[string]float64 {
	w.t.Helper()
	response, err := http.Get("http://" + s.Admin + "/metrics")
	testbed.Must(w.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testbed.Must(w.t, err)
	series := map[string]float64{}
	for line := range strings.Lines(string(text)) {
		if at := strings.LastIndexByte(line, ' '); line[0] != '#' {
			series[line[:at]], err = strconv.ParseFloat(strings.TrimSpace(line[at:]), 64)
			testbed.Must(w.t, err)
		}
	}
	return series
}

func (w *world) awaitMetric(s *testbed.Sidecar, name string, want float64) {
	w.t.Helper()
	testbed.Eventually(w.t, name+" is "+strconv.FormatFloat(want, 'f', -1, 64), func() bool {
		got, served := w.scrape(s)[name]
		return served && got == want
	})
}

// collector receives OTLP/HTTP with the official protobufs.
type collector struct {
	down  atomic.Bool
	mu    sync.Mutex
	spans []*traces.Span
	lines []string
	// traceBytes is every request for traces, as it came.
	traceBytes []byte
}

// collect has the sidecars that start from now on send to a new collector, with these further variables.
func (w *world) collect(env ...string) *collector {
	c := &collector{}
	server := httptest.NewServer(c)
	w.t.Cleanup(server.Close)
	w.Env = slices.Concat(w.Env, env, []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + server.URL, "OTEL_EXPORTER_OTLP_HEADERS=x-key=a%20b", "OTEL_BSP_SCHEDULE_DELAY=20",
	})
	return c
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	var spans tracecollector.ExportTraceServiceRequest
	var logs logcollector.ExportLogsServiceRequest
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.down.Load() || err != nil || r.Header.Get("x-key") != "a b":
		w.WriteHeader(http.StatusServiceUnavailable)
	case r.URL.Path == "/v1/traces" && proto.Unmarshal(body, &spans) == nil:
		c.traceBytes = append(c.traceBytes, body...)
		c.spans = append(c.spans, spans.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans()...)
	case r.URL.Path == "/v1/logs" && proto.Unmarshal(body, &logs) == nil:
		for _, record := range logs.GetResourceLogs()[0].GetScopeLogs()[0].GetLogRecords() {
			c.lines = append(c.lines, record.GetBody().GetStringValue())
		}
	default:
		w.WriteHeader(http.StatusBadRequest)
	}
}

func (c *collector) received() (spans []*traces.Span, lines []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans), slices.Clone(c.lines)
}

func (c *collector) traced(text string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return bytes.Contains(c.traceBytes, []byte(text))
}
