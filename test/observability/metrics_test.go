package observability_test

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/metadata"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
)

func decisions(gate, decision string, reason policy.Reason) string {
	return fmt.Sprintf(`postern_decisions_total{decision=%q,gate=%q,reason=%q}`, decision, gate, reason)
}

func TestEachCallIsCountedOnceAtEachGate(t *testing.T) {
	w := prepare(t).start(nil)
	w.look(3)
	for tool, reason := range map[string]policy.Reason{"erase": policy.RuleDenied, "refund": policy.ApprovalPending, "hidden_tool": policy.ToolNotFound} {
		_, err := w.ann.Call("shop/"+tool, `{}`)
		testbed.Denied(t, err, reason)
	}
	_, err := w.ann.CallWith(metadata.AppendToOutgoingContext(t.Context(), "postern-wait", "soon"), "shop/look", `{}`, call.Options{})
	testbed.Denied(t, err, policy.InvalidArguments)
	w.tools.Saw(3)
	w.tools.Stop()
	if _, err := w.ann.Call("shop/look", `{}`); err == nil {
		t.Fatal("a tool that is down answered")
	}

	for gate, s := range map[string]*testbed.Sidecar{audit.Inbound: w.shop, audit.Outbound: w.ann} {
		w.awaitMetric(s, decisions(gate, "allow", ""), 4)
		w.awaitMetric(s, decisions(gate, "deny", policy.RuleDenied), 1)
		w.awaitMetric(s, decisions(gate, "ask", policy.ApprovalPending), 1)
		w.awaitMetric(s, `postern_call_duration_seconds_count{gate="`+gate+`",outcome="ok"}`, 3)
		w.awaitMetric(s, `postern_call_duration_seconds_count{gate="`+gate+`",outcome="failed"}`, 1)
	}
	w.awaitMetric(w.ann, decisions(audit.Outbound, "deny", policy.ToolNotFound), 1)
	w.awaitMetric(w.ann, decisions(audit.Outbound, "deny", policy.InvalidArguments), 1)
	w.awaitMetric(w.shop, decisions(audit.Inbound, "deny", policy.ToolNotFound), 0)
	w.awaitMetric(w.shop, "postern_approvals_pending", 1)
	if wait := w.scrape(w.shop)["postern_approvals_longest_wait_seconds"]; wait <= 0 || wait > 600 {
		t.Errorf("the approval has waited %v seconds", wait)
	}
}

func TestCallersAddNoSeriesAndNoNameIsServed(t *testing.T) {
	w := prepare(t).start(nil)
	names := func() []string { return slices.Sorted(maps.Keys(w.scrape(w.shop))) }
	before := names()
	for i := range 20 {
		_, err := w.Direct(fmt.Sprint("stranger", i), w.shop).Call("shop/look", `{}`)
		testbed.Denied(t, err, policy.CallerNotRegistered)
	}
	ann := w.Direct("ann", w.shop)
	for i := range 200 {
		_, err := ann.Call(fmt.Sprint("shop/hidden_", i), `{}`)
		testbed.Denied(t, err, policy.ToolNotFound)
	}
	w.awaitMetric(w.shop, decisions(audit.Inbound, "deny", policy.ToolNotFound), 200)
	if after := names(); !slices.Equal(before, after) || regexp.MustCompile(`hidden|stranger|shop|spiffe`).MatchString(strings.Join(after, " ")) {
		t.Errorf("%d series became these: %v", len(before), after)
	}
}

func TestPolicyAndCertificateAreReported(t *testing.T) {
	w := prepare(t).start(nil)
	inForce := func() string {
		loaded := w.shop.Records(audit.KindPolicyLoaded)
		return `postern_policy_info{hash="` + loaded[len(loaded)-1].PolicyHash + `"}`
	}
	first := inForce()
	testbed.Must(t, w.WritePolicy("version: one"))
	w.awaitMetric(w.shop, "postern_policy_refused", 1)
	w.awaitMetric(w.shop, first, 1)
	w.SetPolicy(shopPolicy+"default_approvers: [boss]\n", w.shop)
	w.awaitMetric(w.shop, "postern_policy_refused", 0)
	w.awaitMetric(w.shop, inForce(), 1)
	if _, kept := w.scrape(w.shop)[first]; kept {
		t.Error("the old policy's hash is still served")
	}

	_, err := w.CA.Issue("shop", time.Hour)
	testbed.Must(t, err)
	testbed.Eventually(t, "the new expiry is served", func() bool {
		left := time.Until(time.Unix(int64(w.scrape(w.shop)["postern_certificate_expiry_timestamp_seconds"]), 0))
		return left > 50*time.Minute && left <= time.Hour
	})
}

func TestEveryMetricThatIsNamedIsServed(t *testing.T) {
	w := prepare(t).start(fleet.Settings{"export": "stdout"})
	served := " " + strings.Join(slices.Collect(maps.Keys(w.scrape(w.shop))), " ") + " "
	selector := regexp.MustCompile(`\b((?:postern|process)_[a-z_]+)(\{[^}]*\})?`)
	matcher := regexp.MustCompile(`(\w+)=~?\\?"([\w|]+)`)
	for _, file := range []string{"deploy/monitoring/alerts.yaml", "deploy/monitoring/dashboard.json", "docs/observability.md"} {
		text, err := os.ReadFile("../../" + file)
		testbed.Must(t, err)
		selectors := selector.FindAllStringSubmatch(string(text), -1)
		if len(selectors) < 10 {
			t.Errorf("%s names only %v", file, selectors)
		}
		for _, s := range selectors {
			wanted := []string{" " + s[1] + `(_count)?[ {]`}
			for _, m := range matcher.FindAllStringSubmatch(s[2], -1) {
				for value := range strings.SplitSeq(m[2], "|") {
					wanted = append(wanted, " "+s[1]+`\S*[{,]`+m[1]+`="`+value+`"`)
				}
			}
			for _, pattern := range wanted {
				if !regexp.MustCompile(pattern).MatchString(served) && (runtime.GOOS == "linux" || strings.HasPrefix(s[1], "postern")) {
					t.Errorf("%s names %s, and nothing served matches %s", file, s[0], pattern)
				}
			}
		}
	}
}
