package gate

import (
	"context"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/peer"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

// offerResume is check 8 for a call that names only an approval, whose tool only
// the service knows. That checks all but the ceiling again, so where the ceiling
// could matter the service is first asked for the tool's name.
func (d *departure) offerResume(ctx context.Context, link *peer.Link) error {
	ceiling := d.outbound.ceiling
	if !d.hasBusiness() {
		return policy.NotFound("the caller's roles and ceiling leave it no tool of the approval's service")
	}
	if ceiling.Allows(d.call.Service + "/*") {
		return nil
	}
	found, err := pb.NewApprovalServiceClient(link.Conn()).GetApproval(ctx, &pb.GetApprovalRequest{Id: d.call.Approval, UserToken: d.call.UserToken})
	if err != nil {
		return wire.ParseStatus(err)
	}
	_, d.request.Tool = call.SplitName(found.GetApproval().GetTool())
	if denial := d.policy.Offerable(&d.request, ceiling); denial != nil {
		return denial
	}
	return nil
}

// hasBusiness reports whether the agent may use any tool of the call's service.
// No other service is sent its users' tokens or its options.
func (d *departure) hasBusiness() bool {
	return d.policy.HasToolsFor(d.request.Caller.Subject, d.call.Service, d.outbound.ceiling)
}
