package demo

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/postern/postern/examples/refund"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/pkg/policy"
)

const (
	readTool = "refund-reader/refund.read"
	order    = `{"shop":"shop-A","order":"O-17"}`
)

func (d *demo) play() {
	const title = "Postern demo: real sidecars on loopback, each with its own SPIFFE certificate."
	d.print(line{Note: title}, title+"\n\n   agent -> its sidecar ==mTLS==> the service's sidecar -> tool server")
	d.setUp()
	for _, chapter := range []func(){d.reading, d.notGranted, d.impostor, d.moved, d.rotation, d.revocation, d.contract, d.approval, d.auditLog} {
		d.do(func() error { chapter(); return d.err })
	}
	if d.Keep {
		d.do(func() error { d.keep(); return d.err })
	}
}

func (d *demo) reading() {
	d.begin("An agent sees and calls what its role allows, for its own shop")
	d.run("support", readTool, "tools")
	d.run("support", "refundable", "call", readTool, order)
	d.run("support", "OUT_OF_SCOPE", "call", readTool, `{"shop":"shop-B","order":"O-17"}`)
}

func (d *demo) notGranted() {
	d.begin("Advertising a tool does not grant it")
	d.run("support", "refund.write", "services")
	d.run("support", "NOT_GRANTED", "call", "refund-reader/refund.write", order)
}

func (d *demo) impostor() {
	d.begin("An impostor takes the service's name and address")
	d.say("Its certificate is from the same CA, but for another SPIFFE ID.")
	d.write("impostor.yaml", strings.Replace(refund.Policy, "example.org/refund-reader", "example.org/impostor", 1))
	spec := d.service("impostor", refund.Tools()...)
	spec.More = fleet.Settings{"policy": "../impostor.yaml"}
	d.standIn(spec, func() { d.run("support", "SUBJECT_MISMATCH", "call", readTool, order) })
}

func (d *demo) moved() {
	d.begin("The real service announces an endpoint somewhere else")
	spec := d.service("moved", refund.Tools()...)
	spec.Identity, spec.Serve["endpoint"] = "refund-reader", "https://elsewhere.example/query"
	d.standIn(spec, func() {
		d.withTraffic(func(t *traffic) { t.until("the impostor is gone", t.deniedWith(policy.OriginMismatch)) })
		d.run("support", "ORIGIN_MISMATCH", "call", readTool, order)
	})
}

func (d *demo) rotation() {
	d.begin("A certificate is rotated while calls run")
	d.withTraffic(func(t *traffic) {
		t.until("the service is back", t.allowed)
		t.calls, t.failed = 0, 0
		old := t.key()
		t.renew()
		goal := t.calls + 50
		t.until("more calls have run", func() bool { return t.calls >= goal })
		d.say("support's key went from %.12s to %.12s: %d calls, %d failed.", old, t.key(), t.calls, t.failed)
		if t.failed > 0 {
			d.do(func() error { return fmt.Errorf("%d calls failed during the rotation", t.failed) })
		}
	})
}

func (d *demo) revocation() {
	d.begin("A key is revoked while calls run")
	d.withTraffic(func(t *traffic) {
		d.write("policy/revoked.yaml", fmt.Sprintf("version: 1\nrevoked_keys: [%q]\n", t.key()))
		d.say("support's key goes into revoked_keys. Calls on its open connection stop after %s.", t.until("the key is refused", t.deniedWith(policy.CallerDisabled)))
		d.run("support", "CALLER_DISABLED", "call", readTool, order)
		t.renew()
		d.say("With a new key it works again.")
		d.run("support", "refundable", "call", readTool, order)
	})
}

func pay(shop string, amount int) []string {
	return []string{"call", "payouts/pay", fmt.Sprintf(`{"shop":%q,"amount":%d}`, shop, amount), "--task", "T-1"}
}

func (d *demo) contract() {
	d.begin("A lead hands a worker a task, not its credentials")
	d.run("worker", "TOOL_NOT_FOUND", pay("shop-A", 40)[:3]...)
	d.run("lead", "T-1", "contracts", "create", "contract.yaml")
	d.run("worker", "P-1", pay("shop-A", 40)...)
	d.run("worker", "OUT_OF_SCOPE", pay("shop-B", 40)...)
}

var approvalID = regexp.MustCompile(`sidecar resume (\S+)`)

func (d *demo) approval() {
	d.begin("A large payout waits for someone else's approval, and runs once")
	found := approvalID.FindStringSubmatch(d.run("worker", "sidecar resume ", pay("shop-A", 5000)...))
	if found == nil {
		return
	}
	d.run("worker", "SELF_APPROVAL", "approvals", "approve", found[1])
	d.run("finance", "approved", "approvals", "approve", found[1])
	d.run("worker", "P-2", "resume", found[1])
	d.run("worker", "P-2", "resume", found[1])
}

func (d *demo) auditLog() {
	d.begin("Every decision is in a signed log, which the callers' logs witness")
	d.run("", "large-payout", "audit", "show", "payouts/data/audit", "--kind", "decision,verdict")
	d.run("", "receipts from this log matched", "audit", "verify", "refund-reader/data/audit", "support/data/audit", "payouts/data/audit", "worker/data/audit", "--bundle", "certs/bundle.pem")
}

func (d *demo) keep() {
	d.begin("Your turn")
	d.run("worker", "pending", pay("shop-A", 750)...)
	at := func(agent string) string { return "--addr " + d.sidecars[agent].Addr }
	d.say("Everything is still running, until Ctrl-C. In another terminal:\n\n"+
		"  cd %s && alias sidecar=%q\n  sidecar call %s '%s' %s\n  sidecar approvals list %s\n  sidecar contracts list %s\n"+
		"  sidecar status -c refund-reader/sidecar.yaml\n  sidecar audit show refund-reader/data/audit\n\n"+
		"Edit a file in policy/, and it holds within a second.",
		d.Dir, d.Fleet.Binary, readTool, order, at("support"), at("finance"), at("lead"))
	d.do(d.serveConsole)
}
