package approval

import (
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/fanout"
	"github.com/postern/postern/internal/wire"
	pb "github.com/postern/postern/proto/postern/v1"
)

// Peers is what the Fleet needs of the outbound gate.
type Peers interface {
	// ApprovalServices names the services that may hold approvals for this sidecar to see.
	ApprovalServices() []string
	fanout.Peers
}

// Fleet is the ApprovalService of the agent port, which covers every service.
// It has no authority of its own: each service sees this sidecar's identity.
type Fleet struct {
	pb.UnimplementedApprovalServiceServer
	Peers Peers
	// Draining ends watches, so that they do not hold up a shutdown.
	Draining func() bool
}

type client = pb.ApprovalServiceClient

func (f *Fleet) reach(ctx context.Context, service string, use func(context.Context, client) error) error {
	return f.Peers.Reach(ctx, service, func(ctx context.Context, conn grpc.ClientConnInterface) error {
		return wire.ParseStatus(use(ctx, pb.NewApprovalServiceClient(conn)))
	})
}

// forward sends a request to the service that its ID names.
func forward[Request interface{ GetId() string }, Response any](
	ctx context.Context, f *Fleet, m Request, method func(client, context.Context, Request, ...grpc.CallOption) (Response, error),
) (response Response, err error) {
	service := ServiceOf(m.GetId())
	if service == "" {
		return response, wire.Status(notFound())
	}
	err = f.reach(ctx, service, func(ctx context.Context, c client) (err error) { response, err = method(c, ctx, m); return err })
	if holder, ok := any(response).(interface{ GetApproval() *pb.Approval }); ok && err == nil {
		if a := holder.GetApproval(); a.GetId() != m.GetId() || !belongs(a, service) {
			err = call.Failf(codes.Internal, "%s answered with another approval", service)
		}
	}
	return response, wire.Status(err)
}

// belongs keeps one service from showing something in the name of another.
func belongs[T listed](item T, service string) bool {
	return ServiceOf(item.GetId()) == service && strings.HasPrefix(item.GetTool(), service+"/")
}

// GetApproval implements pb.ApprovalServiceServer.
func (f *Fleet) GetApproval(ctx context.Context, m *pb.GetApprovalRequest) (*pb.GetApprovalResponse, error) {
	return forward(ctx, f, m, client.GetApproval)
}

// Judge implements pb.ApprovalServiceServer.
func (f *Fleet) Judge(ctx context.Context, m *pb.JudgeRequest) (*pb.JudgeResponse, error) {
	return forward(ctx, f, m, client.Judge)
}

// Answer implements pb.ApprovalServiceServer.
func (f *Fleet) Answer(ctx context.Context, m *pb.AnswerRequest) (*pb.AnswerResponse, error) {
	return forward(ctx, f, m, client.Answer)
}

// WithdrawRememberedRule implements pb.ApprovalServiceServer.
func (f *Fleet) WithdrawRememberedRule(ctx context.Context, m *pb.WithdrawRememberedRuleRequest) (*pb.WithdrawRememberedRuleResponse, error) {
	return forward(ctx, f, m, client.WithdrawRememberedRule)
}

// ListApprovals implements pb.ApprovalServiceServer.
func (f *Fleet) ListApprovals(ctx context.Context, m *pb.ListApprovalsRequest) (*pb.ListApprovalsResponse, error) {
	p, problems, err := listAll(ctx, f, m, fanout.PageSize(m.GetPageSize()), func(ctx context.Context, c client) ([]*pb.Approval, string, error) {
		response, err := c.ListApprovals(ctx, m)
		return response.GetApprovals(), response.GetNextPageToken(), err
	})
	return &pb.ListApprovalsResponse{Approvals: p.Items, NextPageToken: p.NextToken(), Problems: problems}, err
}

// ListRememberedRules implements pb.ApprovalServiceServer.
func (f *Fleet) ListRememberedRules(ctx context.Context, m *pb.ListRememberedRulesRequest) (*pb.ListRememberedRulesResponse, error) {
	p, problems, err := listAll(ctx, f, m, fanout.MaxPageSize, func(ctx context.Context, c client) ([]*pb.RememberedRule, string, error) {
		response, err := c.ListRememberedRules(ctx, m)
		return response.GetRules(), response.GetNextPageToken(), err
	})
	return &pb.ListRememberedRulesResponse{Rules: p.Items, NextPageToken: p.NextToken(), Problems: problems}, err
}

// listed is an approval or a remembered rule.
type listed interface {
	fanout.Item
	GetId() string
	GetTool() string
}

// listAll merges a page from each service, and reports those that give none.
func listAll[T listed](
	ctx context.Context, f *Fleet, m fanout.Request, size int, fetch func(context.Context, client) ([]T, string, error),
) (fanout.Page[T], []*pb.ServiceProblem, error) {
	return fanout.Listing[T]{
		Fetch: func(ctx context.Context, conn grpc.ClientConnInterface) ([]T, string, error) {
			return fetch(ctx, pb.NewApprovalServiceClient(conn))
		},
		Belongs: belongs[T],
	}.All(ctx, f.Peers, f.Peers.ApprovalServices(), m, size)
}
