// Package grpc is the door for gRPC callers, on the agent port and on the mTLS port.
package grpc

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/tap"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/authn"
	pb "github.com/postern/postern/proto/postern/v1"
)

// Gate is what the door needs of either gate.
type Gate interface {
	call.Gate
	// Discover reports on c's service, on the one that claims names, or else on all.
	Discover(ctx context.Context, c *call.Call, claims *call.Catalog) ([]*call.Report, error)
}

// Server is one gRPC port. More services may be registered before Serve.
type Server struct {
	*grpc.Server
	draining chan struct{}
}

// NewServer returns a port with ToolService, plain gRPC, health and reflection.
// doorman, if not nil, judges each request by its connection alone, before any message is read.
func NewServer(gate Gate, ready func() bool, doorman func(context.Context) error, options ...grpc.ServerOption) *Server {
	options = append(options, grpc.InTapHandle(func(ctx context.Context, info *tap.Info) (context.Context, error) { // gRPC allows only one
		err := screenPath(ctx, gate, info.FullMethodName)
		if err == nil && doorman != nil {
			err = doorman(ctx)
		}
		return ctx, wire.Status(err)
	}))
	s := &Server{Server: grpc.NewServer(slices.Concat(wire.ServerOptions(), plainOptions(gate), options)...), draining: make(chan struct{})}
	pb.RegisterToolServiceServer(s, &toolService{gate: gate})
	grpc_health_v1.RegisterHealthServer(s, &health{server: s, ready: ready})
	registerReflection(s, gate)
	return s
}

// Shutdown takes no more calls, and waits for those in flight until ctx ends.
func (s *Server) Shutdown(ctx context.Context) error {
	close(s.draining)
	defer context.AfterFunc(ctx, s.Stop)()
	s.GracefulStop()
	return ctx.Err()
}

// identify adds to c who is calling and what their headers say.
func identify(ctx context.Context, gate call.Gate, c *call.Call) error {
	c.Peer, _ = authn.PeerFrom(ctx) // the agent port has none
	headers, _ := metadata.FromIncomingContext(ctx)
	named := c.Service
	if err := c.ReadHeaders(headers); err != nil {
		return gate.Refuse(c, err)
	}
	if named != "" && c.Service != named {
		return gate.Refuse(c, errors.New(call.HeaderService+" contradicts the service that the request names"))
	}
	return nil
}
