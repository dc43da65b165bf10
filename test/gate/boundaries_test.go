package gate_test

import (
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

func (p pair) clerkWithin(name string, ceiling ...string) *testbed.Sidecar {
	return p.Start(fleet.Spec{Name: name, Identity: "clerk", Agent: fleet.Settings{"ceiling": ceiling}})
}

func resume(t *testing.T, s *testbed.Sidecar, id string) error {
	_, err := s.API().ResumeCall(t.Context(), &pb.ResumeCallRequest{ApprovalId: id})
	return wire.ParseStatus(err)
}

func TestTheCeilingHoldsForAResumedCall(t *testing.T) {
	p := newPair(t, edited(t, `greeter"}`, `greeter", roles: [clerk]}`)+"default_approvers: [clerk]\n")
	_, err := p.clerk.Call("shop/unruled", `{}`)
	id := testbed.Denied(t, err, policy.ApprovalPending).ApprovalID
	approver := pb.NewApprovalServiceClient(p.Direct("greeter", p.shop).Conn)
	asked, err := approver.GetApproval(t.Context(), &pb.GetApprovalRequest{Id: id})
	testbed.Must(t, err)
	_, err = approver.Judge(t.Context(), &pb.JudgeRequest{Id: id, Digest: asked.GetApproval().GetDigest(), Kind: pb.VerdictKind_VERDICT_KIND_APPROVE})
	testbed.Must(t, err)

	testbed.Denied(t, resume(t, p.clerkWithin("narrow", "shop/read"), id), policy.ToolNotFound)
	p.tools.Saw(0)
	wide := p.clerkWithin("wide", "shop/unruled")
	testbed.Denied(t, resume(t, wide, "shop.nonesuch"), call.ApprovalNotFound)
	testbed.Must(t, resume(t, wide, id))
	testbed.Must(t, resume(t, wide, id))
	p.tools.Saw(1)
}

func TestAServiceOutsideTheCeilingIsSentNoArgumentsOrToken(t *testing.T) {
	p := newPair(t, shopPolicy)
	elsewhere := p.clerkWithin("elsewhere", "bank/*")
	ctx := metadata.AppendToOutgoingContext(t.Context(), call.HeaderApprovalID, "shop.any")
	_, err := elsewhere.CallWith(ctx, "shop/", `{"private":1}`, call.Options{})
	testbed.Denied(t, err, policy.ToolNotFound)
	if names, err := elsewhere.Visible("shop", call.Options{UserToken: "private"}); err != nil || len(names) != 0 {
		t.Errorf("the list is %v, %v", names, err)
	}
	if got := p.shop.Records(audit.KindDecision); len(got) != 0 {
		t.Errorf("the service's sidecar was asked: %+v", got)
	}
}

func TestAHeaderCannotSendACallToAnotherService(t *testing.T) {
	p := newPair(t, shopPolicy)
	ctx := metadata.AppendToOutgoingContext(t.Context(), call.HeaderService, "shop")
	_, err := p.clerk.CallWith(ctx, "bank/write", `{}`, call.Options{})
	testbed.Denied(t, err, policy.InvalidArguments)
	p.tools.Saw(0)
	for _, tool := range []string{"write", "shop/write"} {
		_, err = p.clerk.CallWith(ctx, tool, `{}`, call.Options{})
		testbed.Must(t, err)
	}
}

func TestAStaleResultIsOnlyForTheSameForwardedHeaders(t *testing.T) {
	t.Parallel()
	b := testbed.New(t, edited(t, "shop/read: {", "shop/read: {stale_for: 1h, "))
	tools := b.Tools(shopTools()...)
	spec := fleet.Service("shop", tools.Upstream())
	spec.Serve["forward_headers"] = []string{"x-tenant"}
	clerk := b.Direct("clerk", b.Start(spec))
	read := func(tenant string) error {
		_, err := clerk.CallWith(metadata.AppendToOutgoingContext(t.Context(), "x-tenant", tenant), "shop/read", `{}`, call.Options{})
		return err
	}
	testbed.Must(t, read("north"))
	tools.Stop()
	testbed.Must(t, read("north"))
	failed(t, read("south"), codes.Unavailable)
}

func TestAnUnusableIssuerLeavesTheOthersWorking(t *testing.T) {
	p := newPair(t, strings.Replace(usersPolicy, "users:\n", "users:\n  - {issuer: staff, audience: postern}\n", 1))
	_, err := p.clerk.CallWith(t.Context(), "shop/read", `{"shop":"shop-ann"}`, p.as(t, "ann", "guest"))
	testbed.Must(t, err)
	if !strings.Contains(p.shop.Log(), "no user of this issuer") {
		t.Errorf("the log is %s", p.shop.Log())
	}
}

func TestANewLimitHoldsForTheNextCall(t *testing.T) {
	p := newPair(t, edited(t, "shop/read: {", "shop/read: {limit: 1/d, "))
	mustCall(t, p.clerk.Client, "shop/read", `{}`)
	_, err := p.clerk.Call("shop/read", `{}`)
	testbed.Denied(t, err, policy.RateLimited)
	p.SetPolicy(edited(t, "shop/read: {", "shop/read: {limit: 1/10ms, "), p.shop)
	mustCall(t, p.clerk.Client, "shop/read", `{}`)
}

func TestTheReceiptOfAWithheldResultIsKeptAfterManyDenials(t *testing.T) {
	p := newPair(t, edited(t, "shop/read: {", "shop/read: {result: {forbid: [private]}, "))
	padding := strings.Repeat("\x01", 256) // six bytes each in a record, to use up the allowance soon
	for receipted := true; receipted; {
		_, err := p.clerk.CallWith(t.Context(), "bank/read", `{}`, call.Options{Session: padding, Task: padding, Intent: padding})
		receipted = testbed.Denied(t, err, policy.ServiceNotRegistered).Receipt.Valid()
	}
	const calls = 10
	for range calls {
		_, err := p.clerk.Call("shop/read", `{"a":"private"}`)
		testbed.Denied(t, err, policy.ResultRefused)
	}
	if got := len(p.clerk.Records(audit.KindReceipt)); got != calls {
		t.Errorf("the caller kept %d of %d receipts", got, calls)
	}
}

func TestAServiceThatIsRegisteredAfterItStartsGivesReceiptsInItsName(t *testing.T) {
	p := newPair(t, edited(t, "org/shop", "org/former"))
	p.SetPolicy(shopPolicy, p.shop, p.clerk)
	testbed.Eventually(t, "the caller witnesses a receipt", func() bool {
		result, err := p.clerk.Call("shop/read", `{}`)
		kept := p.clerk.Records(audit.KindReceipt)
		return err == nil && kept[len(kept)-1].Witnessed == result.Receipt
	})
	if out := p.CLI("audit", "verify", "shop/data/audit", "clerk/data/audit"); out.Code != 0 {
		t.Errorf("verification gave %+v", out)
	}
}
