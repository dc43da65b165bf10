package approval

import (
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

func TestWhoMayJudge(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		shopB, forUma, confirm := g.ask("agent", "refund", `{"shop":"b","amount":5}`), g.ask("helper:uma", "refund", small), g.ask("helper:uma", "move", `{}`)
		g.contract = &policy.Contract{Issuer: party("bob").Identity, Parent: &policy.Contract{Issuer: party("lead").Identity}}
		delegated := g.ask("other", "refund", small)
		for _, c := range [][3]string{
			{shopB, "agent", "SELF_APPROVAL"}, {shopB, "bob", "APPROVAL_NOT_FOUND"}, {shopB, "console:vic", "APPROVAL_NOT_FOUND"},
			{shopB, "cfo", "APPROVAL_NOT_FOUND"}, {shopB, "other", "APPROVAL_NOT_FOUND"}, {shopB, "console", "APPROVAL_NOT_FOUND"},
			{shopB, "ann", "approved"},
			{forUma, "console:uma", "SELF_APPROVAL"}, {forUma, "helper:vic", "APPROVAL_NOT_FOUND"}, {forUma, "console:vic", "approved"},
			{confirm, "helper:uma", "SELF_APPROVAL"}, {confirm, "console:vic", "APPROVAL_NOT_FOUND"}, {confirm, "ann", "APPROVAL_NOT_FOUND"},
			{confirm, "console:uma", "approved"},
			{delegated, "bob", "SELF_APPROVAL"}, {delegated, "lead", "SELF_APPROVAL"}, {delegated, "ann", "approved"},
			{"shop.\x00", "ann", "APPROVAL_NOT_FOUND"},
		} {
			if got := g.say(c[1], c[0], nil); got != c[2] {
				t.Errorf("%s: got %s, want %s", c[1], got, c[2])
			}
		}
	})
}

func TestEachRuleNeedsItsOwnQuorum(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		id := g.ask("agent", "close", `{}`)
		equal(t, g.say("console:uma", id, nil), "pending")
		equal(t, g.say("console:uma", id, nil), "pending")
		equal(t, g.say("console:uma", id, &pb.JudgeRequest{Comment: "really"}), "pending")
		equal(t, g.say("console:vic", id, nil), "approved")

		id = g.ask("agent", "refund", `{"shop":"a","amount":5000}`)
		equal(t, g.say("ann", id, nil), "pending")
		equal(t, g.say("bob", id, nil), "pending")
		equal(t, g.say("cfo", id, nil), "approved")
		equal(t, g.recorded(func(r *audit.Record) bool {
			return r.Kind == audit.KindVerdict && r.ApprovalID == id && r.Rule == "large" && r.Risk == 7 && r.Approver == "spiffe://t.org/cfo"
		}), 1)
	})
}

func TestOnlyApproversSeeFacts(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		id := g.ask("agent", "refund", small)
		for who, facts := range map[string]string{"ann": `{"order":{"paid":true}}`, "agent": ""} {
			m, err := g.get(who, id)
			must(t, err)
			equal(t, m.GetArgumentsJson(), small)
			equal(t, m.GetFactsJson(), facts)
			equal(t, [3]bool{m.GetMayJudge(), m.GetRisk() == 7, m.GetDigest() != ""}, [3]bool{facts != "", facts != "", facts != ""})
		}
	})
}

func TestNeedInfo(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		id := g.ask("agent", "refund", small)
		shown, _ := g.get("ann", id)
		tooEarly := time.Now().Add(-time.Minute)
		equal(t, g.say("ann", id, &pb.JudgeRequest{Kind: needInfo, NeedsTools: []string{"odrer"}}), "INVALID_ARGUMENTS")
		equal(t, g.say("ann", id, &pb.JudgeRequest{Kind: needInfo, Needs: []string{"Why?"}, NeedsTools: []string{"shop/order"}}), "needs-info")
		equal(t, g.say("bob", id, nil), "needs-info")
		equal(t, g.refused(g.resume("agent", id), policy.ApprovalPending).Message,
			"An approver needs more information. Why? First call with success: order. Then answer approval "+id+".")

		g.Succeeded(party("agent"), "", "order", tooEarly)
		g.Succeeded(party("other"), "", "order", time.Now())
		g.Succeeded(party("agent"), "another task", "order", time.Now())
		equal(t, g.reply("agent", id), "REQUIREMENT_UNMET")
		g.Succeeded(party("agent"), "", "order", time.Now())
		equal(t, g.reply("bob", id), "NOT_PERMITTED")
		equal(t, g.reply("agent", id), "pending")
		equal(t, g.reply("agent", id), "APPROVAL_CLOSED")

		equal(t, g.say("ann", id, &pb.JudgeRequest{Digest: shown.GetDigest()}), "APPROVAL_CHANGED")
		shown, _ = g.get("bob", id)
		equal(t, g.say("bob", id, &pb.JudgeRequest{Digest: shown.GetDigest()}), "approved")
	})
}

func (g *rig) remember(who string) *pb.RememberedRule {
	g.t.Helper()
	id := g.ask("agent", "refund", small)
	equal(g.t, g.say(who, id, &pb.JudgeRequest{Remember: true}), "approved")
	g.runs(g.resume("agent", id)).Finish(result("1"))
	equal(g.t, len(g.rules(who)), 1)
	return g.rules(who)[0]
}

func (g *rig) rules(who string) []*pb.RememberedRule {
	response, err := g.api.ListRememberedRules(g.t.Context(), &pb.ListRememberedRulesRequest{UserToken: who})
	must(g.t, err)
	return response.GetRules()
}

func (g *rig) withdrawAs(who, id string) error {
	_, err := g.api.WithdrawRememberedRule(g.t.Context(), &pb.WithdrawRememberedRuleRequest{UserToken: who, Id: id})
	return err
}

func TestARememberedRuleCoversOnlyItsPattern(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		rule := g.remember("bob")
		equal(t, rule.GetSuggestion().GetFixedJson(), `{"amount":5}`)
		equal(t, len(g.rules("other")), 0)
		equal(t, stateOr(nil, g.withdrawAs("other", rule.GetId())), "APPROVAL_NOT_FOUND")
		g.runs(g.begin(newCall("agent", "refund", `{"shop":"a","amount":5,"note":"free"}`)))
		g.ask("agent", "refund", `{"shop":"a","amount":6}`)
		g.ask("agent", "refund", `{"shop":"b","amount":5}`) // free, but outside bob's scope
		g.ask("other", "refund", small)
		sessionless := newCall("agent", "refund", small)
		sessionless.Session = ""
		equal(t, g.say("ann", g.begin(sessionless).ApprovalID, &pb.JudgeRequest{Remember: true}), "INVALID_ARGUMENTS")
	})
}

func TestARememberedRuleEnds(t *testing.T) {
	for name, end := range map[string]func(*rig, *pb.RememberedRule){
		"withdrawn": func(g *rig, rule *pb.RememberedRule) { must(g.t, g.withdrawAs("ann", rule.GetId())) },
		"expired":   func(g *rig, _ *pb.RememberedRule) { g.db.Advance(rememberFor) },
		"changed":   func(g *rig, _ *pb.RememberedRule) { g.edit("ttl: 10m", "ttl: 11m") },
		"used up": func(g *rig, _ *pb.RememberedRule) {
			for range rememberUses {
				g.runs(g.begin(newCall("agent", "refund", small)))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(_ *testing.T, g *rig) {
				end(g, g.remember("bob"))
				g.ask("agent", "refund", small)
			})
		})
	}
}

func TestARememberedRuleFallsWithWhatItRestsOn(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		const large = `{"shop":"a","amount":5000}`
		first := g.ask("agent", "refund", large)
		g.say("ann", first, &pb.JudgeRequest{Remember: true})
		equal(t, len(g.rules("ann")), 0)
		g.say("cfo", first, nil)
		second := g.ask("agent", "refund", `{"shop":"a","amount":5000,"n":2}`)
		equal(t, g.say("cfo", second, nil), "approved")

		g.say("cfo", first, &pb.JudgeRequest{Kind: reject, RuleRef: "R-1"})
		equal(t, len(g.rules("ann")), 0)
		g.refused(g.resume("agent", second), policy.ApprovalPending)
	})
}

func TestHeadersAreShownAndNeitherApprovedNorRememberedForOthers(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		refund := func(tenant, trace, intent string) Step {
			c := newCall("agent", "refund", small)
			c.Intent, c.Headers = intent, HeadersOf(call.Headers{"x-bin": {tenant}, "traceparent": {trace}}, []string{"x-bin", "traceparent"})
			return g.begin(c)
		}
		id := refund("\xff", "1", "").ApprovalID
		shown, err := g.get("ann", id)
		must(t, err)
		equal(t, strings.Join(shown.GetHeaders(), "|"), `x-bin: "\xff"`)
		equal(t, refund("\xff", "2", "").ApprovalID, id)
		equal(t, refund("\xff", "2", "another").ApprovalID == id, false)
		g.say("ann", id, &pb.JudgeRequest{Remember: true})
		g.refused(refund("\xfe", "1", ""), policy.ApprovalPending)
		g.runs(g.resume("agent", id)).Finish(result("1"))
		g.runs(refund("\xff", "3", ""))
	})
}
