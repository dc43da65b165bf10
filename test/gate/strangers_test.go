package gate_test

import (
	"context"
	"testing"

	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
	"github.com/postern/postern/pkg/toolserver"
	pb "github.com/postern/postern/proto/postern/v1"
)

func TestStrangersHoldOnlyAFewRequestsOpen(t *testing.T) {
	p := newPair(t, shopPolicy)
	stranger := pb.NewPeerServiceClient(p.Direct("stranger", p.shop).Conn)
	open := func(ctx context.Context) error {
		stream, err := stranger.Relay(ctx)
		testbed.Must(t, err)
		if accepted, _ := stream.Header(); accepted != nil {
			return nil
		}
		_, err = stream.Recv()
		return wire.ParseStatus(err)
	}
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	for range 8 {
		testbed.Must(t, open(ctx))
	}
	testbed.Denied(t, open(ctx), policy.CallerNotRegistered)
	p.tools.Saw(0)
	mustCall(t, p.clerk.Client, "shop/read", `{}`)
	hangUp()
	testbed.Eventually(t, "the places are free again", func() bool { return open(t.Context()) == nil })
}

func TestBothLogsAgreeThatAToolAnsweredWithAnError(t *testing.T) {
	p := newPair(t, shopPolicy, toolserver.Tool{Name: "hold", Run: func(context.Context, *toolserver.Call) (any, error) {
		return nil, grpcstatus.Error(codes.NotFound, "no such order")
	}})
	_, err := p.clerk.Call("shop/hold", `{}`)
	failed(t, err, codes.NotFound)
	if theirs, ours := p.shop.Records(audit.KindOutcome)[0], p.clerk.Records(audit.KindReceipt)[0]; theirs.Outcome != audit.OutcomeToolError || ours.Outcome != theirs.Outcome {
		t.Errorf("the service logged %q and the caller %q", theirs.Outcome, ours.Outcome)
	}
}
