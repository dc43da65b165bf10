package cli

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/postern/postern/internal/approval"
	"github.com/postern/postern/internal/contract"
	a2adoor "github.com/postern/postern/internal/door/a2a"
	grpcdoor "github.com/postern/postern/internal/door/grpc"
	"github.com/postern/postern/internal/gate"
	"github.com/postern/postern/internal/wire"
	pb "github.com/postern/postern/proto/postern/v1"
)

// openServe opens the half that serves tools: the upstreams, the inbound gate and the mTLS port.
func (s *sidecar) openServe(context.Context) error {
	serve := s.config.Serve
	if serve == nil {
		return nil
	}
	candidate, err := s.openCandidate()
	if err != nil {
		return err
	}
	db, err := s.openStore()
	if err != nil {
		return err
	}
	tools, err := s.serveUpstreams(db)
	if err != nil {
		return err
	}
	s.watchMismatches(tools)
	ledger, err := s.openLedger(db)
	if err != nil {
		return err
	}
	contracts := s.openContracts(db)
	s.measureApprovals(db)
	s.inbound = s.observers.Inbound(gate.NewInbound(s.gateParts(), gate.Service{
		Tools: s.observers.Tools(tools), Endpoint: serve.Endpoint, Headers: withTraceContext(serve.ForwardHeaders), JWKS: s.config.JWKS, Candidate: candidate,
		Ledger: ledger, Contracts: contracts, Draining: s.draining.Load, Named: s.audit.Rename,
	}))
	server := s.peerServer()
	pb.RegisterApprovalServiceServer(server, &approval.Service{Ledger: ledger, Gate: s.inbound, Draining: s.draining.Load})
	pb.RegisterAuditServiceServer(server, s.openTrail())
	pb.RegisterContractServiceServer(server, &contract.Service{Ledger: contracts, Gate: s.inbound})
	return s.listen("serve.listen", serve.Listen, server)
}

func (s *sidecar) peerServer() *grpcdoor.Server {
	// A connection keeps the certificates that it began with. Asking callers to
	// reconnect well within a certificate's life lets any gRPC client outlast a
	// rotation; calls in flight go on.
	self := s.identity.Self()
	age := min(max(self.NotAfter().Sub(self.NotBefore())/5, time.Second), 10*time.Minute)
	server := grpcdoor.NewServer(s.inbound, s.ready, s.inbound.Doorman(), grpc.Creds(s.identity.ServerCredentials()),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: age, Time: 3 * wire.PingInterval, Timeout: wire.PingInterval}))
	server.AcceptPeers(s.inbound)
	a2adoor.New(s.inbound, "").Register(server)
	pb.RegisterStatusServiceServer(server, s.statusService())
	return server
}
