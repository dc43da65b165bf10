//go:build interop

// Package grpc_test puts other people's gRPC clients and servers on either side of a sidecar pair.
package grpc_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const python = "../../../.tools/venv/bin/python"

const policy = `
version: 1
registry:
  tools: {subject: "spiffe://example.org/tools", origin: "https://@tools@", grants: ["grpc.testing.*", "ledger.*"]}
  agent: {subject: "spiffe://example.org/agent", roles: [agent]}
roles:
  agent: {can: ["tools/*"], cannot: [tools/ledger.Ledger.Erase]}
rules:
  - {id: open, tools: ["tools/*"], effect: allow}
  - {id: frozen, tools: ["tools/ledger.*"], effect: deny, when: 'args.account == "frozen"'}
`

// pair runs a server, whose last argument is its address, behind two sidecars.
// It returns the agent's address, and the file of the server's output.
func pair(t *testing.T, program string, args ...string) (address, output string) {
	bed := testbed.New(t, policy)
	log, err := os.Create(filepath.Join(t.TempDir(), "server.log"))
	testbed.Must(t, err)
	server := exec.CommandContext(t.Context(), program, append(args, bed.Address("server"))...)
	server.Stdout, server.Stderr = log, os.Stderr
	testbed.Must(t, server.Start())
	t.Cleanup(func() { _, _ = server.Wait(), log.Close() })
	spec := fleet.Service("tools", fleet.Settings{"grpc": bed.Address("server")})
	spec.Serve["forward_headers"] = []string{"x-grpc-test-echo-initial", "x-grpc-test-echo-trailing-bin"}
	bed.Start(spec)
	return bed.Agent("agent").Addr, log.Name()
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", program, args, err, output)
	}
	return string(output)
}

func TestGRPCGoCases(t *testing.T) {
	program := filepath.Join(t.TempDir(), "gocases")
	run(t, "go", "build", "-C", "gocases", "-o", program, ".")
	address, _ := pair(t, program, "serve")
	for name := range strings.FieldsSeq(`empty_unary large_unary client_streaming server_streaming ping_pong empty_stream
		timeout_on_sleeping_server cancel_after_begin cancel_after_first_response custom_metadata
		status_code_and_message special_status_message unimplemented_service unimplemented_method`) {
		t.Run(name, func(t *testing.T) { run(t, program, name, address) })
	}
}

func TestPythonAndGrpcurl(t *testing.T) {
	stubs := t.TempDir()
	t.Setenv("PYTHONPATH", stubs)
	run(t, python, "-m", "grpc_tools.protoc", "-Itestdata", "--python_out="+stubs, "--grpc_python_out="+stubs, "ledger.proto")
	address, output := pair(t, python, "server.py")

	run(t, python, "client.py", address)
	if seen, err := os.ReadFile(output); err != nil || string(seen) != "got \ngot missing\n" {
		t.Errorf("the server saw %q, %v", seen, err)
	}
	if got := run(t, "grpcurl", "-plaintext", address, "list", "ledger.Ledger"); got != "ledger.Ledger.Chat\nledger.Ledger.Get\nledger.Ledger.Repeat\nledger.Ledger.Sum\n" {
		t.Errorf("grpcurl lists %s", got)
	}
	if got := run(t, "grpcurl", "-plaintext", address, "describe"); !strings.Contains(got, "rpc CallTool") || strings.Contains(got, "Erase") {
		t.Errorf("grpcurl describes %s", got)
	}
	if got := run(t, "grpcurl", "-plaintext", "-d", `{"amount":"9007199254740992"} {"amount":1}`, address, "ledger.Ledger/Sum"); !strings.Contains(got, `"9007199254740993"`) {
		t.Errorf("grpcurl got %s", got)
	}
}
