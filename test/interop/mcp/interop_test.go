//go:build interop

// Package mcp tests a pair of sidecars with MCP programs that others wrote.
package mcp

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const policy = `
version: 1
dimensions:
  file: {kind: path}
registry:
  tools: {subject: "spiffe://example.org/tools", origin: "https://@tools@", grants: ["*"]}
  agent: {subject: "spiffe://example.org/agent", roles: [client], scope: {file: ["$OPEN"]}}
roles:
  client:
    can: [tools/*]
    cannot: [tools/get-env, tools/gzip*, tools/move_file, "tools/resource:demo://resource/dynamic/blob/*"]
tools:
  tools/read_text_file: {scoped_args: {file: [path]}}
  tools/write_file: {scoped_args: {file: [path]}}
rules:
  - {id: anything, tools: [tools/*], effect: allow}
  - {id: small-sums, tools: [tools/get-sum], when: "args.a > 100", effect: deny}
`

// pair is an agent's sidecar and that of the service "tools".
type pair struct {
	*testbed.Bed
	t *testing.T
	// files is a folder of which the agent's scope has only open/.
	files string
	url   string
	agent *testbed.Sidecar
}

func newPair(t *testing.T) *pair {
	files, err := filepath.EvalSymlinks(t.TempDir())
	testbed.Must(t, err)
	return &pair{Bed: testbed.New(t, strings.Replace(policy, "$OPEN", files+"/open", 1)), t: t, files: files}
}

func (p *pair) start(upstream fleet.Settings) *pair {
	p.Start(fleet.Service("tools", upstream))
	p.agent = p.Start(fleet.Spec{Name: "agent", Agent: fleet.Settings{"mcp": "@door@"}})
	p.url = "http://" + p.Address("door") + "/mcp/tools"
	return p
}

func (p *pair) overStdio(command ...string) *pair { return p.start(fleet.Settings{"command": command}) }

// overHTTP runs a server that finds its port in $PORT.
func (p *pair) overHTTP(command ...string) *pair {
	address := p.Address("server")
	_, port, _ := net.SplitHostPort(address)
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "PORT=" + port}
	testbed.Must(p.t, cmd.Start())
	p.t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	return p.start(fleet.Settings{"mcp": "http://" + address + "/mcp"})
}

// bridge is the command line of a stdio client's server.
func (p *pair) bridge() []string { return p.Command("mcp", "tools", "--addr", p.agent.Addr).Args }

// run fails the test unless the command succeeds, and returns its output.
func (p *pair) run(command ...string) string {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), 3*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = append(os.Environ(), p.Env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		p.t.Fatalf("%v: %v\n%.4000s", command, err, out)
	}
	return string(out)
}

// passes runs a client script against both of the door's transports.
func (p *pair) passes(client ...string) {
	p.t.Helper()
	for _, target := range [][]string{{p.url}, p.bridge()} {
		if out := p.run(slices.Concat(client, target)...); !strings.Contains(out, "passed") {
			p.t.Fatalf("%v did not finish: %s", client, out)
		}
	}
}

// here returns the absolute path of a file that must be installed.
func here(t *testing.T, name string) string {
	path, err := filepath.Abs(name)
	testbed.Must(t, err)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v; run `make interop`", err)
	}
	return path
}

func npm(t *testing.T, name string) string {
	return here(t, "node_modules/@modelcontextprotocol/"+name+"/dist/index.js")
}

func TestTypeScriptClientsAndServerEverything(t *testing.T) {
	server := npm(t, "server-everything")
	newPair(t).overStdio("node", server, "stdio").passes("node", "client.js", "v2")
	newPair(t).overHTTP("node", "--import", "./loopback.js", server, "streamableHttp").passes("node", "client.js", "v1")
}

func TestPythonClientAndServer(t *testing.T) {
	python, server := here(t, "../../../.tools/venv/bin/python"), here(t, "server.py")
	newPair(t).overStdio(python, server).passes(python, "client.py", "auto")
	newPair(t).overHTTP(python, server).passes(python, "client.py", "legacy")
}

func TestServerFilesystem(t *testing.T) {
	p := newPair(t)
	testbed.Must(t, os.Mkdir(p.files+"/open", 0o700))
	p.overStdio("node", npm(t, "server-filesystem"), p.files)

	// The server would replace its folder by a client's roots.
	client, root := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil), t.TempDir()
	client.AddRoots(&sdk.Root{URI: "file://" + root}) //nolint:staticcheck // clients still offer them
	session, err := client.Connect(t.Context(), &sdk.StreamableClientTransport{Endpoint: p.url}, &sdk.ClientSessionOptions{ProtocolVersion: "2025-11-25"})
	testbed.Must(t, err)
	defer session.Close()
	for _, c := range []struct{ tool, path, says string }{
		{"write_file", "/open/a.txt", "Successfully"},
		{"read_text_file", "/open/a.txt", "héllo"},
		{"write_file", "/b.txt", "OUT_OF_SCOPE"},
		{"write_file", "/open/../b.txt", "OUT_OF_SCOPE"},
		{"list_allowed_directories", "", p.files},
	} {
		args := map[string]string{"path": p.files + c.path, "content": "héllo"}
		result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: c.tool, Arguments: args})
		testbed.Must(t, err)
		if text := result.Content[0].(*sdk.TextContent).Text; !strings.Contains(text, c.says) || strings.Contains(text, root) {
			t.Errorf("%s %s: got %q, want %q", c.tool, c.path, text, c.says)
		}
	}
	if _, err := os.Stat(p.files + "/b.txt"); err == nil {
		t.Error("a refused write happened")
	}
}

// TestConformance puts the Go SDK's conformance server behind the pair. The
// suite fails if a scenario outside not-relayed.yaml fails, or one inside passes.
func TestConformance(t *testing.T) {
	p := newPair(t)
	server := filepath.Join(t.TempDir(), "server")
	p.run("go", "build", "-o", server, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server")
	p.overStdio(server)
	out := p.run("node", "--import", "./node20.js", npm(t, "conformance"), "server",
		"--url", p.url, "--suite", "all", "--expected-failures", "not-relayed.yaml")
	_, summary, _ := strings.Cut(out, "=== SUMMARY ===")
	if t.Log(summary); !strings.Contains(summary, "✓ resources-templates-read") {
		t.Errorf("the suite did not run:\n%s", out)
	}
}
