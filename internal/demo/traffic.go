package demo

import (
	"errors"
	"fmt"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

// traffic is the support agent reading an order over and over, on one connection.
type traffic struct {
	*demo
	tools  pb.ToolServiceClient
	status pb.StatusServiceClient
	// calls and failed count since the last reset.
	calls, failed int
	last          error
}

func (d *demo) withTraffic(scene func(*traffic)) {
	d.do(func() error {
		conn, err := wire.DialLocal(d.sidecars["support"].Addr)
		if err != nil {
			return err
		}
		defer conn.Close()
		scene(&traffic{demo: d, tools: pb.NewToolServiceClient(conn), status: pb.NewStatusServiceClient(conn)})
		return d.err
	})
}

// until keeps calling until done, and returns how long that took.
func (t *traffic) until(what string, done func() bool) time.Duration {
	began := time.Now()
	t.do(func() error {
		for time.Since(began) < time.Minute && t.ctx.Err() == nil {
			_, err := t.tools.CallTool(t.ctx, &pb.CallToolRequest{Tool: readTool, ArgumentsJson: order})
			if t.calls++; err != nil {
				t.failed++
			}
			if t.last = wire.ParseStatus(err); done() {
				return nil
			}
			time.Sleep(5 * time.Millisecond)
		}
		return errors.Join(fmt.Errorf("the demo gave up waiting until %s", what), t.last)
	})
	return time.Since(began).Round(time.Millisecond)
}

func (t *traffic) allowed() bool { return t.last == nil }

func (t *traffic) deniedWith(reason policy.Reason) func() bool {
	return func() bool {
		d, denied := errors.AsType[*call.Denial](t.last)
		return denied && d.Reason == reason
	}
}

// key returns the hash of the key that the agent's sidecar is using.
func (t *traffic) key() (hash string) {
	t.do(func() error {
		status, err := t.status.GetStatus(t.ctx, &pb.GetStatusRequest{})
		hash = status.GetIdentity().GetKeyHash()
		return err
	})
	return hash
}

// renew gives the agent a new certificate and key, and keeps calling until its sidecar has them.
func (t *traffic) renew() {
	old := t.key()
	t.do(func() error { _, err := t.CA.Issue("support", 24*time.Hour); return err })
	t.until("the new certificate is in use", func() bool { return t.key() != old && t.allowed() })
}
