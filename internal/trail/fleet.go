package trail

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/postern/postern/internal/fanout"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/authn"
	pb "github.com/postern/postern/proto/postern/v1"
)

// Peers is what the Fleet needs of the outbound gate.
type Peers interface {
	fanout.Peers
	// AuditedServices names the services that may have something for this sidecar to read.
	AuditedServices() []string
	// Replicas returns a service's addresses, and ReachReplica is Reach for one of them.
	Replicas(ctx context.Context, service string) []string
	ReachReplica(ctx context.Context, service, address string, use func(context.Context, grpc.ClientConnInterface) error) error
}

// Fleet is the AuditService of the agent port. It has no authority of its own, and
// never shows this sidecar's log, which holds details that its agent must not see.
type Fleet struct {
	pb.UnimplementedAuditServiceServer
	Peers Peers
}

// Each replica has a log of its own, so a service with several is asked as "SERVICE at ADDRESS" for each.
const at = " at "

func serviceOf(target string) string {
	service, _, _ := strings.Cut(target, at)
	return service
}

// byReplica is a fanout.Peers for such targets.
type byReplica struct{ Peers }

func (p byReplica) Reach(ctx context.Context, target string, use func(context.Context, grpc.ClientConnInterface) error) error {
	if service, address, one := strings.Cut(target, at); one {
		return p.ReachReplica(ctx, service, address, use)
	}
	return p.Peers.Reach(ctx, target, use)
}

func (f *Fleet) targets(ctx context.Context, service string) []string {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	services := fanout.Chosen(service, f.Peers.AuditedServices())
	targets := make([][]string, len(services))
	var looking sync.WaitGroup
	for i, service := range services {
		looking.Go(func() {
			for _, address := range f.Peers.Replicas(ctx, service) {
				targets[i] = append(targets[i], service+at+address)
			}
			if len(targets[i]) < 2 {
				targets[i] = []string{service}
			}
		})
	}
	looking.Wait()
	return slices.Concat(targets...)
}

// anyTarget is a request whose choice of service has been made already.
type anyTarget struct{ fanout.Request }

func (anyTarget) GetService() string { return "" }

// ListRecords implements pb.AuditServiceServer.
func (f *Fleet) ListRecords(ctx context.Context, m *pb.ListRecordsRequest) (*pb.ListRecordsResponse, error) {
	page, problems, err := fanout.Listing[*pb.AuditRecord]{
		Fetch: func(ctx context.Context, conn grpc.ClientConnInterface) ([]*pb.AuditRecord, string, error) {
			response, err := pb.NewAuditServiceClient(conn).ListRecords(ctx, m)
			return response.GetRecords(), response.GetNextPageToken(), err
		},
		Belongs: func(r *pb.AuditRecord, target string) bool { return r.GetPosition().GetService() == serviceOf(target) },
	}.All(ctx, byReplica{f.Peers}, f.targets(ctx, m.GetService()), anyTarget{m}, fanout.PageSize(m.GetPageSize()))
	records := distinct(page.Items, func(r *pb.AuditRecord) string { return r.GetPosition().GetService() + r.GetPosition().GetHash() })
	return &pb.ListRecordsResponse{Records: records, NextPageToken: page.NextToken(), Problems: problems}, err
}

// distinct drops repeats, which come of a replica that has two addresses.
func distinct[T any](items []T, key func(T) string) []T {
	seen := map[string]bool{}
	return slices.DeleteFunc(items, func(item T) bool {
		defer func() { seen[key(item)] = true }()
		return seen[key(item)]
	})
}

type aboutLog interface {
	GetService() string
	GetLog() string
}

// gather asks each replica, and keeps what it says of its own service.
func gather[T aboutLog](ctx context.Context, f *Fleet, service string, ask func(context.Context, pb.AuditServiceClient) ([]T, error)) ([]T, []*pb.ServiceProblem) {
	targets := f.targets(ctx, service)
	answers := make([][]T, len(targets))
	errs := fanout.Each(ctx, byReplica{f.Peers}, targets, fanout.ListPatience, func(ctx context.Context, i int, conn grpc.ClientConnInterface) error {
		items, err := ask(ctx, pb.NewAuditServiceClient(conn))
		answers[i] = slices.DeleteFunc(items, func(item T) bool { return item.GetService() != serviceOf(targets[i]) })
		return err
	})
	return distinct(slices.Concat(answers...), func(item T) string { return item.GetService() + "/" + item.GetLog() }), fanout.Problems(targets, errs)
}

// CountDecisions implements pb.AuditServiceServer.
func (f *Fleet) CountDecisions(ctx context.Context, m *pb.CountDecisionsRequest) (*pb.CountDecisionsResponse, error) {
	logs, problems := gather(ctx, f, m.GetService(), func(ctx context.Context, c pb.AuditServiceClient) ([]*pb.LogCounts, error) {
		response, err := c.CountDecisions(ctx, m)
		return response.GetLogs(), err
	})
	return &pb.CountDecisionsResponse{Logs: logs, Problems: problems}, nil
}

// VerifyLogs implements pb.AuditServiceServer.
func (f *Fleet) VerifyLogs(ctx context.Context, m *pb.VerifyLogsRequest) (*pb.VerifyLogsResponse, error) {
	logs, problems := gather(ctx, f, m.GetService(), func(ctx context.Context, c pb.AuditServiceClient) ([]*pb.LogCheck, error) {
		response, err := c.VerifyLogs(ctx, m)
		return response.GetLogs(), err
	})
	return &pb.VerifyLogsResponse{Logs: logs, Problems: problems}, nil
}

// DescribeAccess implements pb.AuditServiceServer. An identity comes from the handshake, never from the answer.
func (f *Fleet) DescribeAccess(ctx context.Context, m *pb.DescribeAccessRequest) (*pb.DescribeAccessResponse, error) {
	services, problems := gather(ctx, f, m.GetService(), func(ctx context.Context, c pb.AuditServiceClient) ([]*pb.ServiceAccess, error) {
		var other peer.Peer
		response, err := c.DescribeAccess(ctx, m, grpc.Peer(&other))
		proved, _ := authn.PeerOf(other.AuthInfo)
		for _, access := range response.GetServices() {
			if access.Identity, access.IdentityIssued = wire.Identity(proved), nil; proved != nil {
				access.IdentityIssued = timestamppb.New(proved.NotBefore())
			}
		}
		return response.GetServices(), err
	})
	return &pb.DescribeAccessResponse{Services: services, Problems: problems}, nil
}
