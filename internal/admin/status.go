package admin

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/postern/postern/pkg/authn"
	pb "github.com/postern/postern/proto/postern/v1"
)

// StatusService answers postern.v1.StatusService.
type StatusService struct {
	pb.UnimplementedStatusServiceServer
	Identity *authn.Source
	Describe func(context.Context) *pb.GetStatusResponse
}

// GetStatus answers on the agent port, and over mTLS to the sidecar's own SPIFFE ID.
func (s *StatusService) GetStatus(ctx context.Context, _ *pb.GetStatusRequest) (*pb.GetStatusResponse, error) {
	if peer, remote := authn.PeerFrom(ctx); remote && (peer.Subject() != s.Identity.Self().Subject() || peer.Valid(time.Now()) != nil) {
		return nil, status.Error(codes.PermissionDenied, "a sidecar gives its status only to its own identity")
	}
	return s.Describe(ctx), nil
}
