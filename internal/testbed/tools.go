package testbed

import (
	"context"
	"crypto/rand"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/grpc"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/pkg/toolserver"
	pb "github.com/postern/postern/proto/postern/v1"
)

// Tools is a tool server in the test's own process that remembers every call.
type Tools struct {
	Addr string

	t      testing.TB
	server *grpc.Server
	mu     sync.Mutex
	calls  []*pb.CallToolRequest
}

// Echo returns tools that answer with their arguments.
func Echo(names ...string) []toolserver.Tool {
	var tools []toolserver.Tool
	for _, name := range names {
		tools = append(tools, toolserver.Tool{Name: name, Description: "About " + name, Run: func(_ context.Context, c *toolserver.Call) (any, error) {
			return jsontext.Value(c.GetArgumentsJson()), nil
		}})
	}
	return tools
}

// Tools starts a tool server.
func (b *Bed) Tools(tools ...toolserver.Tool) *Tools {
	b.t.Helper()
	s := &Tools{Addr: b.Address(rand.Text()), t: b.t}
	s.Start(tools...)
	b.t.Cleanup(s.Stop)
	return s
}

// Upstream returns the item of `serve.upstreams` for this server.
func (s *Tools) Upstream() fleet.Settings { return fleet.Settings{"grpc": s.Addr} }

// Start serves these tools at Addr, as after Stop.
func (s *Tools) Start(tools ...toolserver.Tool) {
	s.t.Helper()
	tools = slices.Clone(tools)
	for i, tool := range tools {
		tools[i].Run = func(ctx context.Context, c *toolserver.Call) (any, error) {
			s.mu.Lock()
			s.calls = append(s.calls, c.CallToolRequest)
			s.mu.Unlock()
			return tool.Run(ctx, c)
		}
	}
	l, err := net.Listen("tcp", s.Addr)
	Must(s.t, err)
	s.server = toolserver.New(tools...)
	go s.server.Serve(l) //nolint:errcheck // ends with Stop
}

// Stop drops the server and its calls in flight.
func (s *Tools) Stop() { s.server.Stop() }

// Calls returns every call that has reached a tool so far.
func (s *Tools) Calls() []*pb.CallToolRequest {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

// Saw fails the test unless exactly n calls have reached a tool so far.
func (s *Tools) Saw(n int) {
	s.t.Helper()
	if calls := s.Calls(); len(calls) != n {
		s.t.Fatalf("the tool server saw %d calls, want %d: %v", len(calls), n, calls)
	}
}
