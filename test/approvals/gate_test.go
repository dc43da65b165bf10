package approvals_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

// edit puts the shop's policy in force, with each pair of texts replaced.
func (w *world) edit(pairs ...string) {
	w.t.Helper()
	w.SetPolicy(strings.NewReplacer(pairs...).Replace(shopPolicy), w.shop)
}

func TestApprovalOfOneNumberDoesNotCoverTheNext(t *testing.T) {
	onBoth(t, func(w *world) {
		const approved, next = `{"order":9007199254740992}`, `{"order":9007199254740993}`
		id := w.clerk.ask("shop/pay", approved)
		w.boss.approve(id)
		m, err := w.boss.get(w.clerk.ask("shop/pay", next))
		testbed.Must(w.t, err)
		equal(w.t, m.GetArgumentsJson(), next)
		w.tools.Saw(0)
		equal(w.t, outcome(w.clerk.call("shop/pay", approved)), approved)

		keyed := w.clerk.with(call.Options{Key: "k"})
		equal(w.t, outcome(keyed.call("shop/note", approved)), approved)
		equal(w.t, outcome(keyed.call("shop/note", next)), "KEY_REUSED")
		w.tools.Saw(2)
	})
}

func TestWhatIsAnothersDoesNotExist(t *testing.T) {
	onBoth(t, func(w *world) {
		options := call.Options{Session: "s"}
		clerk, other := w.clerk.with(options), w.as("other", w.shop).with(options)
		id := clerk.ask("shop/pay", `{"to":"ann"}`)
		testbed.Must(w.t, w.boss.judge(&pb.JudgeRequest{Id: id, Kind: pb.VerdictKind_VERDICT_KIND_APPROVE, Remember: true}))
		for _, try := range []func(string) error{
			func(id string) error { _, err := other.resume(id); return err },
			func(id string) error { _, err := other.get(id); return err },
			other.tryApprove,
		} {
			equal(w.t, testbed.Denied(w.t, try(id), call.ApprovalNotFound).Error(), try("shop.aaaaaaaaaaaaaaaaaaaa").Error())
		}
		other.ask("shop/pay", `{"to":"ann"}`)
		w.tools.Saw(0)
		equal(w.t, outcome(clerk.call("shop/pay", `{"to":"ann","n":2}`)), `{"to":"ann","n":2}`)

		options.Key = "k"
		equal(w.t, outcome(clerk.with(options).call("shop/note", `{"n":1}`)), `{"n":1}`)
		equal(w.t, outcome(other.with(options).call("shop/note", `{"n":2}`)), `{"n":2}`)
		w.tools.Saw(3)
	})
}

func TestResumeChecksAgain(t *testing.T) {
	w := onSQLite(t)
	id := w.clerk.ask("shop/merge", `{}`)
	_ = testbed.Denied(t, w.clerk.tryApprove(id), policy.SelfApproval)
	w.boss.approve(id)
	equal(t, outcome(w.clerk.with(call.Options{ReadOnly: true}).resume(id)), "TOOL_NOT_FOUND")
	w.edit("rules:\n", "rules:\n  - {id: frozen, tools: [shop/merge], effect: deny}\n")
	equal(t, outcome(w.clerk.resume(id)), "RULE_DENIED")
	w.edit()

	w.revision.Add(1)
	_, err := w.clerk.resume(id)
	again := testbed.Denied(t, err, policy.ApprovalPending).ApprovalID
	equal(t, w.ran("merge"), 0)
	w.boss.approve(again)
	w.tools.Stop()
	if _, err := w.clerk.resume(again); err == nil {
		t.Fatal("it ran with the tool server down")
	}
	w.tools.Start(w.served...)
	testbed.Eventually(t, "the call runs", func() bool { return outcome(w.clerk.resume(again)) == `{}` })
	equal(t, w.ran("merge"), 1)

	w.edit("read, merge,", "read,")
	equal(t, outcome(w.clerk.resume(again)), "NOT_GRANTED")
}

func TestAKeyReplaysWhatRanAndNothingElse(t *testing.T) {
	w := onSQLite(t)
	keyed := func(ctx context.Context, key, args string) (*call.Result, error) {
		return w.clerk.CallWith(ctx, "shop/note", args, call.Options{Key: key})
	}
	first, err := keyed(t.Context(), "ran", `{}`)
	testbed.Must(t, err)
	for _, change := range [][]string{
		{"effect: allow", "effect: deny"},
		{"effect: allow", "effect: deny", "tools:\n", "tools:\n  shop/note: {limit: 1/h}\n"},
	} {
		w.edit(change...)
		_, err = keyed(t.Context(), "denied", `{}`)
		_ = testbed.Denied(t, err, policy.RuleDenied)
		again, err := keyed(t.Context(), "ran", `{}`)
		testbed.Must(t, err)
		equal(t, again.Receipt, first.Receipt)
	}
	w.edit("tools:\n", "tools:\n  shop/note: {timeout: 2s}\n")
	_, err = keyed(t.Context(), "denied", `{}`)
	testbed.Must(t, err)
	for range 2 {
		_, err = keyed(t.Context(), "slow", hang)
		_ = testbed.Denied(t, err, policy.OutcomeUnknown)
	}
	w.tools.Saw(3)
	equal(t, len(slices.DeleteFunc(w.shop.Records(audit.KindOutcome), func(r audit.Record) bool { return r.Outcome != audit.OutcomeReplayed })), 2)
}

func TestWaiting(t *testing.T) {
	w := onSQLite(t)
	clerk := w.through(w.Agent("clerk").Client)
	wait := func(p party, args string) func() string {
		return start(func() (string, error) { return p.with(call.Options{Wait: time.Hour}).call("shop/pay", args) })
	}
	end := wait(clerk, `{"n":1}`)
	w.boss.approve(w.boss.nextPending())
	equal(t, end(), `{"n":1}`)

	end = wait(clerk, `{"n":2}`)
	id := w.boss.nextPending()
	testbed.Must(t, w.boss.judge(&pb.JudgeRequest{Id: id, Kind: pb.VerdictKind_VERDICT_KIND_NEED_INFO, Needs: []string{"Why?"}}))
	equal(t, end(), "APPROVAL_PENDING")
	testbed.Must(t, w.boss.judge(&pb.JudgeRequest{Id: id, Kind: pb.VerdictKind_VERDICT_KIND_REJECT, RuleRef: "R-1"}))
	equal(t, wait(clerk, `{"n":2}`)(), "REJECTED")

	end = wait(w.as("other", w.shop), `{"n":3}`)
	id = w.boss.nextPending()
	w.edit(`/other",`, `/other", enabled: false,`)
	equal(t, end(), "CALLER_DISABLED")
	w.boss.approve(id)

	end = wait(clerk, `{"n":4}`)
	w.boss.nextPending()
	clerk.with(call.Options{Wait: 50 * time.Millisecond}).ask("shop/pay", `{"n":4}`)
	testbed.Must(t, w.shop.Stop())
	equal(t, end(), "APPROVAL_PENDING")
	w.tools.Saw(1)
}

func TestAUserConfirmsThroughARelay(t *testing.T) {
	w := onSQLite(t)
	bring := func(workload, user, audience string) party {
		return w.as(workload, w.shop).with(call.Options{UserToken: w.token(user, audience, "clerk", "manager")})
	}
	helper := bring("helper", "uma", "postern")
	move, pay := helper.ask("shop/move", `{}`), helper.ask("shop/pay", `{}`)
	for _, c := range []struct {
		by     party
		id     string
		reason policy.Reason
	}{
		{helper, move, policy.SelfApproval},
		{bring("helper", "uma", "console"), move, policy.UserRequired},
		{bring("boss", "uma", "console"), move, policy.UserNotAllowed},
		{bring("console", "uma", "postern"), move, policy.UserRequired},
		{bring("console", "vic", "console"), move, call.ApprovalNotFound},
		{bring("console", "uma", "console"), pay, policy.SelfApproval},
	} {
		_ = testbed.Denied(t, c.by.tryApprove(c.id), c.reason)
	}
	bring("console", "uma", "console").approve(move)
	bring("console", "vic", "console").approve(pay)
	equal(t, outcome(bring("helper", "vic", "postern").resume(move)), "APPROVAL_NOT_FOUND")
	w.tools.Saw(0)
	equal(t, outcome(helper.resume(move)), `{}`)
	equal(t, w.tools.Calls()[0].GetVerified().GetUserId(), "uma")
	equal(t, w.shop.Records(audit.KindVerdict)[1].Approver, "https://login.example#vic")
}
