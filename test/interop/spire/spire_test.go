//go:build interop

// Package spire_test gives sidecars their identities from real SPIRE servers and agents on loopback.
package spire_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// Server and agent look for changes every second, not every five, so that a
// 20-second SVID is renewed in time on a busy machine.
const (
	serverConfig = `server {
  trust_domain = "DOMAIN"
  data_dir = "DIR/server"
  socket_path = "DIR/server.sock"
  bind_address = "127.0.0.1"
  bind_port = PORT
  experimental { cache_reload_interval = "1s" }
}
plugins {
  DataStore "sql" { plugin_data { database_type = "sqlite3" connection_string = "DIR/server.db" } }
  KeyManager "disk" { plugin_data { keys_path = "DIR/server-keys.json" } }
  NodeAttestor "join_token" { plugin_data {} }
}
`
	agentConfig = `agent {
  trust_domain = "DOMAIN"
  data_dir = "DIR/agent"
  socket_path = "DIR/agent.sock"
  server_address = "127.0.0.1"
  server_port = PORT
  trust_bundle_path = "DIR/bootstrap.pem"
  experimental { sync_interval = "1s" }
}
plugins {
  KeyManager "disk" { plugin_data { directory = "DIR/agent" } }
  NodeAttestor "join_token" { plugin_data {} }
  WorkloadAttestor "unix" { plugin_data {} }
}
`
)

// spire is one trust domain: a server, and an agent once startAgent is called.
type spire struct {
	t           *testing.T
	domain, dir string
	token       string
	stopAgent   func()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startSPIRE(t *testing.T, b *testbed.Bed, domain string) *spire {
	s := &spire{t: t, domain: domain, dir: must(os.MkdirTemp("", "spire"))} // a test's own directory is too long for a socket
	t.Cleanup(s.end)
	_, port, _ := net.SplitHostPort(b.Address(domain))
	fill := strings.NewReplacer("DOMAIN", domain, "DIR", s.dir, "PORT", port)
	s.save("server.conf", fill.Replace(serverConfig))
	s.save("agent.conf", fill.Replace(agentConfig))
	s.start("server")
	s.save("bootstrap.pem", s.server("bundle", "show"))
	s.token = s.field("value", "token", "generate", "-spiffeID", s.id("node"))
	return s
}

func (s *spire) end() {
	for _, part := range []string{"server", "agent"} {
		if log, err := os.ReadFile(s.path(part + ".log")); err == nil && s.t.Failed() {
			s.t.Logf("log of the %s of %s:\n%s", part, s.domain, log)
		}
	}
	testbed.Must(s.t, os.RemoveAll(s.dir))
}

func (s *spire) path(name string) string { return filepath.Join(s.dir, name) }

func (s *spire) id(name string) string { return "spiffe://" + s.domain + "/" + name }

func (s *spire) save(name, text string) string {
	testbed.Must(s.t, os.WriteFile(s.path(name), []byte(text), 0o600))
	return s.path(name)
}

// start runs the server or the agent, and waits until it is healthy.
func (s *spire) start(part string, args ...string) (stop func()) {
	log := must(os.OpenFile(s.path(part+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
	defer log.Close()
	cmd := exec.Command("spire-"+part, append([]string{"run", "-config", s.path(part + ".conf")}, args...)...)
	cmd.Stdout, cmd.Stderr = log, log
	testbed.Must(s.t, cmd.Start())
	stop = func() { _, _ = cmd.Process.Kill(), cmd.Wait() } // it may have been stopped already
	s.t.Cleanup(stop)
	testbed.Eventually(s.t, "the SPIRE "+part+" is healthy", func() bool {
		_, err := os.Stat(s.path(part + ".sock"))
		return err == nil && exec.Command("spire-"+part, "healthcheck", "-socketPath", s.path(part+".sock")).Run() == nil
	})
	return stop
}

func (s *spire) startAgent() { s.stopAgent = s.start("agent", "-joinToken", s.token) }

// server runs a command of spire-server, and returns what it printed.
func (s *spire) server(args ...string) string {
	s.t.Helper()
	var stderr strings.Builder
	cmd := exec.Command("spire-server", append(args, "-socketPath", s.path("server.sock"))...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("spire-server %v: %v: %s%s", args, err, out, &stderr)
	}
	return string(out)
}

// field runs a command of spire-server, and returns the text at a dotted path in its JSON.
func (s *spire) field(path string, args ...string) string {
	s.t.Helper()
	var value any
	testbed.Must(s.t, json.Unmarshal([]byte(s.server(append(args, "-output", "json")...)), &value))
	for key := range strings.SplitSeq(path, ".") {
		if list, ok := value.([]any); ok {
			value = list[0]
		}
		value = value.(map[string]any)[key]
	}
	return value.(string)
}

// register gives this user's processes the SVID of name.
func (s *spire) register(name string, flags ...string) {
	s.server(append([]string{"entry", "create", "-parentID", s.id("node"), "-spiffeID", s.id(name), "-selector", fmt.Sprint("unix:uid:", os.Getuid())}, flags...)...)
}

// fromAgent makes spec take its identity from the agent.
func (s *spire) fromAgent(spec fleet.Spec) fleet.Spec {
	spec.More = fleet.Settings{"identity": fleet.Settings{"socket": "unix://" + s.path("agent.sock"), "id": s.id(spec.Name)}}
	return spec
}
