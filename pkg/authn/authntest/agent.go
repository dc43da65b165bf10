package authntest

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/spiffe/go-spiffe/v2/proto/spiffe/workload"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/postern/postern/pkg/authn/devca"
)

// Agent is a SPIFFE Workload API on a Unix socket. It renews nothing by itself.
// Call its methods from the test's goroutine.
type Agent struct {
	t         testing.TB
	ca        *devca.CA
	ttl       time.Duration
	names     []string
	federated []*devca.CA
	socket    string
	stop      func()

	mu      sync.Mutex
	svids   *workload.X509SVIDResponse
	refusal error
	changed chan struct{} // closed when svids or refusal is replaced
}

// NewAgent starts an agent that offers an SVID, lasting ttl, for each name.
func NewAgent(t testing.TB, ca *devca.CA, ttl time.Duration, names ...string) *Agent {
	t.Helper()
	dir, err := os.MkdirTemp("", "agent") // t.TempDir can be too long for a socket's path
	check(t, err)
	a := &Agent{t: t, ca: ca, ttl: ttl, names: names, socket: filepath.Join(dir, "api.sock"), changed: make(chan struct{}), stop: func() {}}
	t.Cleanup(func() {
		a.Stop()
		check(t, os.RemoveAll(dir))
	})
	a.Rotate()
	a.Start()
	return a
}

// Addr returns the agent's address, as unix:///path.
func (a *Agent) Addr() string { return "unix://" + a.socket }

// Stop drops every connection and stops listening.
func (a *Agent) Stop() { a.stop() }

// Start listens again after [Agent.Stop], with the SVIDs of the last rotation.
func (a *Agent) Start() {
	a.t.Helper()
	listener, err := net.Listen("unix", a.socket)
	check(a.t, err)
	server := grpc.NewServer()
	workload.RegisterSpiffeWorkloadAPIServer(server, workloadAPI{agent: a})
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // it ends with Stop
	a.stop = func() {
		server.Stop()
		serving.Wait()
	}
}

// Rotate sends new SVIDs, with the bundles as the CAs have them now.
func (a *Agent) Rotate() {
	a.t.Helper()
	response := &workload.X509SVIDResponse{FederatedBundles: map[string][]byte{}}
	for _, name := range a.names {
		response.Svids = append(response.Svids, a.mint(name))
	}
	for _, ca := range a.federated {
		response.FederatedBundles["spiffe://"+ca.TrustDomain()] = a.roots(ca)
	}
	a.publish(response, nil)
}

// Federate replaces the foreign trust domains whose bundles are served, and rotates.
func (a *Agent) Federate(cas ...*devca.CA) {
	a.t.Helper()
	a.federated = cas
	a.Rotate()
}

// Refuse answers every request with code until the next rotation.
func (a *Agent) Refuse(code codes.Code) { a.publish(nil, status.Error(code, "no identity issued")) }

func (a *Agent) mint(name string) *workload.X509SVID {
	svid, err := a.ca.Mint(name, a.ttl)
	check(a.t, err)
	certs, key, err := svid.MarshalRaw()
	check(a.t, err)
	return &workload.X509SVID{SpiffeId: svid.ID.String(), X509Svid: certs, X509SvidKey: key, Bundle: a.roots(a.ca)}
}

func (a *Agent) roots(ca *devca.CA) (der []byte) {
	bundle, err := ca.Bundle()
	check(a.t, err)
	for _, root := range bundle.X509Authorities() {
		der = append(der, root.Raw...)
	}
	return der
}

func (a *Agent) publish(svids *workload.X509SVIDResponse, refusal error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	close(a.changed)
	a.svids, a.refusal, a.changed = svids, refusal, make(chan struct{})
}

// answer returns what a caller is told now, and a channel that closes when that changes.
func (a *Agent) answer(ctx context.Context) (*workload.X509SVIDResponse, <-chan struct{}, error) {
	if !slices.Contains(metadata.ValueFromIncomingContext(ctx, "workload.spiffe.io"), "true") {
		return nil, nil, status.Error(codes.InvalidArgument, "the security header is missing")
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.svids, a.changed, a.refusal
}

type workloadAPI struct {
	workload.UnimplementedSpiffeWorkloadAPIServer
	agent *Agent
}

func (w workloadAPI) FetchX509SVID(_ *workload.X509SVIDRequest, stream grpc.ServerStreamingServer[workload.X509SVIDResponse]) error {
	for {
		svids, changed, err := w.agent.answer(stream.Context())
		if err != nil {
			return err
		}
		if err := stream.Send(svids); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-stream.Context().Done():
			return nil
		}
	}
}

// FetchJWTSVID signs with the CA's token key, so its JWKS file verifies the result.
func (w workloadAPI) FetchJWTSVID(ctx context.Context, request *workload.JWTSVIDRequest) (*workload.JWTSVIDResponse, error) {
	svids, _, err := w.agent.answer(ctx)
	if err != nil {
		return nil, err
	}
	response := new(workload.JWTSVIDResponse)
	for _, svid := range svids.Svids {
		if request.SpiffeId != "" && request.SpiffeId != svid.SpiffeId {
			continue
		}
		token, err := w.agent.ca.Token(devca.Token{User: svid.SpiffeId, TTL: w.agent.ttl, Claims: map[string]any{"aud": request.Audience}})
		if err != nil {
			return nil, err
		}
		response.Svids = append(response.Svids, &workload.JWTSVID{SpiffeId: svid.SpiffeId, Svid: token})
	}
	return response, nil
}
