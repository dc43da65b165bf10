package approval

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/wire"
	pb "github.com/postern/postern/proto/postern/v1"
)

// Peers is what the Fleet needs of the outbound gate.
type Peers interface {
	// ApprovalServices names the services that may hold approvals for this sidecar to see.
	ApprovalServices() []string
	// Reach calls use with a connection to a sidecar that has proved to be the
	// service's. The context ends if it stops being trusted.
	Reach(ctx context.Context, service string, use func(context.Context, grpc.ClientConnInterface) error) error
}

// Fleet is the ApprovalService of the agent port, which covers every service.
// It has no authority of its own: each service sees this sidecar's identity.
type Fleet struct {
	pb.UnimplementedApprovalServiceServer
	Peers Peers
	// Draining ends watches, so that they do not hold up a shutdown.
	Draining func() bool
}

const (
	// listPatience is how long one service may hold up a list of all.
	listPatience = 3 * time.Second
	maxFanOut    = 32
)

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
	p, problems, err := listAll(ctx, f, m, pageSize(m.GetPageSize()), func(ctx context.Context, c client) ([]*pb.Approval, string, error) {
		response, err := c.ListApprovals(ctx, m)
		return response.GetApprovals(), response.GetNextPageToken(), err
	})
	return &pb.ListApprovalsResponse{Approvals: p.items, NextPageToken: pageToken(p.next), Problems: problems}, err
}

// ListRememberedRules implements pb.ApprovalServiceServer.
func (f *Fleet) ListRememberedRules(ctx context.Context, m *pb.ListRememberedRulesRequest) (*pb.ListRememberedRulesResponse, error) {
	p, problems, err := listAll(ctx, f, m, maxPageSize, func(ctx context.Context, c client) ([]*pb.RememberedRule, string, error) {
		response, err := c.ListRememberedRules(ctx, m)
		return response.GetRules(), response.GetNextPageToken(), err
	})
	return &pb.ListRememberedRulesResponse{Rules: p.items, NextPageToken: pageToken(p.next), Problems: problems}, err
}

func (f *Fleet) chosen(service string) []string {
	if service != "" {
		return []string{service}
	}
	return f.Peers.ApprovalServices()
}

type listRequest interface {
	GetService() string
	GetPageToken() string
}

type fetch[T listed] func(context.Context, client) (items []T, nextToken string, err error)

// listAll merges a page from each service, and reports those that give none.
func listAll[T listed](ctx context.Context, f *Fleet, m listRequest, size int, get fetch[T]) (page[T], []*pb.ServiceProblem, error) {
	before, err := parsePageToken(m.GetPageToken())
	if err != nil {
		return page[T]{}, nil, wire.Status(err)
	}
	services := f.chosen(m.GetService())
	pages, problems := make([]page[T], len(services)), make([]*pb.ServiceProblem, len(services))
	var asking sync.WaitGroup
	slots := make(chan struct{}, maxFanOut)
	for i, service := range services {
		slots <- struct{}{}
		asking.Go(func() {
			defer func() { <-slots }()
			var err error
			pages[i], err = listOne(ctx, f, service, before, get)
			problems[i] = wire.Problem(service, err)
		})
	}
	asking.Wait()
	return merge(pages, size), slices.DeleteFunc(problems, func(p *pb.ServiceProblem) bool { return p == nil }), nil
}

func listOne[T listed](ctx context.Context, f *Fleet, service string, before int64, get fetch[T]) (p page[T], err error) {
	ctx, cancel := context.WithTimeout(ctx, listPatience)
	defer cancel()
	var token string
	err = f.reach(ctx, service, func(ctx context.Context, c client) (err error) { p.items, token, err = get(ctx, c); return err })
	if err == nil && token != "" {
		p.next, err = parsePageToken(token)
	}
	if err == nil && (p.next >= before || slices.ContainsFunc(p.items, func(item T) bool { return !belongs(item, service) })) {
		err = call.Failf(codes.Internal, "%s answered with a page that is not its own or does not advance", service)
	}
	if err != nil {
		return page[T]{}, err
	}
	return p, nil
}
