//go:build interop

package kube_test

import (
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/policy"
)

var (
	sidecars   = flag.Int("sidecars", 10, "how many sidecars BenchmarkRevocation runs")
	registered = flag.Int("registered", 0, "how many agents its policy has, if more than that")
)

// BenchmarkRevocation times from the start of a `policy publish` that disables every agent until the
// last of them has been refused. The service keeps its old policy, so each refusal is a sidecar's own.
func BenchmarkRevocation(t *testing.B) {
	c, agents := newCluster(t), max(*sidecars, *registered)
	reader, b := c.grantAccess(), c.bed(shopPolicy(agents, true))
	expect(t, publish(b, "--if-match", "none"), 0, "Published")
	shop := fleet.Service("shop", b.Tools(testbed.Echo("read")...).Upstream())
	shop.More = fleet.Settings{"policy": write(t, c.path("shop.yaml"), b.Expand(shopPolicy(agents, true)))}
	b.Start(shop)
	var clients []testbed.Client
	for i := range *sidecars {
		clients = append(clients, b.Start(following(fleet.Agent(fmt.Sprint("agent-", i)), reader, "10m")).Client)
	}
	var times []time.Duration
	for t.Loop() {
		allAnswer(t, clients, "")
		old := versionOf(t, b)
		testbed.Must(t, b.WritePolicy(shopPolicy(agents, false)))
		start := time.Now()
		expect(t, publish(b, "--if-match", old), 0, "Published")
		allAnswer(t, clients, policy.CallerDisabled)
		times = append(times, time.Since(start))
		replace(t, b, shopPolicy(agents, true))
	}
	slices.Sort(times)
	t.ReportMetric(0, "ns/op")
	t.ReportMetric(float64(times[len(times)/2].Milliseconds()), "median-ms")
	t.ReportMetric(float64(times[len(times)-1].Milliseconds()), "worst-ms")
}

// allAnswer asks a few sidecars at a time, so that the asking does not take the CPU from them.
func allAnswer(t testing.TB, clients []testbed.Client, reason policy.Reason) {
	var askers sync.WaitGroup
	for some := range slices.Chunk(clients, (len(clients)+7)/8) {
		askers.Go(func() {
			for _, client := range some {
				answers(t, client, reason)
			}
		})
	}
	if askers.Wait(); t.Failed() {
		t.FailNow()
	}
}
