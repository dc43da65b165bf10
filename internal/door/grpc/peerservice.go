package grpc

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/authn"
	pb "github.com/postern/postern/proto/postern/v1"
)

// Announcer is the inbound gate, as other sidecars use it.
type Announcer interface {
	call.Gate
	// Announce returns what c's caller may know of the service.
	Announce(ctx context.Context, c *call.Call) (*call.Catalog, error)
}

// AcceptPeers adds PeerService. It belongs on the mTLS port alone.
func (s *Server) AcceptPeers(gate Announcer) {
	pb.RegisterPeerServiceServer(s, &peerService{gate: gate, draining: s.draining})
}

type peerService struct {
	pb.UnimplementedPeerServiceServer
	gate     Announcer
	draining <-chan struct{}
}

func (s *peerService) Announce(ctx context.Context, r *pb.AnnounceRequest) (*pb.AnnounceResponse, error) {
	caller, _ := authn.PeerFrom(ctx)
	catalog, err := s.gate.Announce(ctx, &call.Call{Peer: caller, Tool: r.GetMissing()})
	if err != nil {
		return nil, wire.Status(err)
	}
	if catalog.Version == r.GetVersion() {
		return &pb.AnnounceResponse{Version: catalog.Version}, nil
	}
	return &pb.AnnounceResponse{Version: catalog.Version, Announcement: wire.Announcement(catalog), Headers: catalog.Headers}, nil
}

// Relay leaves the stream to a goroutine, because only returning from here can
// end a stream that is waiting for its next call.
func (s *peerService) Relay(stream pb.PeerService_RelayServer) error {
	if err := stream.SendHeader(nil); err != nil {
		return err
	}
	r := &relay{peerService: s, stream: stream}
	r.caller, _ = authn.PeerFrom(stream.Context())
	done := make(chan error, 1)
	go func() { done <- r.serve() }()
	select {
	case err := <-done:
		return err
	case <-s.draining:
		if r.idle.CompareAndSwap(true, false) {
			return nil
		}
		return <-done
	}
}

// relay is one stream of calls from another sidecar.
type relay struct {
	*peerService
	stream pb.PeerService_RelayServer
	caller *authn.Peer
	// idle is true between calls. Whoever turns it off owns the stream: the
	// next call, or the drain. So a call is either answered or never begun.
	idle atomic.Bool
}

func (r *relay) serve() error {
	for first := true; ; first = false {
		request, err := r.stream.Recv()
		if errors.Is(err, io.EOF) || err == nil && !first && !r.idle.CompareAndSwap(true, false) {
			return nil
		}
		if status.Code(err) == codes.ResourceExhausted {
			_ = r.gate.Refuse(&call.Call{Peer: r.caller}, err) // for the record: gRPC has answered already
		}
		if err != nil {
			return err
		}
		if err := r.stream.Send(wire.RelayEnd(r.run(request))); err != nil || request.GetClientStreams() {
			return err
		}
		r.idle.Store(true)
		select {
		case <-r.draining:
			return nil
		default:
		}
	}
}

func (r *relay) run(request *pb.RelayRequest) (*call.Result, error) {
	ctx := r.stream.Context()
	if left := request.GetTimeoutNanos(); left != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(left))
		defer cancel()
	}
	c := wire.ParseRelayCall(request)
	c.Peer = r.caller
	if request.GetWantsEvents() {
		c.Emit = func(e call.Event) error { return r.stream.Send(wire.RelayEvent(e)) }
	}
	if request.GetClientStreams() {
		c.More = func() ([]byte, error) {
			next, err := r.stream.Recv()
			return next.GetArguments(), err
		}
	}
	return r.gate.Call(ctx, c)
}
