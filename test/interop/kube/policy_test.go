//go:build interop

package kube_test

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/policysource"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/policy"
	"github.com/postern/postern/pkg/toolserver"
	pb "github.com/postern/postern/proto/postern/v1"
)

// shopPolicy registers the shop, and agent-0 and so on, each with a scope of its own.
func shopPolicy(agents int, enabled bool) string {
	var text strings.Builder
	text.WriteString(`version: 1
roles: {clerk: {can: [shop/*]}}
tools: {shop/*: {read_only: true}}
registry:
  shop: {subject: "spiffe://example.org/shop", origin: "https://@shop@", grants: [read, tick]}
`)
	for i := range agents {
		fmt.Fprintf(&text, "  agent-%d:\n    subject: spiffe://example.org/agent-%[1]d\n    roles: [clerk]\n    scope: {tenant: [t-%x]}\n    enabled: %t\n",
			i, uint64(i)*0x9e3779b97f4a7c15, enabled)
	}
	return text.String()
}

func versionOf(t testing.TB, b *testbed.Bed) string {
	p, err := policysource.Load(b.PolicyFile())
	testbed.Must(t, err)
	return p.Hash()
}

// replace publishes text over the bed's policy.
func replace(t testing.TB, b *testbed.Bed, text string) {
	t.Helper()
	old := versionOf(t, b)
	testbed.Must(t, b.WritePolicy(text))
	expect(t, publish(b, "--if-match", old), 0, "Published")
}

func following(spec fleet.Spec, account, denyAfter string) fleet.Spec {
	spec.More = fleet.Settings{"policy": fleet.Settings{"configmap": "postern/policy", "service_account": account, "deny_after": denyAfter}}
	return spec
}

// answers waits until a call gets this reason, or with "" succeeds.
func answers(t testing.TB, c testbed.Client, reason policy.Reason) {
	t.Helper()
	testbed.Eventually(t, fmt.Sprintf("a call is answered with %q", reason), func() bool {
		_, err := c.Call("shop/read", "{}")
		return testbed.Reason(err) == reason && (err == nil) == (reason == "")
	})
}

func TestPublish(t *testing.T) {
	c := newCluster(t)
	reader, b := c.grantAccess(), c.bed(shopPolicy(2, true))
	stored := func() string { return c.kubectl("get configmap policy -n postern --ignore-not-found -o json") }
	casesFile := write(t, c.path("cases.yaml"), "cases: [{name: reads, caller: agent-0, tool: shop/read, expect: {decision: allow}}]")

	expect(t, publish(b), 2, "--if-match")
	expect(t, publish(b, "--dry-run"), 0, "gains    shop/read", "--if-match none")
	expect(t, publish(b, "--if-match", versionOf(t, b)), 1, "has the version none")
	if stored() != "" {
		t.Fatal("the ConfigMap was created")
	}
	expect(t, publish(b, casesFile, "--if-match", "none"), 0, "1 case passed", "Published "+versionOf(t, b))
	c.kubectl("label configmap policy -n postern owner=platform")
	first, before := versionOf(t, b), stored()
	expect(t, publish(b, "--if-match", "none"), 0, "already")

	testbed.Must(t, b.WritePolicy("version: 1\nregistry: {a: {subject: nonsense}}"))
	expect(t, publish(b, "--if-match", first), 1, "policy.yaml:2", "nothing was published")
	testbed.Must(t, b.WritePolicy(shopPolicy(2, false)))
	expect(t, publish(b, casesFile, "--if-match", first), 1, "FAIL  reads", "nothing was published")
	expect(t, publish(b, "--if-match", "none"), 1, "has the version "+first)
	expect(t, publish(b, "--if-match", "none", "--dry-run"), 1, "has the version "+first)
	asReader := c.kubeconfig("reader", "tokenFile: "+filepath.Join(reader, "token"))
	expect(t, publish(b, "--dry-run", "--kubeconfig", asReader), 0, "agent-0, agent-1\n  loses    shop/read", "--if-match "+first)
	expect(t, publish(b, "--if-match", first, "--kubeconfig", asReader), 1, "403", "nothing was published")
	if stored() != before {
		t.Fatal("a repeat, a dry run or a refusal changed the ConfigMap")
	}

	c.kubectl("create serviceaccount ci -n postern")
	c.kubectl("create rolebinding ci -n postern --role policy-publisher --serviceaccount postern:ci")
	out := publish(b, "--if-match", first, "--json", "--kubeconfig", c.kubeconfig("ci", "token: "+c.kubectl("create token ci -n postern")))
	expect(t, out, 0, `"outcome":"published"`, `"previous":"`+first, `"who":["agent-0","agent-1"]`)
	if !strings.Contains(stored(), "platform") {
		t.Error("the label was lost")
	}
	onlyOneOfManyWins(t, c, versionOf(t, b))

	c.kubectl(`patch configmap policy -n postern --type merge -p {"data":{"stray.yaml":"x"}}`)
	var report struct{ Previous string }
	testbed.Must(t, json.Unmarshal([]byte(publish(b, "--dry-run", "--json").Stdout), &report))
	expect(t, publish(b, "--if-match", report.Previous), 0, "in place of invalid:")
	expect(t, publish(b, "--if-match", report.Previous), 0, "already")
}

// onlyOneOfManyWins has all the publishers read before any writes.
func onlyOneOfManyWins(t *testing.T, c *cluster, version string) {
	client, err := kube.FromKubeconfig(t.Context(), c.admin(), "")
	testbed.Must(t, err)
	defer client.Close()
	var ref kube.Ref
	testbed.Must(t, ref.UnmarshalText([]byte("postern/policy")))
	releases := make([]*policysource.Release, 5)
	for i := range releases {
		next, err := policysource.NewEdition([]policy.File{{Name: "p.yaml", Data: fmt.Appendf(nil, "version: 1\nregistry: {a: {subject: 'spiffe://example.org/%d'}}", i)}})
		testbed.Must(t, err)
		releases[i], err = policysource.Prepare(t.Context(), client, ref, next)
		testbed.Must(t, err)
	}
	c.kubectl("label configmap policy -n postern touched=meanwhile")
	outcomes := make([]error, len(releases))
	var all sync.WaitGroup
	for i, r := range releases {
		all.Go(func() { outcomes[i] = r.Publish(t.Context(), version) })
	}
	all.Wait()
	if text := fmt.Sprint(outcomes); strings.Count(text, "<nil>") != 1 || strings.Count(text, "has the version") != len(releases)-1 {
		t.Errorf("want one winner and the rest stale, got %s", text)
	}
	if peeked, err := client.Peek(t.Context(), ref); err != nil || peeked.Version() == "" || peeked.BinaryData != nil {
		t.Errorf("a peek gave %+v, %v; want a version and no content", peeked, err)
	}
}

var tick = toolserver.Tool{Name: "tick", Run: func(ctx context.Context, c *toolserver.Call) (any, error) {
	for ctx.Err() == nil && c.Progress(1, 0, "tick") == nil {
		time.Sleep(50 * time.Millisecond)
	}
	return nil, ctx.Err()
}}

// openTicks starts a stream, and returns a function that waits for the error that ends it.
func openTicks(t *testing.T, c testbed.Client) func() error {
	stream, err := c.API().StreamCall(t.Context(), &pb.StreamCallRequest{Call: &pb.CallToolRequest{Tool: "shop/tick"}})
	testbed.Must(t, err)
	_, err = stream.Recv()
	testbed.Must(t, err)
	return func() error {
		for err == nil {
			_, err = stream.Recv()
		}
		return wire.ParseStatus(err)
	}
}

func TestEachGateDeniesWhileItCannotConfirmAndThenRecovers(t *testing.T) {
	c := newCluster(t)
	reader, b := c.grantAccess(), c.bed(shopPolicy(2, true))
	tools := b.Tools(append(testbed.Echo("read"), tick)...)
	shop := b.Add(following(fleet.Service("shop", tools.Upstream()), reader, "16s"))
	expect(t, b.CLI("run", "-c", shop.ConfigFile()), 1, "ConfigMap postern/policy: it does not exist")
	c.kubectl("create configmap policy -n postern --from-file " + b.PolicyFile())
	c.kubectl("create serviceaccount stranger -n tools")
	stranger := b.Add(following(fleet.Agent("stranger"), c.mountToken(c.path("stranger"), "tools", "stranger"), "16s"))
	expect(t, b.CLI("run", "-c", stranger.ConfigFile()), 1, "403", "list and watch")
	testbed.Must(t, shop.Start())
	agent, direct := b.Start(following(fleet.Agent("agent-0"), reader, "16s")), b.Direct("agent-1", shop)

	// A second shop and its caller share the origin, but the shop has its policy in a file: only the caller's gate can refuse.
	steadyShop := fleet.Service("steady", tools.Upstream())
	steadyShop.Identity = "shop"
	lone := following(fleet.Agent("lone"), reader, "16s")
	lone.Identity, lone.More["resolve"] = "agent-1", fleet.Settings{shop.ServeAddr: b.Start(steadyShop).ServeAddr}
	callers := []testbed.Client{direct, b.Start(lone).Client}

	for _, outage := range []struct {
		name       string
		begin, end func()
	}{
		{"the API server is killed", func() { kill(c.api) }, c.startAPI},
		{"the API server hangs", func() { _ = c.api.Process.Signal(syscall.SIGSTOP) }, func() { _ = c.api.Process.Signal(syscall.SIGCONT) }},
		{"the API server loses etcd", func() { kill(c.etcd) }, c.startEtcd},
		{"the ConfigMap is deleted", func() { c.kubectl("delete configmap policy -n postern") }, func() { expect(t, publish(b, "--if-match", "none"), 0, "Published") }},
	} {
		t.Log(outage.name)
		var streams []func() error
		for _, caller := range callers {
			answers(t, caller, "")
			streams = append(streams, openTicks(t, caller))
		}
		outage.begin()
		testbed.Eventually(t, "readiness fails", func() bool { return !shop.Ready() && !agent.Ready() })
		for _, ended := range streams {
			testbed.Denied(t, ended(), call.PolicyUnconfirmed)
		}
		seen := len(tools.Calls())
		for _, caller := range callers {
			_, err := caller.Call("shop/read", "{}")
			testbed.Denied(t, err, call.PolicyUnconfirmed)
		}
		tools.Saw(seen)
		expect(t, b.CLI("status", "--addr", agent.Addr), 1, "last confirmed")
		outage.end()
		testbed.Eventually(t, "readiness returns", func() bool { return shop.Ready() && agent.Ready() })
	}

	answers(t, direct, "")
	ended := openTicks(t, direct)
	replace(t, b, shopPolicy(2, false))
	testbed.Denied(t, ended(), policy.CallerDisabled)
	answers(t, agent.Client, policy.CallerDisabled)
}

func TestTenThousandAgentsFit(t *testing.T) {
	c := newCluster(t)
	reader, b := c.grantAccess(), c.bed(shopPolicy(1, true))
	expect(t, publish(b, "--if-match", "none"), 0, "Published")
	shop := b.Start(following(fleet.Service("shop", b.Tools(testbed.Echo("read")...).Upstream()), reader, "10m"))
	last := b.Direct("agent-9999", shop)
	answers(t, last, policy.CallerNotRegistered)
	large := shopPolicy(10_000, true)
	if len(large) <= kube.MaxData {
		t.Fatalf("%d bytes would fit without compression", len(large))
	}
	replace(t, b, large)
	answers(t, last, "")
	testbed.Must(t, b.WritePolicy(shopPolicy(10_000, false)))
	expect(t, publish(b, "--dry-run"), 0, "and 9990 more\n  loses    shop/read")
	t.Logf("%d bytes of YAML; %d bytes for each sidecar", len(large), len(c.kubectl("get --raw /api/v1/namespaces/postern/configmaps/policy")))
}
