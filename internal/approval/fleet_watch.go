package approval

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/postern/postern/internal/fanout"
	"github.com/postern/postern/internal/wire"
	pb "github.com/postern/postern/proto/postern/v1"
)

// rewatchInterval is the pause before a service is watched again.
const rewatchInterval = time.Second

// WatchApprovals implements pb.ApprovalServiceServer. It follows the registry as services come and go.
func (f *Fleet) WatchApprovals(m *pb.WatchApprovalsRequest, stream grpc.ServerStreamingServer[pb.WatchApprovalsResponse]) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	events, watched := make(chan *pb.WatchApprovalsResponse), map[string]context.CancelFunc{}
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for f.follow(ctx, m, watched, events); !f.Draining(); {
		select {
		case event := <-events:
			if err := stream.Send(event); err != nil {
				return err
			}
		case <-ticker.C:
			f.follow(ctx, m, watched, events)
		case <-ctx.Done():
			return wire.Status(ctx.Err())
		}
	}
	return wire.Status(errDraining)
}

// follow starts and stops watches until there is one for each chosen service.
func (f *Fleet) follow(ctx context.Context, m *pb.WatchApprovalsRequest, watched map[string]context.CancelFunc, events chan<- *pb.WatchApprovalsResponse) {
	services := slices.Sorted(slices.Values(fanout.Chosen(m.GetService(), f.Peers.ApprovalServices())))
	for service, stop := range watched {
		if _, chosen := slices.BinarySearch(services, service); !chosen {
			stop()
			delete(watched, service)
		}
	}
	for _, service := range services {
		if watched[service] == nil {
			ctx, stop := context.WithCancel(ctx)
			watched[service] = stop
			go (&watch{fleet: f, service: service, request: m, events: events}).keep(ctx)
		}
	}
}

// watch passes on the events of one service.
type watch struct {
	fleet   *Fleet
	service string
	request *pb.WatchApprovalsRequest
	events  chan<- *pb.WatchApprovalsResponse
	// problem was reported last, and is not over.
	problem *pb.ServiceProblem
}

func (w *watch) keep(ctx context.Context) {
	for ctx.Err() == nil {
		if problem := wire.Problem(w.service, w.fleet.reach(ctx, w.service, w.receive)); !proto.Equal(problem, w.problem) {
			w.problem = problem
			w.send(ctx, &pb.WatchApprovalsResponse{Event: &pb.WatchApprovalsResponse_Problem{Problem: problem}})
		}
		select {
		case <-time.After(rewatchInterval):
		case <-ctx.Done():
		}
	}
}

func (w *watch) receive(ctx context.Context, c client) error {
	stream, err := c.WatchApprovals(ctx, w.request)
	for err == nil {
		var event *pb.WatchApprovalsResponse
		if event, err = stream.Recv(); event.GetWatching() == w.service || belongs(event.GetApproval(), w.service) {
			w.problem = nil
			w.send(ctx, event)
		}
	}
	return err
}

func (w *watch) send(ctx context.Context, event *pb.WatchApprovalsResponse) {
	if ctx.Err() != nil {
		return
	}
	select {
	case w.events <- event:
	case <-ctx.Done():
	}
}
