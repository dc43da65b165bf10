//go:build interop

package spire_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spiffe/go-spiffe/v2/bundle/spiffebundle"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/svid/jwtsvid"
	"google.golang.org/grpc/metadata"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/toolserver"
	pb "github.com/postern/postern/proto/postern/v1"
)

const shopPolicy = `version: 1
registry:
  shop: {subject: "spiffe://example.org/shop", origin: "https://@shop@", grants: [write]}
  clerk: {subject: "spiffe://example.org/clerk", roles: [clerk]}
roles:
  clerk: {can: [shop/write]}
rules:
  - {id: writes, tools: [shop/write], effect: allow}
`

// pair is a clerk and a shop with 20-second SVIDs.
type pair struct {
	*testbed.Bed
	*spire
	tools       *testbed.Tools
	shop, clerk *testbed.Sidecar
}

func newPair(t *testing.T, write toolserver.Tool, headers fleet.Settings) pair {
	t.Parallel()
	p := pair{Bed: testbed.New(t, shopPolicy)}
	p.spire = startSPIRE(t, p.Bed, "example.org")
	p.register("clerk", "-x509SVIDTTL", "20")
	p.register("shop", "-x509SVIDTTL", "20")
	p.startAgent()
	p.tools = p.Tools(write)
	p.shop = p.Start(p.fromAgent(fleet.Service("shop", fleet.Settings{"grpc": p.tools.Addr, "headers": headers})))
	p.clerk = p.Start(p.fromAgent(fleet.Agent("clerk")))
	return p
}

func (p pair) write() error {
	_, err := p.clerk.Call("shop/write", `{}`)
	return err
}

// expiries returns when the clerk's SVID ends, and the shop's as the clerk was shown it.
func (p pair) expiries() (clerk, shop time.Time) {
	s := must(pb.NewStatusServiceClient(p.clerk.Conn).GetStatus(p.t.Context(), &pb.GetStatusRequest{}))
	for _, service := range s.GetServices() {
		shop = service.GetIdentity().GetExpires().AsTime()
	}
	return s.GetIdentity().GetExpires().AsTime(), shop
}

// awaitRenewal waits until both hold SVIDs that were issued a few syncs from now.
func (p pair) awaitRenewal() {
	later := time.Now().Add(23 * time.Second)
	testbed.Eventually(p.t, "both SVIDs are renewed", func() bool {
		time.Sleep(200 * time.Millisecond)
		clerk, shop := p.expiries()
		return clerk.After(later) && shop.After(later)
	})
}

// startLoad keeps calling. Any failed call fails the test; stop returns how many succeeded.
func (p pair) startLoad() (stop func() int) {
	var stopped atomic.Bool
	var done atomic.Int64
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for ; !stopped.Load(); time.Sleep(5 * time.Millisecond) {
				if err := p.write(); err != nil {
					p.t.Errorf("a call failed under load: %v", err)
					return
				}
				done.Add(1)
			}
		})
	}
	stop = func() int { stopped.Store(true); callers.Wait(); return int(done.Load()) }
	p.t.Cleanup(func() { stop() })
	return stop
}

func TestNoCallFailsWhileSVIDsAndTheCARotate(t *testing.T) {
	p := newPair(t, testbed.Echo("write")[0], nil)
	stop := p.startLoad()
	old := p.field("active.authority_id", "localauthority", "x509", "show")
	next := p.field("prepared_authority.authority_id", "localauthority", "x509", "prepare")
	everyRoot := p.save("every-root.pem", p.server("bundle", "show"))
	p.awaitRenewal()
	p.server("localauthority", "x509", "activate", "-authorityID", next)
	p.awaitRenewal()
	agentSerial := func() string { return p.field("agents.x509svid_serial_number", "agent", "list") }
	before := agentSerial()
	p.server("localauthority", "x509", "taint", "-authorityID", old)
	testbed.Eventually(t, "the SPIRE agent has left the old CA", func() bool { time.Sleep(time.Second); return agentSerial() != before })
	p.awaitRenewal()
	p.server("localauthority", "x509", "revoke", "-authorityID", old)
	p.awaitRenewal()
	calls := stop()
	t.Logf("%d calls", calls)
	testbed.Must(t, p.write())
	p.tools.Saw(calls + 1)

	testbed.Must(t, p.Close())
	verify := func(bundle string) testbed.Output {
		return p.CLI("audit", "verify", p.shop.AuditDir(), p.clerk.AuditDir(), "--bundle", bundle)
	}
	if out := verify(everyRoot); out.Code != 0 {
		t.Errorf("the logs do not verify: %+v", out)
	}
	for _, oneRoot := range []string{p.path("bootstrap.pem"), p.save("new-root.pem", p.server("bundle", "show"))} {
		if out := verify(oneRoot); out.Code != 1 || !strings.Contains(out.Stdout, "does not vouch") {
			t.Errorf("the logs must have been signed under both CAs, but with %s: %+v", oneRoot, out)
		}
	}
}

func TestCallsOutlastTheAgentUntilTheSVIDExpiresAndThenRecover(t *testing.T) {
	p := newPair(t, testbed.Echo("write")[0], nil)
	p.awaitRenewal()
	p.stopAgent()
	clerk, shop := p.expiries()
	var lastGood time.Time
	calls := 0
	testbed.Eventually(t, "calls fail", func() bool {
		if p.write() != nil {
			return true
		}
		calls, lastGood = calls+1, time.Now()
		return false
	})
	if now := time.Now(); calls == 0 || now.Before(clerk) && now.Before(shop) {
		t.Fatalf("%d calls passed, the last at %s, with SVIDs valid until %s and %s", calls, lastGood, clerk, shop)
	}
	testbed.Eventually(t, "neither sidecar is ready", func() bool { return !p.clerk.Ready() && !p.shop.Ready() })
	if out := p.CLI("status", "--addr", p.clerk.Addr); out.Code != 1 || !strings.Contains(out.Stdout, "check that the agent runs") {
		t.Errorf("status gives no remedy: %+v", out)
	}
	if p.write() == nil {
		t.Error("a call passed with an expired SVID")
	}
	p.tools.Saw(calls)

	p.startAgent()
	testbed.Eventually(t, "all recovers", func() bool { return p.clerk.Ready() && p.shop.Ready() && p.write() == nil })
	p.tools.Saw(calls + 1)
}

func TestAnUpstreamIsSentARealJWTSVID(t *testing.T) {
	sent := make(chan string, 1)
	write := toolserver.Tool{Name: "write", Run: func(ctx context.Context, _ *toolserver.Call) (any, error) {
		header := strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ",")
		sent <- header
		return map[string]string{"echo": header}, nil
	}}
	p := newPair(t, write, fleet.Settings{"authorization": fleet.Settings{"jwt_svid": "crm"}})
	result, err := p.clerk.Call("shop/write", `{}`)
	testbed.Must(t, err)
	token, bearer := strings.CutPrefix(<-sent, "Bearer ")
	keys := must(spiffebundle.Parse(spiffeid.RequireTrustDomainFromString(p.domain), []byte(p.server("bundle", "show", "-format", "spiffe"))))
	svid, err := jwtsvid.ParseAndValidate(token, keys, []string{"crm"})
	testbed.Must(t, err)
	if !bearer || svid.ID.String() != p.id("shop") || strings.Contains(string(result.Structured), token) {
		t.Errorf("the token is for %s, bearer is %t, and the caller got %s", svid.ID, bearer, result.Structured)
	}
}
