package gate_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/metadata"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

func TestAnAllowedCallRunsOnceAndIsInBothLogs(t *testing.T) {
	p := newPair(t, shopPolicy)
	const args = `{"id": 9007199254740993, "price": 1.10}`
	result, err := p.clerk.CallWith(t.Context(), "shop/write", args, call.Options{CorrelationID: "c-1"})
	testbed.Must(t, err)
	p.tools.Saw(1)
	seen := p.tools.Calls()[0]
	if seen.GetArgumentsJson() != args || seen.GetVerified().GetSubject() != "spiffe://example.org/clerk" || seen.GetVerified().GetCaller() != "clerk" {
		t.Errorf("the tool saw %v", seen)
	}
	if got := string(result.Structured); got != `{"id":9007199254740993,"price":1.10}` {
		t.Errorf("the result is %s", got)
	}
	decision, outcome, witness := p.shop.Records(audit.KindDecision)[0], p.shop.Records(audit.KindOutcome)[0], p.clerk.Records(audit.KindReceipt)[0]
	if decision.Decision != audit.Allow || decision.Rule != "writes" || decision.Caller != "clerk" || decision.CorrelationID != "c-1" || decision.ArgsDigest == "" {
		t.Errorf("the decision is %+v", decision)
	}
	if outcome.Sequence != result.Receipt.Sequence || outcome.DecisionSequence != decision.Sequence || !outcome.Executed || outcome.ResultDigest == "" {
		t.Errorf("the outcome is %+v, and the receipt %v", outcome, result.Receipt)
	}
	if witness.Witnessed != result.Receipt || witness.CallID != decision.CallID {
		t.Errorf("the caller's record is %+v", witness)
	}
}

func TestEachDenialHasItsReasonThroughASidecarOrWithout(t *testing.T) {
	p := newPair(t, shopPolicy)
	agents := map[string]*testbed.Sidecar{"clerk": p.clerk}
	for _, c := range []struct {
		caller, tool, args string
		reason             policy.Reason
	}{
		{"stranger", "shop/read", `{}`, policy.CallerNotRegistered},
		{"retired", "shop/read", `{}`, policy.CallerDisabled},
		{"clerk", "bank/read", `{}`, policy.ServiceNotRegistered},
		{"greeter", "shop/read", `{}`, policy.ToolNotFound},
		{"clerk", "shop/secret", `{}`, policy.ToolNotFound},
		{"clerk", "shop/absent", `{}`, policy.NotAdvertised},
		{"clerk", "shop/ungranted", `{}`, policy.NotGranted},
		{"clerk", "shop/read", `{"a":1,"a":2}`, policy.InvalidArguments},
		{"clerk", "shop/read", `[1`, policy.InvalidArguments},
		{"clerk", "shop/read", `{"a":` + strings.Repeat("[", 5000), policy.InvalidArguments},
		{"clerk", "shop/unruled", `{}`, policy.NoRule},
	} {
		if agents[c.caller] == nil {
			agents[c.caller] = p.Agent(c.caller)
		}
		_, err := agents[c.caller].Call(c.tool, c.args)
		testbed.Denied(t, err, c.reason)
		_, err = p.Direct(c.caller, p.shop).Call(c.tool, c.args)
		d := testbed.Denied(t, err, c.reason)
		records := p.shop.Records(audit.KindDecision)
		if last := records[len(records)-1]; last.Reason != string(c.reason) || last.Sequence != d.Receipt.Sequence {
			t.Errorf("%s: the last record is %+v", c.reason, last)
		}
	}
	p.tools.Saw(0)
}

func TestHiddenToolsAppearNowhere(t *testing.T) {
	p := newPair(t, shopPolicy)
	for _, c := range []testbed.Client{p.clerk.Client, p.Direct("clerk", p.shop)} {
		names, err := c.Visible("", call.Options{})
		testbed.Must(t, err)
		if slices.Sort(names); !slices.Equal(names, []string{"shop/read", "shop/tick", "shop/unruled", "shop/write"}) {
			t.Errorf("the list is %v", names)
		}
		found, err := c.API().Discover(t.Context(), &pb.DiscoverRequest{})
		testbed.Must(t, err)
		if text := found.String(); strings.Contains(text, "secret") || !strings.Contains(text, "ungranted") {
			t.Errorf("Discover gave %s", text)
		}
		_, hidden := c.Call("shop/secret", `{}`)
		_, missing := c.Call("shop/nonesuch", `{}`)
		if hidden == nil || missing == nil || hidden.Error() != missing.Error() {
			t.Errorf("a hidden tool gives %v, and a missing one %v", hidden, missing)
		}
	}
	p.tools.Saw(0)
}

func TestTheCeilingNarrowsThePolicy(t *testing.T) {
	p := newPair(t, shopPolicy)
	narrow := p.Start(fleet.Spec{Name: "narrow", Identity: "clerk", Agent: fleet.Settings{"ceiling": []string{"shop/read", "shop/secret"}}})
	for _, tool := range []string{"shop/write", "shop/secret"} {
		_, err := narrow.Call(tool, `{}`)
		testbed.Denied(t, err, policy.ToolNotFound)
	}
	p.tools.Saw(0)
	if names, err := narrow.Visible("shop", call.Options{}); err != nil || !slices.Equal(names, []string{"shop/read"}) {
		t.Errorf("the list is %v, %v", names, err)
	}
}

func TestAServiceThatFailsItsVettingIsSentNothing(t *testing.T) {
	for name, c := range map[string]struct {
		identity, endpoint string
		reason             policy.Reason
	}{
		"impostor":       {"impostor", "https://@shop@", policy.SubjectMismatch},
		"moved endpoint": {"shop", "https://elsewhere.example/query", policy.OriginMismatch},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := testbed.New(t, shopPolicy)
			own := filepath.Join(b.Dir, "own.yaml") // by its own policy it is the shop, and allows the call
			testbed.Must(t, os.WriteFile(own, []byte(b.Expand(edited(t, "org/shop", "org/"+c.identity))), 0o600))
			tools := b.Tools(shopTools()...)
			spec := fleet.Service("shop", tools.Upstream())
			spec.Identity, spec.Serve["endpoint"], spec.More = c.identity, c.endpoint, fleet.Settings{"policy": own}
			shop, clerk := b.Start(spec), b.Agent("clerk")

			_, err := clerk.Call("shop/read", `{"order":"O-17"}`)
			testbed.Denied(t, err, c.reason)
			_, err = clerk.Visible("shop", call.Options{UserToken: "secret"})
			testbed.Denied(t, err, c.reason)
			tools.Saw(0)
			if got := shop.Records(audit.KindDecision); len(got) != 0 {
				t.Errorf("the service's sidecar was asked: %+v", got)
			}
			before := len(clerk.Records(audit.KindDecision))
			found, err := clerk.API().Discover(t.Context(), &pb.DiscoverRequest{})
			testbed.Must(t, err)
			if got := clerk.Records(audit.KindDecision)[before:]; len(got) != 1 || got[0].Reason != string(c.reason) || got[0].Service != "shop" {
				t.Errorf("Discover recorded %+v", got)
			}
			r := found.GetServices()[0]
			if r.GetProblem().GetReason() != string(c.reason) || r.GetClaims().GetName() != "shop" || len(r.GetGranted()) != 0 ||
				r.GetIdentity().GetSubject() != b.CA.Subject(c.identity) || r.GetTrackRecord().GetDistrusted() != 1 {
				t.Errorf("the report is %v", r)
			}
		})
	}
}

func TestDiscoverVetsAnAnnouncementFromElsewhere(t *testing.T) {
	p := newPair(t, shopPolicy)
	for endpoint, reason := range map[string]policy.Reason{
		"https://@shop@/v2": "", "http://@shop@": policy.OriginMismatch, "https://me:pw@@shop@": policy.OriginMismatch,
	} {
		tools := []*pb.Tool{{Name: "read"}, {Name: "ungranted"}, {Name: "secret"}}
		endpoint = strings.Replace(endpoint, "@shop@", p.shop.ServeAddr, 1)
		found, err := p.clerk.API().Discover(t.Context(), &pb.DiscoverRequest{Announcement: &pb.Announcement{Name: "shop", Endpoint: endpoint, Tools: tools}})
		testbed.Must(t, err)
		r := found.GetServices()[0]
		if r.GetProblem().GetReason() != string(reason) || slices.Equal(r.GetGranted(), []string{"read"}) != (reason == "") || len(r.GetClaims().GetTools()) != 2 {
			t.Errorf("%s: the report is %v", endpoint, r)
		}
	}
	if got := p.clerk.Records(audit.KindDecision); len(got) != 0 {
		t.Errorf("claims from elsewhere were held against the service: %+v", got)
	}
}

func TestACallerCannotSayWhoItIs(t *testing.T) {
	p := newPair(t, shopPolicy)
	ctx := metadata.AppendToOutgoingContext(t.Context(), "postern-caller", "root", "postern_subject", "spiffe://example.org/root")
	for _, c := range []testbed.Client{p.clerk.Client, p.Direct("clerk", p.shop)} {
		_, err := c.API().CallTool(ctx, &pb.CallToolRequest{Tool: "shop/read", Verified: &pb.Verified{Caller: "root", UserId: "root"}})
		testbed.Must(t, err)
	}
	p.tools.Saw(2)
	for _, seen := range p.tools.Calls() {
		if strings.Contains(seen.String(), "root") {
			t.Errorf("the tool saw %v", seen)
		}
	}
}

func TestASidecarWithBothHalvesPassesBothGates(t *testing.T) {
	t.Parallel()
	b := testbed.New(t, edited(t, "    grants:", "    roles: [clerk]\n    grants:"))
	tools := b.Tools(shopTools()...)
	spec := fleet.Service("shop", tools.Upstream())
	spec.Agent = fleet.Settings{}
	shop := b.Start(spec)
	_, err := shop.Call("shop/unruled", `{}`)
	testbed.Denied(t, err, policy.NoRule)
	tools.Saw(0)
	mustCall(t, shop.Client, "shop/read", `{}`)
	if len(shop.Records(audit.KindOutcome)) != 1 || len(shop.Records(audit.KindReceipt)) != 2 {
		t.Error("a gate left no record")
	}
}
