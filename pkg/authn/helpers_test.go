package authn_test

import (
	"context"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"

	"github.com/postern/postern/pkg/authn"
)

const patience = 30 * time.Second

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func write(t testing.TB, path string, parts ...[]byte) {
	t.Helper()
	var data []byte
	for _, part := range parts {
		data = append(data, part...)
	}
	check(t, os.WriteFile(path, data, 0o600))
}

func read(path string) []byte { return must(os.ReadFile(path)) }

func open(t testing.TB, files authn.Files) *authn.Source {
	t.Helper()
	source, err := authn.OpenFiles(files, nil)
	check(t, err)
	t.Cleanup(source.Close)
	return source
}

// server checks its caller on every call, as a gate does.
type server struct {
	grpc_health_v1.UnimplementedHealthServer
	addr   string
	caller atomic.Pointer[authn.Peer] // of the last call that was let in
}

func (s *server) Check(ctx context.Context, _ *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	caller, _ := authn.PeerFrom(ctx)
	if err := caller.Valid(time.Now()); err != nil {
		return nil, err
	}
	s.caller.Store(caller)
	return &grpc_health_v1.HealthCheckResponse{}, nil
}

func serve(t testing.TB, source *authn.Source) *server {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	s := &server{addr: listener.Addr().String()}
	g := grpc.NewServer(grpc.Creds(source.ServerCredentials()))
	grpc_health_v1.RegisterHealthServer(g, s)
	go func() { _ = g.Serve(listener) }()
	t.Cleanup(g.Stop)
	return s
}

func (s *server) dial(source *authn.Source) *grpc.ClientConn {
	return must(grpc.NewClient(s.addr, grpc.WithTransportCredentials(source.ClientCredentials()), grpc.WithNoProxy()))
}

// call returns who answered.
func call(conn *grpc.ClientConn) (*authn.Peer, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var other peer.Peer
	_, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{}, grpc.Peer(&other))
	answered, _ := authn.PeerOf(other.AuthInfo)
	return answered, err
}

// callOnce makes a handshake and one call.
func (s *server) callOnce(source *authn.Source) error {
	conn := s.dial(source)
	defer conn.Close()
	_, err := call(conn)
	return err
}
