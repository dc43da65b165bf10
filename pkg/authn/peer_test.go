package authn_test

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/authn/authntest"
	"github.com/postern/postern/pkg/authn/devca"
)

func TestExpiryStopsAnOpenConnection(t *testing.T) {
	t.Parallel()
	ca := authntest.NewCA(t, "example.org")
	s := serve(t, authntest.NewSource(t, ca, "refund"))
	agent := open(t, must(authn.FilesIn(must(ca.Issue("agent", 3*time.Second)))))
	conn := s.dial(agent)
	defer conn.Close()
	must(call(conn))

	time.Sleep(time.Until(agent.Self().NotAfter()) + time.Millisecond)
	s.caller.Store(nil)
	_, err := call(conn)
	wantError(t, err, "certificate expired: spiffe://example.org/agent")
	wantError(t, s.callOnce(agent), "this workload has no valid SVID")
	if s.caller.Load() != nil {
		t.Error("a call was let in")
	}
}

func TestARetiredCAStopsAnOpenConnection(t *testing.T) {
	t.Parallel()
	ca := authntest.NewCA(t, "example.org")
	s := serve(t, authntest.NewSource(t, ca, "refund"))
	agent := authntest.NewSource(t, ca, "agent")
	conn := s.dial(agent)
	defer conn.Close()
	service := must(call(conn))

	for _, step := range []devca.Step{devca.AddRoot, devca.SwitchRoot, devca.RetireRoot} {
		check(t, ca.Rotate(step))
	}
	eventually(t, "both ends refuse the old certificates", func() bool {
		_, err := call(conn)
		return err != nil && errors.Is(service.Valid(time.Now()), authn.ErrUntrusted)
	})
	eventually(t, "a new connection works", func() bool { return s.callOnce(agent) == nil })
}

func TestLeafAndCARotateWithNoFailedHandshake(t *testing.T) {
	t.Parallel()
	ca := authntest.NewCA(t, "example.org")
	service, agent := authntest.NewSource(t, ca, "refund"), authntest.NewSource(t, ca, "agent")
	s := serve(t, service)
	var calls atomic.Int64
	var stop atomic.Bool
	var load sync.WaitGroup
	load.Go(func() {
		for ; !stop.Load(); calls.Add(1) {
			if err := s.callOnce(agent); err != nil {
				t.Error(err)
			}
		}
	})
	defer load.Wait()
	defer stop.Store(true)

	settle := func(roots int) {
		for name, source := range map[string]*authn.Source{"refund": service, "agent": agent} {
			leaf := must(authn.ReadCertificates(must(authn.FilesIn(ca.Dir() + "/" + name)).Cert))[0]
			eventually(t, name+" has read its files", func() bool { return source.Self().Chain()[0].Equal(leaf) && rootCount(source) == roots })
		}
		seen := calls.Load()
		eventually(t, "more calls have run", func() bool { return calls.Load() > seen+2 })
	}
	for i, step := range []devca.Step{devca.AddRoot, devca.SwitchRoot, devca.RetireRoot} {
		must(ca.Issue("agent", 0))
		must(ca.Issue("refund", 0))
		check(t, ca.Rotate(step))
		settle([]int{2, 2, 1}[i])
	}
}

func rootCount(source *authn.Source) int {
	domain := must(source.SVID()).ID.TrustDomain()
	return len(must(source.Bundles().GetX509BundleForTrustDomain(domain)).X509Authorities())
}

func TestValidDoesNotAllocate(t *testing.T) {
	source := authntest.NewSource(t, authntest.NewCA(t, "example.org"), "agent")
	source.Close()
	now := time.Now()
	if n := testing.AllocsPerRun(1000, func() { check(t, source.Self().Valid(now)) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkPeerValid(b *testing.B) {
	peer, now := authntest.NewSource(b, authntest.NewCA(b, "example.org"), "agent").Self(), time.Now()
	b.ReportAllocs()
	for b.Loop() {
		if err := peer.Valid(now); err != nil {
			b.Fatal(err)
		}
	}
}
