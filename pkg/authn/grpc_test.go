package authn_test

import (
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"testing"

	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/authn/authntest"
)

func TestBothEndsLearnTheOther(t *testing.T) {
	t.Parallel()
	ca := authntest.NewCA(t, "example.org")
	agent := authntest.NewSource(t, ca, "ns/shop/agent")
	s := serve(t, authntest.NewSource(t, ca, "refund"))
	conn := s.dial(agent)
	defer conn.Close()

	service := must(call(conn))
	caller := s.caller.Load()
	if service.Subject() != "spiffe://example.org/refund" || caller.Subject() != "spiffe://example.org/ns/shop/agent" {
		t.Fatalf("%s called %s", caller.Subject(), service.Subject())
	}
	spki := must(x509.MarshalPKIXPublicKey(must(agent.SVID()).PrivateKey.Public()))
	if want := fmt.Sprintf("%x", sha256.Sum256(spki)); caller.KeyHash() != want {
		t.Errorf("key hash %s, want %s", caller.KeyHash(), want)
	}
	if must(call(conn)) != service || s.caller.Load() != caller {
		t.Error("a second call on the connection has another *Peer")
	}
	stream := must(grpc_health_v1.NewHealthClient(conn).Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{}))
	if got, _ := authn.PeerFrom(stream.Context()); got != service {
		t.Error("a client stream's context does not give the server")
	}
	if _, ok := authn.PeerFrom(t.Context()); ok {
		t.Error("a context with no connection has a peer")
	}
}
