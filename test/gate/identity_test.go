package gate_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/authn/authntest"
	"github.com/postern/postern/pkg/authn/devca"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

func keyHash(t *testing.T, b *testbed.Bed, name string) string {
	t.Helper()
	certs, err := authn.ReadCertificates(filepath.Join(b.CA.Dir(), name, "svid.pem"))
	testbed.Must(t, err)
	return authn.KeyHash(certs[0])
}

func status(t *testing.T, s *testbed.Sidecar) *pb.GetStatusResponse {
	t.Helper()
	answer, err := pb.NewStatusServiceClient(s.Conn).GetStatus(t.Context(), &pb.GetStatusRequest{})
	testbed.Must(t, err)
	return answer
}

// awaitKeys waits until the clerk holds its newest key, and is shown the shop's.
func (p pair) awaitKeys(t *testing.T) {
	t.Helper()
	testbed.Eventually(t, "the new certificates are in use", func() bool {
		s := status(t, p.clerk)
		return s.GetIdentity().GetKeyHash() == keyHash(t, p.Bed, "clerk") && s.GetServices()[0].GetIdentity().GetKeyHash() == keyHash(t, p.Bed, "shop")
	})
}

func TestLeafAndCARotateWithNoFailedCall(t *testing.T) {
	p := newPair(t, shopPolicy)
	load := startLoad(t, p.clerk.Client, "shop/write")
	// Each step must reach every sidecar before the next, as the guide tells operators.
	settle := func() {
		load.more()
		time.Sleep(time.Second)
		_, err := p.CA.Issue("shop", time.Hour)
		testbed.Must(t, err)
		time.Sleep(time.Second)
		_, err = p.CA.Issue("clerk", time.Hour)
		testbed.Must(t, err)
		p.awaitKeys(t)
	}
	for _, step := range []devca.Step{devca.AddRoot, devca.SwitchRoot, devca.RetireRoot} {
		testbed.Must(t, p.CA.Rotate(step))
		settle()
	}
	load.more()
	load.stop()
	p.tools.Saw(int(load.done.Load()))

	testbed.Must(t, p.Close())
	if out := p.CLI("audit", "verify", p.shop.AuditDir(), p.clerk.AuditDir(), "--bundle", p.CA.AuditBundleFile()); out.Code != 0 {
		t.Errorf("the logs do not verify: %+v", out)
	}
}

func TestAKeyWrittenBeforeItsCertificateFailsNoCall(t *testing.T) {
	p := newPair(t, shopPolicy)
	load := startLoad(t, p.clerk.Client, "shop/read")
	next, err := p.CA.Mint("clerk", time.Hour)
	testbed.Must(t, err)
	cert, key, err := next.Marshal()
	testbed.Must(t, err)
	testbed.Must(t, os.WriteFile(filepath.Join(p.CA.Dir(), "clerk", "svid_key.pem"), key, 0o600))
	testbed.Eventually(t, "status reports the mismatch", func() bool { return len(status(t, p.clerk).GetProblems()) > 0 })
	load.more()
	testbed.Must(t, os.WriteFile(filepath.Join(p.CA.Dir(), "clerk", "svid.pem"), cert, 0o600))
	p.awaitKeys(t)
	load.more()
}

func TestShortLivedSVIDsFromTheWorkloadAPIFailNoCall(t *testing.T) {
	t.Parallel()
	b := testbed.New(t, shopPolicy)
	agent := authntest.NewAgent(t, b.CA, 9*time.Second, "shop", "clerk")
	start := func(spec fleet.Spec) *testbed.Sidecar {
		spec.More = fleet.Settings{"identity": fleet.Settings{"socket": agent.Addr(), "id": b.CA.Subject(spec.Name)}}
		agent.Rotate()
		return b.Start(spec)
	}
	start(fleet.Service("shop", b.Tools(shopTools()...).Upstream()))
	clerk := start(fleet.Agent("clerk"))
	first := status(t, clerk).GetIdentity().GetExpires().AsTime()
	load := startLoad(t, clerk.Client, "shop/read")
	for time.Now().Before(first.Add(time.Second)) {
		agent.Rotate()
		time.Sleep(time.Second)
	}
	load.more()
}

func TestWhatIsRevokedStopsOnOpenConnections(t *testing.T) {
	revoke := func(name string) func(*testing.T, pair) string {
		return func(t *testing.T, p pair) string {
			return shopPolicy + "revoked_keys: [" + keyHash(t, p.Bed, name) + "]\n"
		}
	}
	edit := func(old, replacement string) func(*testing.T, pair) string {
		return func(t *testing.T, _ pair) string { return edited(t, old, replacement) }
	}
	for name, c := range map[string]struct {
		policy func(*testing.T, pair) string
		reason policy.Reason
	}{
		"caller disabled":  {edit("    roles: [clerk]\n", "    roles: [clerk]\n    enabled: false\n"), policy.CallerDisabled},
		"caller's key":     {revoke("clerk"), policy.CallerDisabled},
		"service disabled": {edit("    grants:", "    enabled: false\n    grants:"), policy.ServiceDisabled},
		"service's key":    {revoke("shop"), policy.ServiceDisabled},
		"role":             {edit("    roles: [clerk]\n", ""), policy.ToolNotFound},
		"grant":            {edit(" tick, hold]", " hold]"), policy.NotGranted},
		"rule":             {edit("rules:\n", "rules:\n  - {id: stop, tools: [shop/tick], effect: deny}\n"), policy.RuleDenied},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, shopPolicy)
			clients := []testbed.Client{p.clerk.Client, p.Direct("clerk", p.shop)}
			ends := []func() error{openTicks(t, clients[0]), openTicks(t, clients[1])}
			p.SetPolicy(c.policy(t, p), p.shop, p.clerk)
			for i, client := range clients {
				_, err := client.Call("shop/tick", `{}`)
				testbed.Denied(t, err, c.reason)
				testbed.Denied(t, wire.ParseStatus(ends[i]()), c.reason)
			}
			p.tools.Saw(2)
		})
	}
}

func TestACallerEndsItsStreamWithAServiceThatIgnoresItsRevocation(t *testing.T) {
	t.Parallel()
	b := testbed.New(t, shopPolicy)
	own := filepath.Join(b.Dir, "own.yaml")
	testbed.Must(t, os.WriteFile(own, []byte(b.Expand(shopPolicy)), 0o600))
	tools := b.Tools(shopTools()...)
	spec := fleet.Service("shop", tools.Upstream())
	spec.More = fleet.Settings{"policy": own}
	b.Start(spec)
	clerk := b.Agent("clerk")
	end := openTicks(t, clerk.Client)
	b.SetPolicy(shopPolicy+"revoked_keys: ["+keyHash(t, b, "shop")+"]\n", clerk)
	testbed.Denied(t, wire.ParseStatus(end()), policy.ServiceDisabled)
	_, err := clerk.Call("shop/read", `{}`)
	testbed.Denied(t, err, policy.ServiceDisabled)
	tools.Saw(1)

	_, err = b.CA.Issue("shop", time.Hour)
	testbed.Must(t, err)
	testbed.Eventually(t, "the shop's new key is trusted", func() bool { _, err := clerk.Call("shop/read", `{}`); return err == nil })
}

func TestAnExpiredCertificateStopsOnAnOpenConnection(t *testing.T) {
	p := newPair(t, shopPolicy)
	_, err := p.CA.Issue("clerk", 8*time.Second)
	testbed.Must(t, err)
	direct := p.Direct("clerk", p.shop)
	end := openTicks(t, direct)
	testbed.Denied(t, wire.ParseStatus(end()), policy.CallerNotRegistered)
	for _, c := range []testbed.Client{direct, p.clerk.Client} {
		_, err = c.Call("shop/read", `{}`)
		testbed.Denied(t, err, policy.CallerNotRegistered)
	}
	p.tools.Saw(1)
	if p.clerk.Ready() {
		t.Error("a sidecar with an expired certificate is ready")
	}
	_, err = p.CA.Issue("clerk", time.Hour)
	testbed.Must(t, err)
	testbed.Eventually(t, "the renewed sidecar is ready", p.clerk.Ready)
	mustCall(t, p.clerk.Client, "shop/read", `{}`)
}

func TestACertificateFromAnotherCAIsRefusedBothWays(t *testing.T) {
	p := newPair(t, shopPolicy)
	dir, err := authntest.NewCA(t, fleet.TrustDomain).Issue("clerk", time.Hour)
	testbed.Must(t, err)
	foreign := p.Start(fleet.Spec{Name: "foreign", Agent: fleet.Settings{}, More: fleet.Settings{"identity": fleet.Settings{"dir": dir}}})
	if _, err := foreign.Call("shop/read", `{}`); err == nil {
		t.Error("a sidecar called a service whose CA it does not trust")
	}
	ours, err := os.ReadFile(p.CA.BundleFile())
	testbed.Must(t, err)
	theirs, err := os.ReadFile(filepath.Join(dir, "svid_bundle.pem"))
	testbed.Must(t, err)
	testbed.Must(t, os.WriteFile(filepath.Join(dir, "svid_bundle.pem"), append(ours, theirs...), 0o600))
	if out := p.CLI("call", "shop/read", "--identity", dir, "--policy", "policy.yaml"); out.Code != 1 {
		t.Errorf("a service took a certificate from a CA that it does not trust: %+v", out)
	}
	p.tools.Saw(0)
}
