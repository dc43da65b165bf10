//go:build interop

package spire_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/authn"
	pb "github.com/postern/postern/proto/postern/v1"
)

const federatedPolicy = `version: 1
registry:
  shop: {subject: "spiffe://example.org/shop", origin: "https://@shop@", grants: [read]}
  clerk: {subject: "spiffe://example.org/clerk", roles: [reader]}
  depot: {subject: "spiffe://partner.example/depot", origin: "https://@depot@", grants: [read]}
  courier: {subject: "spiffe://partner.example/courier", roles: [reader]}
roles:
  reader: {can: [shop/read, depot/read]}
tools:
  shop/read: {read_only: true}
  depot/read: {read_only: true}
`

// side is a trust domain with a service and an agent.
type side struct {
	*spire
	serviceName, agentName string
	other                  *side
	tools                  *testbed.Tools
	service, agent         *testbed.Sidecar
}

func twoSides(t *testing.T) (*testbed.Bed, []*side) {
	t.Parallel()
	b := testbed.New(t, federatedPolicy)
	ours := &side{spire: startSPIRE(t, b, "example.org"), serviceName: "shop", agentName: "clerk"}
	theirs := &side{spire: startSPIRE(t, b, "partner.example"), serviceName: "depot", agentName: "courier", other: ours}
	ours.other = theirs
	for _, s := range []*side{ours, theirs} {
		s.save("foreign.json", s.other.server("bundle", "show", "-format", "spiffe"))
	}
	return b, []*side{ours, theirs}
}

func (s *side) startSidecars(b *testbed.Bed, identify func(fleet.Spec) fleet.Spec) {
	s.tools = b.Tools(testbed.Echo("read")...)
	s.service = b.Start(identify(fleet.Service(s.serviceName, s.tools.Upstream())))
	s.agent = b.Start(identify(fleet.Agent(s.agentName)))
}

// fromFiles makes spec take its identity from files that the server has minted.
func (s *side) fromFiles(spec fleet.Spec) fleet.Spec {
	dir := s.path(spec.Name)
	testbed.Must(s.t, os.Mkdir(dir, 0o700))
	s.server("x509", "mint", "-spiffeID", s.id(spec.Name), "-write", dir)
	spec.More = fleet.Settings{"identity": fleet.Settings{
		"cert": dir + "/svid.pem", "key": dir + "/key.pem", "bundle": dir + "/bundle.pem",
		"federated": fleet.Settings{s.other.domain: s.path("foreign.json")},
	}}
	return spec
}

// sign uses the server's CA key for any ID at all, which SPIRE itself would refuse to do.
func (s *spire) sign(id string) *tls.Config {
	var stored struct {
		Keys map[string][]byte `json:"keys"`
	}
	testbed.Must(s.t, json.Unmarshal(must(os.ReadFile(s.path("server-keys.json"))), &stored))
	root, rootKey := must(authn.ReadCertificates(s.path("bootstrap.pem")))[0], must(x509.ParsePKCS8PrivateKey(stored.Keys["x509-CA-A"]))
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	leaf := must(x509.CreateCertificate(rand.Reader, &x509.Certificate{
		URIs: []*url.URL{must(url.Parse(id))}, KeyUsage: x509.KeyUsageDigitalSignature,
		NotBefore: time.Now().Add(-time.Minute), NotAfter: time.Now().Add(time.Hour),
	}, root, key.Public(), rootKey))
	// Only the sidecar's view of this certificate is under test.
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{leaf}, PrivateKey: key}}, InsecureSkipVerify: true}
}

func (s *side) callAs(caller *tls.Config) error {
	conn := must(wire.Dial(s.service.ServeAddr, credentials.NewTLS(caller)))
	defer conn.Close()
	_, err := pb.NewToolServiceClient(conn).CallTool(s.t.Context(), &pb.CallToolRequest{Tool: s.serviceName + "/read"})
	return err
}

// wantOnlyItsOwnCAToSpeakForIt has the other domain's CA sign this one's agent, and then its service.
func (s *side) wantOnlyItsOwnCAToSpeakForIt() {
	t, tool := s.t, s.serviceName+"/read"
	testbed.Must(t, s.callAs(s.other.sign(s.other.id(s.other.agentName))))
	testbed.Must(t, s.callAs(s.sign(s.id(s.agentName))))
	if s.callAs(s.other.sign(s.id(s.agentName))) == nil || s.callAs(s.sign(s.other.id(s.other.agentName))) == nil {
		t.Errorf("%s took a caller that the wrong domain had signed", s.serviceName)
	}
	s.tools.Saw(4)

	testbed.Must(t, s.service.Stop())
	impostor := grpc.NewServer(grpc.Creds(credentials.NewTLS(s.other.sign(s.id(s.serviceName)))), grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error {
		t.Errorf("the impostor of %s was sent a request", s.serviceName)
		return nil
	}))
	go impostor.Serve(must(net.Listen("tcp", s.service.ServeAddr))) //nolint:errcheck // ends with Stop
	defer impostor.Stop()
	for _, agent := range []*testbed.Sidecar{s.agent, s.other.agent} {
		testbed.Eventually(t, "the impostor is refused", func() bool {
			_, err := agent.Call(tool, `{}`)
			return err != nil && strings.Contains(err.Error(), "no root in the bundle of "+s.domain)
		})
	}
}

func wantFederation(t *testing.T, sides []*side) {
	for _, s := range sides {
		for _, agent := range []*testbed.Sidecar{s.agent, s.other.agent} {
			_, err := agent.Call(s.serviceName+"/read", `{}`)
			testbed.Must(t, err)
		}
		s.wantOnlyItsOwnCAToSpeakForIt()
	}
}

func TestFederationThroughTheWorkloadAPI(t *testing.T) {
	b, sides := twoSides(t)
	for _, s := range sides {
		partner := "spiffe://" + s.other.domain
		s.server("bundle", "set", "-id", partner, "-format", "spiffe", "-path", s.path("foreign.json"))
		s.register(s.serviceName, "-federatesWith", partner)
		s.register(s.agentName, "-federatesWith", partner)
		s.startAgent()
		s.startSidecars(b, s.fromAgent)
	}
	wantFederation(t, sides)
}

func TestFederationThroughFiles(t *testing.T) {
	b, sides := twoSides(t)
	for _, s := range sides {
		s.startSidecars(b, s.fromFiles)
	}
	wantFederation(t, sides)

	ours := sides[0]
	ours.save("shop/bundle.pem", ours.server("bundle", "show")+ours.other.server("bundle", "show"))
	if err := ours.service.Start(); err == nil || !strings.Contains(err.Error(), "a root of partner.example") {
		t.Errorf("with both domains' roots in one file: %v", err)
	}
	ours.service.Kill()
}
