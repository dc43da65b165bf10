//go:build interop

// Package grpcurl_test uses a pair of sidecars with nothing but grpcurl and reflection.
package grpcurl_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const policy = `version: 1
registry:
  shop: {subject: "spiffe://example.org/shop", origin: "https://@shop@", grants: [read]}
  clerk: {subject: "spiffe://example.org/clerk", roles: [clerk]}
roles:
  clerk: {can: [shop/*]}
tools:
  shop/read: {read_only: true}
`

func TestGrpcurlCompletesACall(t *testing.T) {
	b := testbed.New(t, policy)
	tools := b.Tools(testbed.Echo("read", "write")...)
	shop, clerk := b.Service("shop", tools), b.Agent("clerk")
	certs := filepath.Join(b.CA.Dir(), "clerk")
	// grpcurl matches host names, which an SVID has none of, so it cannot verify the server.
	direct := []string{"-insecure", "-cert", filepath.Join(certs, "svid.pem"), "-key", filepath.Join(certs, "svid_key.pem")}
	for address, flags := range map[string][]string{clerk.Addr: {"-plaintext"}, shop.ServeAddr: direct} {
		for _, c := range []struct{ data, method, want string }{
			{`{}`, "grpc.health.v1.Health/Check", `"SERVING"`},
			{`{}`, "postern.v1.ToolService/ListTools", `"shop/read"`},
			{`{"tool": "shop/read", "arguments_json": "{\"n\": 7}"}`, "postern.v1.ToolService/CallTool", `{\"n\":7}`},
			{`{"tool": "shop/write"}`, "postern.v1.ToolService/CallTool", `"reason": "NOT_GRANTED"`},
		} {
			out, err := exec.Command("grpcurl", append(flags, "-d", c.data, address, c.method)...).CombinedOutput()
			if !strings.Contains(string(out), c.want) {
				t.Errorf("%s %s: want %s, got %v: %s", address, c.method, c.want, err, out)
			}
		}
	}
	tools.Saw(2)
}
