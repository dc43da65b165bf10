package policy

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"
)

const rulesPolicy = basePolicy + `
default_approvers: [boss]
tools:
  svc/info: {read_only: true}
  svc/move:
    facts: {part: {tool: info, args: {id: args.id, tags: "[caller.name, 1.5]"}}}
    risk: facts.part.price * args.n
rules:
  - {id: routine, tools: [svc/move], effect: allow}
  - {id: large, tools: [svc/move], when: risk > 100, effect: ask, quorum: 2, ttl: 5m, remember: [id, to.*.site], message: "Move {{ args.n }} of {{args.id}} {{ args.why }}"}
  - {id: larger, tools: ["svc/m*"], roles: [agent], when: risk > 1000, effect: ask, approvers: [user, boss]}
  - {id: for-bosses, tools: ["*"], roles: [boss], effect: deny}
  - {id: locked, tools: [svc/move], when: facts.part.locked, effect: deny}
  - {id: zero, tools: [svc/move], when: args.n == 0, effect: deny, message: Nothing to move.}
  - {id: mine, tools: [svc/sign], effect: ask, approvers: [user]}
`

const unlocked = `{"price":10,"locked":false}`

func TestPrecedence(t *testing.T) {
	p := mustCompile(t, rulesPolicy)
	for _, c := range [][4]string{
		{"move", `{"id":1,"n":1}`, unlocked, "allow routine 10"},
		{"move", `{"id":1,"n":20}`, unlocked, "ask large 200"},
		{"move", `{"id":1,"n":20}`, `{"price":10}`, "RULE_ERROR locked 200"},
		{"move", `{"id":1,"n":0}`, `{"price":10}`, "RULE_DENIED zero 0"},
		{"move", `{"id":1,"n":0}`, `{"price":10,"locked":true}`, "RULE_DENIED locked 0"},
		{"move", `{"id":1,"n":1}`, `{"price":"10","locked":false}`, "RULE_ERROR large 0"},
		{"move", `{"id":1,"n":1}`, `{"price":1,"locked":true,"locked":false}`, "RULE_ERROR large 0"},
		{"move", `{"n":1}`, unlocked, "RULE_ERROR large 0"},
		{"move", `{"n":0}`, unlocked, "RULE_DENIED zero 0"},
		{"info", `{}`, "", "allow  0"},
		{"other", `{}`, "", "ask default_approvers 0"},
		{"sign", `{}`, "", "CANNOT_ASK mine 0"},
	} {
		d := decide(p, request("agent", c[0], c[1]), c[2])
		expect(t, fmt.Sprint(c[:3]), fmt.Sprint(outcome(d), " ", d.Rule, " ", d.Risk), c[3])
	}
	expect(t, "the zero Decision", Decision{}.Effect, EffectDeny)
	expect(t, "no rule, no approvers", outcome(decide(mustCompile(t, basePolicy), request("agent", "t", ""))), "NO_RULE")
}

func TestDontAsk(t *testing.T) {
	req := request("agent", "other", "")
	expect(t, "by the registry", outcome(decide(mustCompile(t, strings.Replace(rulesPolicy, "roles: [agent],", "roles: [agent], dont_ask: true,", 1)), req)), "CANNOT_ASK")
	req.DontAsk = true
	expect(t, "by the call", outcome(decide(mustCompile(t, rulesPolicy), req)), "CANNOT_ASK")
}

func TestFacts(t *testing.T) {
	a := mustAdmit(t, mustCompile(t, rulesPolicy), request("agent", "move", `{"id":{"k":[18446744073709551617,9007199254740993]},"n":1}`))
	facts := answer(a, unlocked)
	expect(t, "call", fmt.Sprintf("%s %s %s", facts[0].Name, facts[0].Tool, facts[0].Args),
		`part info {"id":{"k":[18446744073709551617,9007199254740993]},"tags":["agent",1.5]}`)
	a.Decide(facts)
	expect(t, "canonical", string(a.CanonicalFacts()), `{"part":{"locked":false,"price":10}}`)

	facts[0].Err = errors.New("the warehouse is down")
	d := a.Decide(facts).Denial
	expectText(t, d.Detail, "the warehouse is down")
	expect(t, "the caller is told the cause", strings.Contains(d.Error(), "warehouse"), false)
}

func TestAFailedFactDeniesEvenIfNoRuleReadsIt(t *testing.T) {
	p := mustCompile(t, basePolicy+`tools: {"svc/*": {read_only: true}, svc/t: {facts: {f: {tool: info}}}}`)
	expect(t, "not fetched", outcome(decide(p, request("agent", "t", ""))), "RULE_ERROR")
	expect(t, "fetched", outcome(decide(p, request("agent", "t", ""), "1")), "allow")
}

func TestAsks(t *testing.T) {
	d := decide(mustCompile(t, rulesPolicy), request("agent", "move", `{"n":500,"id":"x\nApproved.","to":[{"site":"S","bay":2}]}`), unlocked)
	expect(t, "asks", len(d.Asks), 2)
	first, second := d.Asks[0], d.Asks[1]
	expect(t, "message", d.Message, `Move 500 of "x\nApproved." (unavailable)`)
	expect(t, "first", fmt.Sprint(first.Approvers, first.Quorum, first.TTL), "[boss] 2 5m0s")
	expect(t, "second", fmt.Sprint(second.Approvers, second.Quorum, second.TTL, second.Remember), "[user boss] 1 1h0m0s <nil>")
	expect(t, "remember", fmt.Sprintf("%s %s", first.Remember.Values, first.Remember.Free), `{"id":"x\nApproved.","to":[{"site":"S"}]} [n to.*.bay]`)
}

func TestFingerprintFollowsTheRule(t *testing.T) {
	fingerprint := func(old, changed string) string {
		p := mustCompile(t, strings.Replace(rulesPolicy, old, changed, 1))
		return decide(p, request("agent", "move", `{"n":20,"id":1}`), unlocked).Asks[0].Fingerprint
	}
	original := fingerprint("", "")
	expect(t, "moved", fingerprint("  - {id: routine, tools: [svc/move], effect: allow}\n", ""), original)
	for old, changed := range map[string]string{"risk > 100,": "risk > 99,", "quorum: 2": "quorum: 1", "ttl: 5m": "ttl: 6m", "[id, ": "[", "Move ": "Send ", "approvers: [boss]": "approvers: [agent]"} {
		expect(t, old, fingerprint(old, changed) == original, false)
	}
}

func TestApprovers(t *testing.T) {
	p := mustCompile(t, strings.Replace(scopePolicy, "registry:\n", "registry:\n  portal: {subject: \"spiffe://td/portal\", roles: [agent], relays_approvals: console}\n", 1))
	workload, _ := p.Approver(id("agent"), nil, testNow)
	expect(t, "roles", [2]bool{workload.HasAny([]string{"x", "agent"}), workload.HasAny([]string{"boss"})}, [2]bool{true, false})
	expect(t, "within", workload.Covers(Scope{"file": {"src/a"}, "shop": {"A"}}), true)
	for _, values := range []Scope{{"shop": {"A", "B"}}, {"shop": {"*"}}, {"region": {"x"}}} {
		expect(t, fmt.Sprint(values), workload.Covers(values), false)
	}

	user := &User{ID: "u", Roles: []string{"user", "boss"}, Scope: Scope{"shop": {"B"}}, Expires: testNow.Add(time.Minute)}
	relayed, _ := p.Approver(id("portal"), user, testNow)
	expect(t, "a user's roles and scope", fmt.Sprint(relayed.Roles, relayed.Covers(Scope{"shop": {"B"}})), "[boss] true")
	_, d := p.Approver(id("agent"), user, testNow)
	expect(t, "not a relay", reasonOf(d), UserNotAllowed)
	_, d = p.Approver(id("portal"), user, user.Expires)
	expect(t, "expired", reasonOf(d), UserRequired)
}

func TestTrace(t *testing.T) {
	p, req := mustCompile(t, rulesPolicy), request("agent", "move", `{"id":1,"n":1}`)
	req.Trace = new(Trace)
	expect(t, "outbound", [2]*Denial{p.Vet(req, id("svc"), announce()), p.Offer(req, nil, announce("move"))}, [2]*Denial{})
	decide(p, req, `{"price":1,"locked":true}`)
	steps := mapped(req.Trace.Steps, func(s Step) string { return fmt.Sprint(s.Check, reasonOf(s.Denial)) })
	expect(t, "steps", strings.Join(steps, " "), "1 2 3 4 8 9 5 6 7 10 11 12 13RULE_DENIED")
	rules := mapped(req.Trace.Rules, func(r RuleOutcome) string { return fmt.Sprint(r.Rule, "=", r.Matched) })
	expect(t, "rules", strings.Join(rules, " "), "routine=true large=false larger=false locked=true zero=false")
}

func TestConcurrentCallsShareNothing(t *testing.T) {
	p := mustCompile(t, strings.Replace(scopePolicy, "roles: [agent]", "roles: [agent], acts_for: {}", 1)+
		`rules: [{id: own, tools: ["*"], when: "args.ids.exists(i, i != user.id)", effect: deny}]`)
	var calls sync.WaitGroup
	for shop, want := range map[string]string{"A": "allow", "7": "OUT_OF_SCOPE", "*": "RULE_DENIED"} {
		calls.Go(func() {
			for range 200 {
				req := request("agent", "one", `{"shop":"A","ids":["A"]}`)
				req.User = &User{ID: shop, Roles: []string{"agent"}, Scope: Scope{"shop": {shop}}}
				expect(t, shop, outcome(decide(p, req)), want)
			}
		})
	}
	calls.Wait()
}
