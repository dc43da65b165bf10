package gate_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
)

func TestStatusNamesAToolThatDiffersFromItsPin(t *testing.T) {
	stale := "shop/read: {read_only: true, pin: 'sha256:" + strings.Repeat("0", 64) + "'}"
	p := newPair(t, edited(t, "shop/read: {read_only: true}", stale))
	out := p.CLI("status", "-c", p.shop.ConfigFile())
	expect(t, out, 1, "shop, ready", "PROBLEM   pins:", `"read" is now sha256:`)

	_, rest, _ := strings.Cut(out.Stdout, "is now ")
	pin, _, _ := strings.Cut(rest, ";")
	p.SetPolicy(edited(t, "shop/read: {read_only: true}", "shop/read: {read_only: true, pin: '"+pin+"'}"), p.shop, p.clerk)
	expect(t, p.CLI("status", "-c", p.shop.ConfigFile()), 0, "shop, ready")
	mustCall(t, p.clerk.Client, "shop/read", `{}`)
}

func TestStatusNamesAMissingKeySet(t *testing.T) {
	p := newPair(t, shopPolicy)
	keys := filepath.Join(t.TempDir(), "keys.json")
	s := p.Start(fleet.Spec{
		Name: "keyless", Identity: "shop", Serve: fleet.Settings{"upstreams": []fleet.Settings{p.tools.Upstream()}},
		More: fleet.Settings{"jwks": fleet.Settings{"https://login.example": keys}},
	})
	expect(t, p.CLI("status", "-c", s.ConfigFile()), 1, "PROBLEM   jwks:", "keys.json")
	testbed.Must(t, os.WriteFile(keys, []byte(`{"keys":[]}`), 0o600))
	expect(t, p.CLI("status", "-c", s.ConfigFile()), 0, "shop, ready")
}

func TestAMisspelledCeilingIsLogged(t *testing.T) {
	p := newPair(t, shopPolicy)
	s := p.Start(fleet.Spec{Name: "capped", Identity: "clerk", Agent: fleet.Settings{"ceiling": []string{"shpo/*", "shop/read", "sh*"}}})
	if log := s.Log(); strings.Count(log, "names no registered service") != 1 || !strings.Contains(log, "shpo/*") {
		t.Errorf("want one warning, of shpo/*, in %s", log)
	}
}

func TestAServiceThatIsDownDoesNotReadAsAPolicyThatGrantsNothing(t *testing.T) {
	p := newPair(t, shopPolicy)
	testbed.Must(t, p.shop.Stop())
	expect(t, p.CLI("tools", "--addr", p.clerk.Addr), 1, "no tools could be listed", "cannot reach service shop")
	expect(t, p.CLI("services", "--addr", p.clerk.Addr), 0, "granted   not known")
}

func TestSlipsOnTheCommandLine(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t, shopPolicy)
	expect(t, bed.CLI("run", "sidecar.yaml"), 2, "Usage: sidecar run [-c FILE]")
	expect(t, bed.CLI("policy", "check"), 2, "Usage: sidecar policy check POLICY")
	expect(t, bed.CLI("audit", "verify", "policy.yaml"), 2, "a log is a whole directory")
	expect(t, bed.CLI("certs", "issue", "weekly", "--ttl", "7d"), 0, "Issued")
	expect(t, bed.CLI("certs", "token", "u", "--ttl", "0"), 2, "must be positive")
	for _, mistyped := range []string{strings.Repeat("a", 64), "sha256:e66e532737e5"} {
		expect(t, bed.CLI("policy", "publish", "policy.yaml", "--configmap", "postern/policy", "--if-match", mistyped), 2, "is not a version")
	}
}

func TestStatusOfAFileNeverAsksAnotherSidecar(t *testing.T) {
	p := newPair(t, shopPolicy)
	settings, err := os.ReadFile(p.shop.ConfigFile())
	testbed.Must(t, err)
	file := filepath.Join(filepath.Dir(p.shop.ConfigFile()), "mcp.yaml")
	const onlyMCP = "agent: {mcp: 'unix:mcp.sock'}\n"

	testbed.Must(t, os.WriteFile(file, append(settings, onlyMCP...), 0o600))
	expect(t, p.CLI("status", "-c", file), 0, "shop, ready")
	testbed.Must(t, os.WriteFile(file, []byte("identity: {dir: certs}\npolicy: policy.yaml\n"+onlyMCP), 0o600))
	expect(t, p.CLI("status", "-c", file), 1, "add agent.listen")
}

func TestStatusOfAStoppedService(t *testing.T) {
	p := newPair(t, shopPolicy)
	testbed.Must(t, p.shop.Stop())
	expect(t, p.CLI("status", "-c", p.shop.ConfigFile()), 1, "check that it is running")
}

func TestAMissingFileIsReportedAtTheLineThatNamesIt(t *testing.T) {
	p := newPair(t, shopPolicy)
	const settings = `identity: {dir: certs/shop}
policy: policy.yaml
candidate_policy: ./policy.yaml
serve: {listen: "127.0.0.1:0", upstreams: [{grpc: "127.0.0.1:1"}]}
`
	for name, want := range map[string]string{
		"certs/shop": "lost.yaml:1: identity: ", "policy.yaml": "lost.yaml:2: policy: ", "./policy.yaml": "lost.yaml:3: candidate_policy: ",
	} {
		text := strings.Replace(strings.Replace(settings, "127.0.0.1:1", p.tools.Addr, 1), name, "absent", 1)
		testbed.Must(t, os.WriteFile(filepath.Join(p.Dir, "lost.yaml"), []byte(text), 0o600))
		expect(t, p.CLI("run", "-c", "lost.yaml"), 1, want, "absent")
	}
}
