//go:build interop

// Package clients_test runs the Python client, installed from its wheel, and the example agents against real sidecars.
package clients_test

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/authn/devca"
	"github.com/postern/postern/pkg/toolserver"
	pb "github.com/postern/postern/proto/postern/v1"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const root = "../../.."

func read(t *testing.T, path ...string) []byte {
	text, err := os.ReadFile(filepath.Join(path...))
	testbed.Must(t, err)
	return text
}

// shell returns a command line that runs at the repository's root, with the tools' Python first in its path.
func shell(t *testing.T, line string, env ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", `PATH="$PWD/.tools/venv/bin:$PATH"; `+line)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = root, append(os.Environ(), env...), t.Output(), t.Output()
	return cmd
}

// install builds the wheel and installs it, and returns the variable with which Python finds it.
func install(t *testing.T) string {
	dir := t.TempDir()
	testbed.Must(t, shell(t, `cd clients/python; python3 -m hatchling build -t wheel -d "$DIR"
		python3 -m pip install --quiet --disable-pip-version-check --no-index --no-deps --target "$DIR/site" "$DIR"/*.whl`, "DIR="+dir).Run())
	return "PYTHONPATH=" + filepath.Join(dir, "site")
}

func TestThePythonMessagesAreCurrent(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testbed.Must(t, shell(t, `clients/python/generate.sh "$DIR"`, "DIR="+dir).Run())
	files, err := os.ReadDir(filepath.Join(dir, "postern/v1"))
	testbed.Must(t, err)
	for _, f := range files {
		if !bytes.Equal(read(t, dir, "postern/v1", f.Name()), read(t, root, "clients/python/src/postern/v1", f.Name())) {
			t.Errorf("%s is out of date: run clients/python/generate.sh", f.Name())
		}
	}
}

func TestThePythonClient(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t, string(read(t, root, "clients/python/tests/policy.yaml")))
	var tools *testbed.Tools
	// runs lets the Python tests see what has reached the tool server.
	runs := toolserver.Tool{Name: "runs", Run: func(_ context.Context, c *toolserver.Call) (any, error) {
		return len(slices.DeleteFunc(tools.Calls(), func(seen *pb.CallToolRequest) bool {
			return seen.GetTool() == "runs" || seen.GetOptions().GetSession() != c.GetOptions().GetSession()
		})), nil
	}}
	tools = bed.Tools(append(testbed.Echo("read", "write", "pay", "ship", "hidden"), runs, broken, hang)...)
	spec := fleet.Service("shop", tools.Upstream(), fleet.Settings{"mcp": serveSorry(t)})
	spec.More = fleet.Settings{"jwks": fleet.Settings{devca.DefaultIssuer: bed.CA.JWKSFile()}}
	bed.Start(spec)
	env := []string{install(t), "TOKEN=" + token(t, bed, devca.Token{User: "ann", Roles: []string{"clerk"}})}
	for _, name := range []string{"clerk", "boss", "portal"} {
		env = append(env, strings.ToUpper(name)+"="+bed.Agent(name).Addr)
	}
	testbed.Must(t, shell(t, "exec python3 -m pytest -q -p no:cacheprovider clients/python/tests", append(env, "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1")...).Run())
}

func token(t *testing.T, bed *testbed.Bed, claims devca.Token) string {
	signed, err := bed.CA.Token(claims)
	testbed.Must(t, err)
	return signed
}

var broken = toolserver.Tool{Name: "broken", Run: func(context.Context, *toolserver.Call) (any, error) {
	return nil, status.Error(codes.NotFound, "no such order")
}}

var hang = toolserver.Tool{Name: "hang", Run: func(ctx context.Context, _ *toolserver.Call) (any, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}}

// serveSorry starts an MCP server whose one tool reports an error in its result.
func serveSorry(t *testing.T) string {
	server := mcp.NewServer(&mcp.Implementation{Name: "sorry"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "sorry"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return nil, nil, errors.New("out of stock")
	})
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(func() { web.CloseClientConnections(); web.Close() })
	return web.URL
}
