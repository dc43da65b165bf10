// Package operations_test does what the operator's guide says, to real sidecars.
package operations_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/authn/authntest"
)

const shopPolicy = `version: 1
registry:
  shop: {subject: "spiffe://example.org/shop", origin: "https://@shop@", grants: [pay, read]}
  clerk: {subject: "spiffe://example.org/clerk", roles: [clerk]}
  boss: {subject: "spiffe://example.org/boss", roles: [boss]}
roles:
  clerk: {can: [shop/pay], by_contract: [shop/read]}
  boss: {delegates: [shop/read]}
tools:
  shop/read: {read_only: true}
rules:
  - {id: check, tools: [shop/pay], effect: ask, approvers: [boss], remember: [to]}
`

type world struct {
	*testbed.Bed
	t           *testing.T
	tools       *testbed.Tools
	shop, clerk *testbed.Sidecar
}

func newWorld(t *testing.T, store string) *world {
	w := &world{Bed: testbed.New(t, shopPolicy), t: t}
	w.tools = w.Tools(testbed.Echo("pay", "read")...)
	spec := fleet.Service("shop", w.tools.Upstream())
	spec.More = fleet.Settings{"store": store}
	w.shop, w.clerk = w.Start(spec), w.Agent("clerk")
	return w
}

func (w *world) edit(old, replacement string) {
	testbed.Must(w.t, w.WritePolicy(strings.Replace(shopPolicy, old, replacement, 1)))
}

func (w *world) restartShop(settings fleet.Settings) {
	testbed.Must(w.t, w.shop.Stop())
	spec := fleet.Service("shop", w.tools.Upstream())
	spec.More = settings
	spec.More["data_dir"] = "other"
	w.shop = w.Start(spec)
}

func TestStatusGivesTheCauseAndARemedy(t *testing.T) {
	clerk, shop := func(w *world) *testbed.Sidecar { return w.clerk }, func(w *world) *testbed.Sidecar { return w.shop }
	for name, c := range map[string]struct {
		spoil         func(*world)
		asked         func(*world) *testbed.Sidecar
		cause, remedy string
	}{
		"expired certificate": {func(w *world) {
			_, err := w.CA.Issue("clerk", 5*time.Second)
			testbed.Must(w.t, err)
		}, clerk, "certificate expired", "renew it"},
		"broken key": {func(w *world) {
			testbed.Must(w.t, os.WriteFile(filepath.Join(w.CA.Dir(), "clerk", "svid_key.pem"), nil, 0o600))
		}, clerk, "svid_key.pem: no private key", "it must hold"},
		"invalid policy": {func(w *world) { w.edit("roles: [clerk]", "roles: [clrk]") }, clerk, "policy.yaml:4", `did you mean "clerk"`},
		"not registered": {func(w *world) { w.edit("org/clerk", "org/other") }, clerk, "CALLER_NOT_REGISTERED", "owner to add it"},
		"disabled":       {func(w *world) { w.edit("roles: [clerk]", "enabled: false") }, clerk, "CALLER_DISABLED", "Ask the policy's owner"},
		"wrong subject":  {func(w *world) { w.edit("org/shop", "org/other") }, clerk, "SUBJECT_MISMATCH", "tell the service's owner"},
		"service down":   {func(w *world) { w.shop.Kill() }, clerk, "cannot reach service shop", "check registry.shop.origin"},
		"service of another CA": {func(w *world) {
			dir, err := authntest.NewCA(w.t, fleet.TrustDomain).Issue("shop", time.Hour)
			testbed.Must(w.t, err)
			w.restartShop(fleet.Settings{"identity": fleet.Settings{"dir": dir}})
		}, clerk, "no root in the bundle", "update the bundle"},
		"tool server down": {func(w *world) { w.tools.Stop() }, shop, "tool server 127.0.0.1", "check serve.upstreams"},
		"store down": {func(w *world) {
			w.restartShop(fleet.Settings{"store": "postgres://postern@" + w.Address("nobody") + "/postern"})
			_, err := w.Direct("clerk", w.shop).Call("shop/pay", `{}`)
			testbed.Denied(w.t, err, call.StoreUnavailable)
		}, shop, "the store is unavailable", "its database is running"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, "embedded")
			c.spoil(w)
			var said string
			testbed.Eventually(t, "status says "+c.cause, func() bool {
				time.Sleep(500 * time.Millisecond)
				said = w.CLI("status", "-c", c.asked(w).ConfigFile()).Stdout
				return strings.Contains(said, c.cause)
			})
			if !strings.Contains(said, c.remedy) || strings.Contains(said, `\u00`) {
				t.Errorf("want %q in:\n%s", c.remedy, said)
			}
		})
	}
}
