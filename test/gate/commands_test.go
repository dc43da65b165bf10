package gate_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
)

func expect(t *testing.T, out testbed.Output, code int, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if out.Code != code || !strings.Contains(out.Stdout+out.Stderr, part) {
			t.Errorf("want exit %d and %q, got %+v", code, part, out)
		}
	}
}

func TestCommandsThroughASidecarAndDirectly(t *testing.T) {
	p := newPair(t, shopPolicy)
	for _, route := range [][]string{{"--addr", p.clerk.Addr}, {"--identity", "certs/clerk", "--policy", "policy.yaml"}} {
		run := func(args ...string) testbed.Output { return p.CLI(append(args, route...)...) }
		expect(t, run("call", "shop/read", `{"n":9007199254740993}`, "--json"), 0, `{"decision":"allow","result":{"n":9007199254740993},"receipt":"`)
		expect(t, run("call", "shop/read", `{"text":"\u001b[2J\u202e"}`), 0, `{"text":"\u001b[2J\u202e"}`)
		expect(t, run("call", "shop/ungranted", "--json"), 3, `{"decision":"deny","reason":"NOT_GRANTED","message":"`)
		expect(t, run("call", "shop/write", "--read-only"), 3, "denied (TOOL_NOT_FOUND)")
		expect(t, run("call", "read"), 2, "SERVICE/TOOL")
		expect(t, run("tools"), 0, "shop/read     read    About read")
		expect(t, run("services"), 0, "shop: reachable and trusted", "identity  spiffe://example.org/shop", "granted   read, write, unruled, tick")
		expect(t, run("status"), 0, "clerk, ready", "service   shop: reachable and trusted")
	}
	p.tools.Saw(4)
	expect(t, p.CLI("status", "-c", p.shop.ConfigFile(), "--json"), 0, `"name":"shop"`, `"ready":true`)
	expect(t, p.CLI("version"), 0, "sidecar ")
	expect(t, p.CLI("cal"), 2, `did you mean "call"`)
	expect(t, p.CLI("tools", "--addr", p.Address("nobody")), 1, "no sidecar answers")
	testbed.Must(t, p.shop.Stop())
	expect(t, p.CLI("call", "shop/read", "--addr", p.clerk.Addr), 1, "cannot reach service shop")
}

func TestTheAgentPortOnAUnixSocketSurvivesACrash(t *testing.T) {
	p := newPair(t, shopPolicy)
	dir, err := os.MkdirTemp("", "postern") // a test's own directory is too long for a socket
	testbed.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := "unix:" + filepath.Join(dir, "agent.sock")
	s := p.Start(fleet.Spec{Name: "socket", Identity: "clerk", Agent: fleet.Settings{"listen": socket}})
	s.Kill()
	testbed.Must(t, s.Start())
	expect(t, p.CLI("call", "shop/read", "--addr", socket), 0, "{}")
}

func TestRunNamesWhatIsWrong(t *testing.T) {
	p := newPair(t, shopPolicy)
	run := func(spec fleet.Spec) testbed.Output { return p.CLI("run", "-c", p.Add(spec).ConfigFile()) }
	expect(t, run(fleet.Spec{Name: "open", Agent: fleet.Settings{"listen": "0.0.0.0:7400"}}), 1, "sidecar.yaml:3", "127.0.0.1:7400")
	expect(t, run(fleet.Spec{Name: "taken", Agent: fleet.Settings{"listen": p.clerk.Addr}}), 1, "agent.listen", "in use")
	expect(t, run(fleet.Spec{Name: "bare", Agent: fleet.Settings{}, More: fleet.Settings{"identity": fleet.Settings{"dir": "."}}}), 1, "svid.pem")
	expect(t, p.CLI("run", "-c", p.clerk.ConfigFile()), 1, "another")
}
