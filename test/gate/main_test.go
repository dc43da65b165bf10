// Package gate_test sends calls through pairs of real sidecars.
package gate_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/toolserver"
	pb "github.com/postern/postern/proto/postern/v1"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const shopPolicy = `version: 1
registry:
  shop:
    subject: spiffe://example.org/shop
    origin: https://@shop@
    grants: [read, write, unruled, absent, secret, tick, hold]
  clerk:
    subject: spiffe://example.org/clerk
    roles: [clerk]
  greeter: {subject: "spiffe://example.org/greeter"}
  retired: {subject: "spiffe://example.org/retired", roles: [clerk], enabled: false}
roles:
  clerk: {can: [shop/read, shop/write, shop/unruled, shop/absent, shop/ungranted, shop/tick, shop/hold]}
tools:
  shop/read: {read_only: true}
  shop/tick: {read_only: true}
rules:
  - {id: writes, tools: [shop/write, shop/hold], effect: allow}
`

// edited returns the shop's policy with one piece of text replaced.
func edited(t *testing.T, old, replacement string) string {
	t.Helper()
	if !strings.Contains(shopPolicy, old) {
		t.Fatalf("the policy has no %q", old)
	}
	return strings.Replace(shopPolicy, old, replacement, 1)
}

// tick reports progress until it is stopped.
var tick = toolserver.Tool{Name: "tick", Run: func(ctx context.Context, c *toolserver.Call) (any, error) {
	for ctx.Err() == nil {
		if err := c.Progress(1, 0, "tick"); err != nil {
			return nil, err
		}
		time.Sleep(20 * time.Millisecond)
	}
	return nil, ctx.Err()
}}

func shopTools() []toolserver.Tool {
	return append(testbed.Echo("read", "write", "unruled", "ungranted", "secret"), tick)
}

type pair struct {
	*testbed.Bed
	tools       *testbed.Tools
	shop, clerk *testbed.Sidecar
}

func newPair(t *testing.T, policy string, more ...toolserver.Tool) pair {
	t.Helper()
	t.Parallel()
	p := pair{Bed: testbed.New(t, policy)}
	p.tools = p.Tools(append(shopTools(), more...)...)
	p.shop, p.clerk = p.Service("shop", p.tools), p.Agent("clerk")
	return p
}

func mustCall(t *testing.T, c testbed.Client, tool, args string) string {
	t.Helper()
	result, err := c.Call(tool, args)
	testbed.Must(t, err)
	return string(result.Structured)
}

// openTicks starts a stream, and returns a function that waits for the error that ends it.
func openTicks(t *testing.T, c testbed.Client) func() error {
	t.Helper()
	stream, err := c.API().StreamCall(t.Context(), &pb.StreamCallRequest{Call: &pb.CallToolRequest{Tool: "shop/tick"}})
	testbed.Must(t, err)
	_, err = stream.Recv()
	testbed.Must(t, err)
	return func() error {
		for {
			if _, err := stream.Recv(); err != nil {
				return err
			}
		}
	}
}

// load keeps calling a tool until stop is called. Any failed call fails the test.
type load struct {
	t    *testing.T
	done atomic.Int64
	stop func()
}

func startLoad(t *testing.T, c testbed.Client, tool string) *load {
	l := &load{t: t}
	var stopped atomic.Bool
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for !stopped.Load() {
				if _, err := c.CallWith(context.Background(), tool, `{}`, call.Options{}); err != nil {
					t.Errorf("a call failed under load: %v", err)
					return
				}
				l.done.Add(1)
				time.Sleep(2 * time.Millisecond)
			}
		})
	}
	l.stop = func() { stopped.Store(true); callers.Wait() }
	t.Cleanup(l.stop)
	return l
}

// more waits until some more calls have succeeded.
func (l *load) more() {
	l.t.Helper()
	goal := l.done.Load() + 40
	testbed.Eventually(l.t, "more calls succeed", func() bool { return l.t.Failed() || l.done.Load() >= goal })
}
