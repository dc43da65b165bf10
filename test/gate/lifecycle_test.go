package gate_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	hpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
	"github.com/postern/postern/pkg/toolserver"
)

// holder is a tool that runs until it is released or its context ends.
type holder struct {
	began   chan context.Context
	release chan struct{}
}

func newHolder() *holder { return &holder{make(chan context.Context, 8), make(chan struct{})} }

func (h *holder) tool() toolserver.Tool {
	return toolserver.Tool{Name: "hold", Run: func(ctx context.Context, _ *toolserver.Call) (any, error) {
		h.began <- ctx
		select {
		case <-h.release:
			return "released", nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}}
}

func inBackground(ctx context.Context, c testbed.Client, tool string) <-chan error {
	done := make(chan error, 1)
	go func() { _, err := c.CallWith(ctx, tool, `{}`, call.Options{}); done <- err }()
	return done
}

func failed(t *testing.T, err error, code codes.Code) {
	t.Helper()
	if f, ok := errors.AsType[*call.Failure](err); !ok || f.Code != code {
		t.Fatalf("got %v, want a failure with %s", err, code)
	}
}

func succeeds(c testbed.Client, tool string) func() bool {
	return func() bool { _, err := c.Call(tool, `{}`); return err == nil }
}

func TestDeadlinesAndCancellationReachTheTool(t *testing.T) {
	h := newHolder()
	p := newPair(t, shopPolicy, h.tool())
	ctx, cancel := context.WithTimeout(t.Context(), 25*time.Second)
	done := inBackground(ctx, p.clerk.Client, "shop/hold")
	atTool := <-h.began
	ours, _ := ctx.Deadline()
	if theirs, ok := atTool.Deadline(); !ok || theirs.After(ours.Add(4*time.Second)) {
		t.Errorf("the tool's deadline is %v, and the caller's %v", theirs, ours)
	}
	cancel()
	failed(t, <-done, codes.Canceled)
	if <-atTool.Done(); !errors.Is(atTool.Err(), context.Canceled) {
		t.Errorf("the tool ended with %v", atTool.Err())
	}
	mustCall(t, p.clerk.Client, "shop/read", `{}`)
	p.tools.Saw(2)
}

func TestAPolicyTimeoutEndsTheCall(t *testing.T) {
	p := newPair(t, edited(t, "tools:\n", "tools:\n  shop/hold: {timeout: 1s}\n"), newHolder().tool())
	_, err := p.clerk.Call("shop/hold", `{}`)
	failed(t, err, codes.DeadlineExceeded)
	if want := "hold did not finish within 1s, its timeout in the policy"; err.Error() != want {
		t.Errorf("the caller was told %q, want %q", err, want)
	}
	p.tools.Saw(1)
}

func TestASidecarIsReadyAloneAndFindsItsPeerAndItsTools(t *testing.T) {
	t.Parallel()
	b := testbed.New(t, shopPolicy)
	clerk := b.Agent("clerk")
	if health, err := hpb.NewHealthClient(clerk.Conn).Check(t.Context(), &hpb.HealthCheckRequest{}); health.GetStatus() != hpb.HealthCheckResponse_SERVING {
		t.Errorf("health is %v, %v", health, err)
	}
	_, err := clerk.Call("shop/read", `{}`)
	failed(t, err, codes.Unavailable)
	if _, err := clerk.Visible("", call.Options{}); !errors.As(err, new(call.Incomplete)) {
		t.Errorf("the list does not say that the shop is missing: %v", err)
	}

	tools := b.Tools(shopTools()...)
	shop := b.Service("shop", tools)
	testbed.Eventually(t, "the peer is found", succeeds(clerk.Client, "shop/read"))
	shop.Kill()
	testbed.Must(t, shop.Start())
	testbed.Eventually(t, "the peer is found again", succeeds(clerk.Client, "shop/read"))

	tools.Stop()
	testbed.Eventually(t, "the shop is not ready", func() bool { return !shop.Ready() })
	_, err = clerk.Call("shop/read", `{}`)
	failed(t, err, codes.Unavailable)
	tools.Start(testbed.Echo("read", "absent")...)
	testbed.Eventually(t, "a new tool is found", func() bool {
		_, err := clerk.Call("shop/absent", `{}`)
		return testbed.Reason(err) == policy.NoRule
	})
	mustCall(t, clerk.Client, "shop/read", `{}`)
}

func TestSIGTERMLetsCallsInFlightFinish(t *testing.T) {
	h := newHolder()
	p := newPair(t, shopPolicy, h.tool())
	done := inBackground(t.Context(), p.clerk.Client, "shop/hold")
	<-h.began
	stopped := make(chan error)
	go func() { stopped <- p.Close() }()
	testbed.Eventually(t, "both are draining", func() bool { return !p.shop.Ready() && !p.clerk.Ready() })
	close(h.release)
	testbed.Must(t, <-done)
	testbed.Must(t, <-stopped)
}

func TestAWriteIsNotSentAgainWhenItsSidecarDies(t *testing.T) {
	t.Parallel()
	b := testbed.New(t, edited(t, "https://@shop@", `["https://@a@", "https://@b@"]`))
	h := newHolder()
	tools := b.Tools(h.tool())
	replicas := []*testbed.Sidecar{b.Start(replica("a", tools)), b.Start(replica("b", tools))}
	done := inBackground(t.Context(), b.Agent("clerk").Client, "shop/hold")
	<-h.began
	for _, r := range replicas {
		if len(r.Records(audit.KindDecision)) > 0 {
			r.Kill()
		}
	}
	failed(t, <-done, codes.Unavailable)
	tools.Saw(1)
}

func replica(name string, tools *testbed.Tools) fleet.Spec {
	spec := fleet.Service(name, tools.Upstream())
	spec.Identity = "shop"
	return spec
}

func TestCallsSpreadOverReplicasAndOutlastARollingRestart(t *testing.T) {
	t.Parallel()
	b := testbed.New(t, edited(t, "https://@shop@", "https://shop.example"))
	tools := b.Tools(shopTools()...)
	replicas := []*testbed.Sidecar{b.Start(replica("a", tools)), b.Start(replica("b", tools)), b.Start(replica("c", tools))}
	spec := fleet.Agent("clerk")
	spec.More = fleet.Settings{"resolve": fleet.Settings{"shop.example:443": []string{"@a@", "@b@", "@c@"}}}
	load := startLoad(t, b.Start(spec).Client, "shop/write")
	for _, r := range replicas {
		testbed.Must(t, r.Stop())
		load.more()
		before := len(r.Records(audit.KindOutcome))
		testbed.Must(t, r.Start())
		testbed.Eventually(t, "the replica has calls again", func() bool { return len(r.Records(audit.KindOutcome)) > before+10 })
	}
	load.stop()
	tools.Saw(int(load.done.Load()))
}

func TestAnOversizedCallIsRefusedAndTheSidecarsGoOn(t *testing.T) {
	p := newPair(t, shopPolicy)
	text := func(size int) string { return `{"a":"` + strings.Repeat("x", size-8) + `"}` }
	_, err := p.clerk.Call("shop/read", text(call.MaxMessage+1))
	testbed.Denied(t, err, policy.InvalidArguments)
	_, err = p.clerk.Call("shop/read", text(2*call.MaxMessage))
	failed(t, err, codes.ResourceExhausted)
	_, err = p.clerk.CallWith(t.Context(), "shop/read", `{}`, call.Options{Session: strings.Repeat("s", 257)})
	testbed.Denied(t, err, policy.InvalidArguments)
	p.tools.Saw(0)
	if largest := text(call.MaxMessage); mustCall(t, p.clerk.Client, "shop/read", largest) != largest {
		t.Error("the largest call came back changed")
	}
}

func TestAnInvalidPolicyLeavesTheLastGoodOneLoudly(t *testing.T) {
	p := newPair(t, shopPolicy)
	for i, bad := range []string{"", edited(t, "roles: [clerk]\n", "rolse: [clerk]\n")} {
		testbed.Must(t, p.WritePolicy(bad))
		testbed.Eventually(t, "the refusal is recorded", func() bool { return len(p.shop.Records(audit.KindPolicyRefused)) > i })
		mustCall(t, p.clerk.Client, "shop/read", `{}`)
	}
	out := p.CLI("status", "-c", p.shop.ConfigFile())
	if out.Code != 1 || !strings.Contains(out.Stdout, `policy.yaml:9`) || !strings.Contains(out.Stdout, `"roles"`) || !strings.Contains(p.shop.Log(), "policy refused") || !p.shop.Ready() {
		t.Errorf("status gave %+v", out)
	}
}

func TestAConfigMapSwapWithEqualSizeAndTimeIsApplied(t *testing.T) {
	t.Parallel()
	b := testbed.New(t, shopPolicy)
	mount, stamp := t.TempDir(), time.Now().Add(-time.Hour)
	publish := func(version, text string) {
		file := filepath.Join(mount, version, "policy.yaml")
		testbed.Must(t, errors.Join(os.Mkdir(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(b.Expand(text)), 0o600), os.Chtimes(file, stamp, stamp),
			os.Symlink(version, filepath.Join(mount, "..next")), os.Rename(filepath.Join(mount, "..next"), filepath.Join(mount, "..data"))))
	}
	publish("..1", shopPolicy)
	testbed.Must(t, os.Symlink("..data/policy.yaml", filepath.Join(mount, "policy.yaml")))
	tools := b.Tools(shopTools()...)
	spec := fleet.Service("shop", tools.Upstream())
	spec.More = fleet.Settings{"policy": filepath.Join(mount, "policy.yaml")}
	direct := b.Direct("clerk", b.Start(spec))
	end := openTicks(t, direct)
	publish("..2", edited(t, " tick, hold]", " tock, hold]"))
	testbed.Denied(t, wire.ParseStatus(end()), policy.NotGranted)
}

func TestACutServiceLogIsExposedByItsCallersLog(t *testing.T) {
	p := newPair(t, shopPolicy)
	mustCall(t, p.clerk.Client, "shop/read", `{}`)
	testbed.Must(t, p.shop.Stop())
	earlier := filepath.Join(t.TempDir(), "audit")
	testbed.Must(t, os.CopyFS(earlier, os.DirFS(p.shop.AuditDir())))
	testbed.Must(t, p.shop.Start())
	testbed.Eventually(t, "the shop is back", succeeds(p.clerk.Client, "shop/write"))
	testbed.Must(t, p.Close())
	verify := func(code int, dirs ...string) {
		if out := p.CLI(append([]string{"audit", "verify", "--bundle", p.CA.BundleFile()}, dirs...)...); out.Code != code {
			t.Errorf("verifying %v: %+v", dirs, out)
		}
	}
	verify(0, p.shop.AuditDir(), p.clerk.AuditDir())
	verify(0, earlier) // alone, a log that was rolled back whole looks sound
	verify(1, earlier, p.clerk.AuditDir())
}
