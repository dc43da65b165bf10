package cli

import (
	"context"
	"net/http"

	"github.com/postern/postern/internal/approval"
	"github.com/postern/postern/internal/contract"
	a2adoor "github.com/postern/postern/internal/door/a2a"
	grpcdoor "github.com/postern/postern/internal/door/grpc"
	mcpdoor "github.com/postern/postern/internal/door/mcp"
	"github.com/postern/postern/internal/gate"
	"github.com/postern/postern/internal/peer"
	"github.com/postern/postern/internal/trail"
	pb "github.com/postern/postern/proto/postern/v1"
)

// openAgent opens the half that makes calls: the outbound gate and its doors.
func (s *sidecar) openAgent(context.Context) error {
	agent := s.config.Agent
	if agent == nil {
		return nil
	}
	resolve := map[string][]string{}
	for origin, addresses := range s.config.Resolve {
		resolve[origin] = addresses
	}
	s.warnOfIdleCeiling()
	s.openOutbound(resolve)
	if err := s.openErrands(); err != nil {
		return err
	}
	if agent.Listen != "" {
		if err := s.listen("agent.listen", agent.Listen, s.agentServer()); err != nil {
			return err
		}
	}
	if agent.MCP != "" {
		return s.listen("agent.mcp", agent.MCP, s.agentHTTPServer())
	}
	return nil
}

func (s *sidecar) openOutbound(resolve map[string][]string) {
	peers := peer.NewPool(s.identity, resolve)
	s.onClose(peers.Close)
	s.outbound = s.observers.Outbound(gate.NewOutbound(s.gateParts(), peers, s.config.Agent.Ceiling))
}

func (s *sidecar) agentServer() *grpcdoor.Server {
	server := grpcdoor.NewServer(s.outbound, s.ready, nil)
	pb.RegisterStatusServiceServer(server, s.statusService())
	pb.RegisterContractServiceServer(server, &contract.Fleet{Peers: s.outbound, Policy: s.policy.Current, Errands: s.errands})
	pb.RegisterApprovalServiceServer(server, &approval.Fleet{Peers: s.outbound, Draining: s.draining.Load})
	pb.RegisterAuditServiceServer(server, &trail.Fleet{Peers: s.outbound})
	s.a2aDoor().Register(server)
	return server
}

func (s *sidecar) agentHTTPServer() *http.Server {
	mux, door := http.NewServeMux(), mcpdoor.New(s.outbound)
	mux.Handle("/", door) // which tells a client at any other path where MCP is served
	mux.Handle(a2adoor.Path, s.a2aDoor())
	server := s.httpServer(mux)
	server.RegisterOnShutdown(door.EndSubscriptions)
	return server
}
