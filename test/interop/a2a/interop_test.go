//go:build interop

// Package a2a_test runs Python's a2a-sdk on both sides of a pair of sidecars.
package a2a_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"github.com/postern/postern/internal/a2awire"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const policy = `
version: 1
registry:
  clerk: {subject: spiffe://example.org/clerk, origin: https://@clerk@, grants: [echo, ask, secret, tasks.*], card_keys: ["%x"]}
  ann: {subject: spiffe://example.org/ann, roles: [caller], scope: {shop: [a]}}
  bob: {subject: spiffe://example.org/bob, roles: [caller]}
roles:
  caller: {can: [clerk/echo, clerk/ask, clerk/tasks.*]}
tools:
  clerk/echo: {scoped_args: {shop: [shop]}}
rules:
  - {id: open, tools: [clerk/*], effect: allow}
`

func python(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), filepath.Join("..", "..", "..", ".tools", "venv", "bin", "python"), args...)
	cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
	return cmd
}

// signingKey makes the key with which the agent signs its card.
func signingKey(t *testing.T) (file, jwk string, hash [sha256.Size]byte) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testbed.Must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	testbed.Must(t, err)
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	testbed.Must(t, err)
	text, err := jose.JSONWebKey{Key: key.Public()}.MarshalJSON()
	testbed.Must(t, err)
	file = filepath.Join(t.TempDir(), "key.pem")
	testbed.Must(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	return file, string(text), sha256.Sum256(public)
}

func startAgent(t *testing.T, web, rpc, keyFile, jwk string) {
	server := python(t, "server.py", web, rpc, keyFile, jwk)
	testbed.Must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	testbed.Eventually(t, "the agent listens", func() bool {
		conn, err := net.Dial("tcp", web)
		return err == nil && conn.Close() == nil
	})
}

func TestPythonClientsReachAPythonAgentWithASignedCard(t *testing.T) {
	for _, binding := range []string{"jsonrpc", "grpc"} {
		t.Run("to "+binding, func(t *testing.T) {
			keyFile, jwk, hash := signingKey(t)
			bed := testbed.New(t, fmt.Sprintf(policy, hash))
			startAgent(t, bed.Address("web"), bed.Address("rpc"), keyFile, jwk)
			upstream := fleet.Settings{"a2a": "http://@web@"}
			if binding == "grpc" {
				upstream = fleet.Settings{"a2a": "http://@rpc@", "binding": binding, "card": "http://@web@" + a2awire.CardPath}
			}
			bed.Start(fleet.Service("clerk", upstream))
			for _, name := range []string{"ann", "bob"} {
				bed.Start(fleet.Spec{Name: name, Agent: fleet.Settings{"mcp": "@" + name + "/http@"}})
			}
			for _, door := range []string{"JSONRPC", "GRPC"} {
				t.Run("from "+door, func(t *testing.T) {
					testbed.Must(t, python(t, "client.py", bed.Expand("http://@ann/http@/a2a/clerk"), bed.Expand("http://@bob/http@/a2a/clerk"), door).Run())
				})
			}
		})
	}
}
