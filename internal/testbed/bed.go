// Package testbed lets tests use Postern as its users do: real sidecar
// processes, real handshakes, and tool servers that remember what they saw.
package testbed

import (
	"bytes"
	"os"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/postern/postern/internal/cli"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/authn"
)

const asSidecar = "POSTERN_TESTBED_SIDECAR"

// Main is the body of a TestMain. It makes the test binary double as `sidecar`,
// so that sidecars are built once, and with the race detector when tests are.
func Main(m interface{ Run() int }) {
	if os.Getenv(asSidecar) != "" {
		os.Exit(cli.Main(os.Args[1:]))
	}
	os.Exit(m.Run())
}

// Bed is a fleet whose failures fail the test, and which ends with it.
type Bed struct {
	*fleet.Fleet
	t        testing.TB
	sidecars []*Sidecar
}

// New makes a bed with this policy, in which @NAME@ is the mTLS address of
// the sidecar NAME: `origin: https://@shop@`.
func New(t testing.TB, policy string) *Bed {
	t.Helper()
	binary, err := os.Executable()
	Must(t, err)
	f, err := fleet.New(t.TempDir(), binary)
	Must(t, err)
	f.Env = []string{asSidecar + "=1", "GORACE=atexit_sleep_ms=0 halt_on_error=1"}
	Must(t, f.WritePolicy(policy))
	b := &Bed{Fleet: f, t: t}
	t.Cleanup(b.end)
	return b
}

func (b *Bed) end() {
	if err := b.Close(); err != nil {
		b.t.Error(err)
	}
	for _, s := range b.sidecars {
		if b.t.Failed() {
			b.t.Logf("log of %s:\n%s", s.Dir, s.Log())
		}
	}
}

// Add writes a sidecar's files, and does not start it.
func (b *Bed) Add(spec fleet.Spec) *Sidecar {
	b.t.Helper()
	process, err := b.Fleet.Add(spec)
	Must(b.t, err)
	s := &Sidecar{Sidecar: process}
	s.t = b.t
	if s.Addr != "" {
		conn, err := wire.DialLocal(s.Addr)
		Must(b.t, err)
		s.Client = b.client(conn)
	}
	b.sidecars = append(b.sidecars, s)
	return s
}

// Start starts a sidecar and waits until it is ready.
func (b *Bed) Start(spec fleet.Spec) *Sidecar {
	b.t.Helper()
	s := b.Add(spec)
	Must(b.t, s.Start())
	return s
}

// Agent starts the sidecar of an agent.
func (b *Bed) Agent(name string) *Sidecar {
	b.t.Helper()
	return b.Start(fleet.Agent(name))
}

// Service starts the sidecar of a service in front of tools.
func (b *Bed) Service(name string, tools *Tools) *Sidecar {
	b.t.Helper()
	return b.Start(fleet.Service(name, tools.Upstream()))
}

// Direct connects to a service's mTLS port as a workload with no sidecar of its own.
func (b *Bed) Direct(workload string, service *Sidecar) Client {
	b.t.Helper()
	dir, err := b.Identity(workload)
	Must(b.t, err)
	source, err := authn.OpenDir(dir, nil)
	Must(b.t, err)
	b.t.Cleanup(source.Close)
	conn, err := wire.Dial(service.ServeAddr, source.ClientCredentials())
	Must(b.t, err)
	return b.client(conn)
}

func (b *Bed) client(conn *grpc.ClientConn) Client {
	b.t.Cleanup(func() { _ = conn.Close() })
	return Client{Conn: conn, t: b.t}
}

// SetPolicy replaces the policy, and waits until each of these sidecars has loaded it.
func (b *Bed) SetPolicy(policy string, sidecars ...*Sidecar) {
	b.t.Helper()
	before := make([]int, len(sidecars))
	for i, s := range sidecars {
		before[i] = s.policiesLoaded()
	}
	Must(b.t, b.WritePolicy(policy))
	for i, s := range sidecars {
		Eventually(b.t, "the policy is loaded", func() bool { return s.policiesLoaded() > before[i] })
	}
}

// Output is what a command did.
type Output struct {
	Stdout, Stderr string
	Code           int
}

// CLI runs `sidecar` with these arguments in the bed's directory.
func (b *Bed) CLI(args ...string) Output {
	b.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := b.Command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		b.t.Fatal(err)
	}
	return Output{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until holds is true, and ends the test if that takes far too long.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for limit := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
