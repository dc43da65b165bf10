package approval

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/store/storetest"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

func TestAnApprovedCallRunsOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		id := g.ask("agent", "refund", small)
		equal(t, g.ask("agent", "refund", `{ "amount":5, "shop":"a" }`), id)
		g.refused(g.resume("agent", id), policy.ApprovalPending)
		equal(t, g.say("ann", id, nil), "approved")
		var ran, replayed atomic.Int32
		var wg sync.WaitGroup
		for range 20 {
			wg.Go(func() {
				if step := g.resume("agent", id); step.Run != nil && string(step.Run.Args) == small {
					ran.Add(1)
					step.Run.Finish(result("1"))
				} else if step.Replay != nil {
					replayed.Add(1)
				}
			})
		}
		wg.Wait()
		equal(t, [2]int32{ran.Load(), replayed.Load()}, [2]int32{1, 19})
		g = g.restart()
		g.replays(g.resume("agent", id), "1")
		equal(t, g.say("ann", id, nil), "done")
		equal(t, g.say("bob", id, nil), "APPROVAL_CLOSED")
		if g.ask("agent", "refund", small) == id {
			t.Error("an identical call after the run is not a new request")
		}
	})
}

func TestAnApprovalCoversOnlyItsOwnCall(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		const args = `{"shop":"a","amount":5,"order":9007199254740992}`
		id := g.ask("helper:uma", "refund", args)
		g.say("ann", id, nil)
		otherSession := newCall("helper:uma", "refund", args)
		otherSession.Session = "t"
		for _, c := range []*Call{
			newCall("helper:uma", "refund", strings.Replace(args, "992", "993", 1)), newCall("helper:vic", "refund", args),
			newCall("other", "refund", args), otherSession, keyed(newCall("helper:uma", "refund", args), "k"),
		} {
			g.refused(g.begin(c), policy.ApprovalPending)
		}
		missing := g.refused(g.resume("other", "shop.aaaa"), call.ApprovalNotFound)
		for _, who := range []string{"other", "helper:vic", "ann"} {
			equal(t, g.refused(g.resume(who, id), call.ApprovalNotFound), missing)
		}
		g.runs(g.begin(newCall("helper:uma", "refund", args)))
	})
}

func TestAChangeAfterApprovalAsksAgain(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"fact":     func(g *rig) { g.fact = `{"paid":false}` },
		"rule":     func(g *rig) { g.edit("ttl: 10m", "ttl: 11m") },
		"new rule": func(g *rig) { g.edit("> 1000", "> 1") },
		"approver": func(g *rig) { g.edit(`/ann",`, `/ann", enabled: false,`) },
		"contract": func(g *rig) { g.contract = &policy.Contract{Issuer: party("lead").Identity} },
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, g *rig) {
				id := g.begin(keyed(newCall("agent", "refund", small), "k")).ApprovalID
				g.say("ann", id, nil)
				change(g)
				next := g.refused(g.resume("agent", id), policy.ApprovalPending).ApprovalID
				equal(t, stateOr(g.get("bob", id)), "superseded")
				equal(t, g.resume("agent", id).ApprovalID, next)
				g.say("bob", next, nil)
				g.say("cfo", next, nil)
				g.runs(g.resume("agent", id)).Finish(result("1"))
				g.replays(g.begin(keyed(newCall("agent", "refund", small), "k")), "1")
			})
		})
	}
}

func TestRejectionAndExpiry(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		id, late := g.ask("agent", "refund", small), g.begin(keyed(newCall("other", "refund", small), "k")).ApprovalID
		g.say("ann", late, nil)
		g.say("ann", id, nil)
		equal(t, g.say("bob", id, &pb.JudgeRequest{Kind: reject}), "INVALID_ARGUMENTS")
		equal(t, g.say("bob", id, &pb.JudgeRequest{Kind: reject, RuleRef: "R-7", Comment: "No receipt"}), "rejected")
		equal(t, g.refused(g.resume("agent", id), policy.Rejected).Message, "An approver rejected the call under R-7. No receipt.")
		g.refused(g.begin(newCall("agent", "refund", small)), policy.Rejected)
		equal(t, g.say("bob", id, nil), "APPROVAL_CLOSED")

		g.db.Advance(11 * time.Minute)
		g.refused(g.resume("other", late), policy.ApprovalExpired)
		equal(t, g.say("bob", late, nil), "APPROVAL_EXPIRED")
		g.refused(g.begin(keyed(newCall("other", "refund", small), "k")), policy.ApprovalPending)
		swept := g.ask("agent", "refund", small)
		g.db.Advance(11 * time.Minute)
		storetest.Eventually(t, "the expiry is recorded", func() bool {
			return g.recorded(func(r *audit.Record) bool { return r.Event == "expired" && r.ApprovalID == swept }) > 0
		})
	})
}

func (g *rig) recorded(match func(*audit.Record) bool) int {
	events := map[string]bool{}
	for _, r := range g.db.Records() {
		if match(r) {
			events[r.EventID] = true
		}
	}
	return len(events)
}

func TestKeys(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		note := func(who, key, args string) Step { return g.begin(keyed(newCall(who, "note", args), key)) }
		g.runs(note("agent", "k", `{"n":1}`)).Release()
		g.runs(note("agent", "k", `{"n":1}`)).Finish(result("1"))
		g.replays(note("agent", "k", `{"n": 1}`), "1")
		g.refused(note("agent", "k", `{"n":2}`), policy.KeyReused)
		g.refused(g.begin(keyed(newCall("agent", "close", `{"n":1}`), "k")), policy.KeyReused)
		for _, who := range []string{"other", "helper:uma", "helper:vic"} {
			g.runs(note(who, "k", `{"n":2}`))
		}

		g.runs(note("agent", "failed", `{}`)).Finish(nil, call.Failf(codes.NotFound, "no order"))
		equal(t, note("agent", "failed", `{}`).Replay.Err.Error(), "no order")
		_ = g.runs(note("agent", "lost", `{}`)).Lose(call.Failf(codes.DeadlineExceeded, "timeout"))
		g.refused(note("agent", "lost", `{}`), policy.OutcomeUnknown)

		slow := g.runs(note("agent", "slow", `{}`))
		g.db.Advance(2 * time.Minute)
		g.refused(note("agent", "slow", `{}`), policy.OutcomeUnknown)
		slow.Finish(result("2"))
		g.replays(note("agent", "slow", `{}`), "2")
	})
}

func TestACrashInMidCallLeavesTheOutcomeUnknown(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		id := g.ask("agent", "refund", small)
		g.say("ann", id, nil)
		g.runs(g.resume("agent", id)).Release()
		g.runs(g.resume("agent", id))
		g.runs(g.begin(keyed(newCall("agent", "note", `{}`), "k")))
		g = g.restart()
		g.refused(g.resume("agent", id), policy.OutcomeUnknown)
		g.refused(g.begin(keyed(newCall("agent", "note", `{}`), "k")), policy.OutcomeUnknown)
		storetest.Eventually(t, "the loss is recorded", func() bool {
			return g.recorded(func(r *audit.Record) bool { return r.Event == "unknown" && r.ApprovalID == id }) == 1
		})
	})
}

func TestCapsHoldOneCallerAndEndWithCleanUp(t *testing.T) {
	storetest.Run(t, func(t *testing.T, db *storetest.Database) {
		g := newRig(t, db, Options{MaxPending: 3, MaxStored: 20_000})
		for i := range 3 {
			g.ask("agent", "close", fmt.Sprintf(`{"n":%d}`, i))
		}
		g.refused(g.begin(newCall("agent", "close", `{}`)), policy.RateLimited)
		g.ask("agent", "close", `{"n":0}`)
		g.ask("other", "close", `{}`)

		large := `"` + strings.Repeat("x", 20_000) + `"`
		note := func(who, key string) Step { return g.begin(keyed(newCall(who, "note", `{}`), key)) }
		g.runs(note("agent", "1")).Finish(result(large))
		g.refused(note("agent", "2"), policy.RateLimited)
		g.replays(note("agent", "1"), large)
		g.runs(note("other", "2"))

		db.Advance(25 * time.Hour)
		must(t, g.purge(t.Context()))
		must(t, g.sweep(t.Context()))
		g.runs(note("agent", "1"))
		g.ask("agent", "close", `{}`)
	})
}

func TestAChainOfReplacedApprovalsIsBounded(t *testing.T) {
	onBoth(t, func(_ *testing.T, g *rig) {
		first := g.begin(keyed(newCall("agent", "refund", small), "k")).ApprovalID
		var newest string
		for i := range maxReplaced + 1 {
			g.fact = fmt.Sprintf(`{"n":%d}`, i)
			newest = g.refused(g.resume("agent", first), policy.ApprovalPending).ApprovalID
		}
		g.refused(g.resume("agent", first), policy.ApprovalExpired)
		g.say("ann", newest, nil)
		g.runs(g.begin(keyed(newCall("agent", "refund", small), "k")))
	})
}
