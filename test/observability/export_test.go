package observability_test

import (
	"bufio"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/audit"
)

const noTraces = "OTEL_TRACES_EXPORTER=none"

func (w *world) stored() (lines []string) {
	for entry, err := range audit.Read(w.shop.AuditDir(), audit.Filter{}) {
		testbed.Must(w.t, err)
		lines = append(lines, string(entry.Line))
	}
	return lines
}

// firsts leaves out the records that were delivered again.
func firsts(lines []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(lines, func(line string) bool { defer func() { seen[line] = true }(); return seen[line] })
}

// awaitExport waits until these lines, and no others, are the first to have arrived.
func (c *collector) awaitExport(t *testing.T, want []string) {
	t.Helper()
	testbed.Eventually(t, "every record has arrived, in order", func() bool {
		_, lines := c.received()
		lines = firsts(lines)
		return len(lines) >= len(want) && slices.Equal(lines[:len(want)], want)
	})
}

func TestExportResumesAfterAnOutageAndACrash(t *testing.T) {
	w := prepare(t)
	c := w.collect(noTraces)
	w.start(fleet.Settings{"export": "otlp"}).look(5)
	c.awaitExport(t, w.stored())
	w.awaitMetric(w.shop, "postern_audit_export_lag_records", 0)

	c.down.Store(true)
	w.look(50)
	w.awaitMetric(w.shop, `postern_healthy{part="export"}`, 0)
	if m := w.scrape(w.shop); m["postern_audit_export_lag_records"] < 100 || m["postern_audit_export_lag_seconds"] <= 0 || m["postern_ready"] != 1 {
		t.Errorf("the metrics in an outage are %v", m)
	}
	w.shop.Kill()
	testbed.Must(t, w.shop.Start())
	w.awaitMetric(w.shop, `postern_healthy{part="export"}`, 0)
	c.down.Store(false)
	c.awaitExport(t, w.stored())
	w.awaitMetric(w.shop, `postern_healthy{part="export"}`, 1)

	w.look(1)
	testbed.Must(t, w.shop.Stop())
	spans, lines := c.received()
	if slices.Contains(lines[1:], lines[0]) || len(spans) > 0 {
		t.Errorf("the export began again from the start, or %d spans were sent", len(spans))
	}
	c.awaitExport(t, w.stored()) // the last checkpoint too
}

func TestADamagedPositionRepeatsRecordsAndLosesNone(t *testing.T) {
	w := prepare(t)
	c := w.collect(noTraces)
	w.start(fleet.Settings{"export": "otlp"}).look(5)
	testbed.Must(t, w.shop.Stop())
	testbed.Must(t, os.WriteFile(filepath.Join(w.shop.Dir, "data", "export-otlp.json"), []byte(`{"vers`), 0o600))
	testbed.Must(t, w.shop.Start())
	c.awaitExport(t, w.stored())
	if _, lines := c.received(); !slices.Contains(lines[1:], lines[0]) {
		t.Error("the first record was not sent again")
	}
}

// age restarts the shop until holds is true. A log looks for old files a second after it opens, and then only each minute.
func (w *world) age(what string, holds func() bool) {
	w.t.Helper()
	testbed.Eventually(w.t, what, func() bool {
		w.restart(w.shop)
		time.Sleep(1500 * time.Millisecond)
		return holds()
	})
}

func (w *world) awaitPruning() {
	w.t.Helper()
	first := w.stored()[0]
	w.age("the oldest file is deleted", func() bool { return w.stored()[0] != first })
	testbed.Must(w.t, w.shop.Stop())
	out := w.CLI("audit", "verify", w.shop.AuditDir(), w.ann.AuditDir(), "--bundle", "certs/bundle.pem")
	if out.Code != 0 || !strings.Contains(out.Stdout, "deleted by retention") {
		w.t.Errorf("verify gave %+v", out)
	}
}

func TestWhatRetainLeavesVerifies(t *testing.T) {
	w := prepare(t).start(fleet.Settings{"retain": "1s"})
	w.look(3)
	w.awaitPruning()
}

func TestRetainWaitsForTheExport(t *testing.T) {
	w := prepare(t)
	c := w.collect(noTraces)
	c.down.Store(true)
	w.start(fleet.Settings{"retain": "1s", "export": "otlp"}).look(3)
	early := w.stored()
	// Nothing else starts a file in an idle log, so each new one shows that retention has looked.
	w.age("retention has passed over old files", func() bool { return len(w.shop.Records(audit.KindSegment)) >= 3 })
	if !slices.Equal(w.stored()[:len(early)], early) {
		t.Fatal("records were deleted before they were exported")
	}
	c.down.Store(false)
	w.awaitPruning()
	c.awaitExport(t, early)
}

func TestAStalledOrClosedStdoutStopsNoCall(t *testing.T) {
	w := prepare(t).start(fleet.Settings{"export": "stdout"})
	testbed.Must(t, w.shop.Stop())
	reader, writer, err := os.Pipe()
	testbed.Must(t, err)
	run := w.Command("run", "-c", w.shop.ConfigFile())
	run.Stdout = writer
	testbed.Must(t, run.Start())
	t.Cleanup(func() { _ = run.Process.Kill() })
	testbed.Must(t, writer.Close())
	testbed.Eventually(t, "the shop is ready", w.shop.Ready)

	w.look(200) // more than a pipe holds
	lines := bufio.NewScanner(reader)
	if lines.Scan(); !slices.Contains(w.stored(), lines.Text()) {
		t.Errorf("%q is not a stored record", lines.Text())
	}
	testbed.Must(t, reader.Close())
	w.awaitMetric(w.shop, `postern_healthy{part="export"}`, 0)
	w.look(1)
	testbed.Must(t, run.Process.Signal(syscall.SIGTERM))
	testbed.Must(t, run.Wait())
}

func TestAWrongVariableIsNamedAtStart(t *testing.T) {
	w := prepare(t)
	spec := fleet.Agent("ann")
	spec.More = fleet.Settings{"audit": fleet.Settings{"export": "otlp"}}
	file, base := w.Add(spec).ConfigFile(), w.Env
	for _, setting := range []string{"ENDPOINT=", "ENDPOINT=127.0.0.1:4318", "PROTOCOL=grpc", "LOGS_HEADERS=" + secret, "TIMEOUT=5s", "CERTIFICATE=policy.yaml"} {
		w.Env = base
		w.collect()
		w.Env = append(w.Env, "OTEL_EXPORTER_OTLP_"+setting)
		name, _, _ := strings.Cut(setting, "=")
		if out := w.CLI("run", "-c", file); out.Code != 1 || !strings.Contains(out.Stderr, "$OTEL_EXPORTER_OTLP_"+name) || strings.Contains(out.Stderr, secret) {
			t.Errorf("%s gave %+v", setting, out)
		}
	}
}
