//go:build interop

// Package observability_test checks the sidecar with promtool and with the OpenTelemetry Collector's receiver.
package observability_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
)

const monitoring = "../../../deploy/monitoring/"

func TestMain(m *testing.M) { testbed.Main(m) }

func promtool(t *testing.T, input io.Reader, args ...string) {
	t.Helper()
	cmd := exec.Command("promtool", args...)
	cmd.Stdin = input
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("promtool %v: %v\n%s", args, err, out)
	}
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	promtool(t, nil, "check", "rules", monitoring+"alerts.yaml")
	promtool(t, nil, "test", "rules", monitoring+"alerts_test.yaml")
}

func TestTheDashboardsQueriesAreValid(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	text, err := os.ReadFile(monitoring + "dashboard.json")
	testbed.Must(t, err)
	testbed.Must(t, json.Unmarshal(text, &dashboard))
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: panel_%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	if !strings.Contains(rules, "postern_decisions_total") {
		t.Fatalf("the queries were not found: %s", rules)
	}
	file := filepath.Join(t.TempDir(), "rules.yaml")
	testbed.Must(t, os.WriteFile(file, []byte(rules), 0o600))
	promtool(t, nil, "check", "rules", file)
}

func TestTheMetricsFollowPrometheusConventions(t *testing.T) {
	b := testbed.New(t, `{version: 1, registry: {shop: {subject: "spiffe://example.org/shop", origin: "https://@shop@"}}}`)
	spec := fleet.Service("shop", b.Tools(testbed.Echo("look")...).Upstream())
	spec.Agent, spec.More = fleet.Settings{}, fleet.Settings{"audit": fleet.Settings{"export": "stdout"}}
	response, err := http.Get("http://" + b.Start(spec).Admin + "/metrics")
	testbed.Must(t, err)
	defer response.Body.Close()
	promtool(t, response.Body, "check", "metrics")
}
