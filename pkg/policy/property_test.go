package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// world is a small random policy and call. Its methods are a naive model of the decision.
type world struct {
	roles    map[string]map[string][]string
	agents   map[string]modelAgent
	readOnly []string
	grants   []string
	rules    []modelRule
	fallback bool

	intent   []string
	user     *User
	contract *Contract
}

type modelAgent struct {
	roles, files []string
	readOnly     bool
}

type modelRule struct {
	id, effect, when string
	tools, roles     []string
}

var (
	modelTools = []string{"a", "ab", "abc", "b"}
	modelFiles = []string{"x", "x/y", "x/y/z", "xy", "/x"}
	modelRoles = []string{"r1", "r2", "r3"}
)

func subset(t *rapid.T, least, most int, of ...string) []string {
	return append([]string{}, rapid.SliceOfNDistinct(rapid.SampledFrom(of), least, most, rapid.ID).Draw(t, "subset")...)
}

func drawPatterns(t *rapid.T, least, most int) []string {
	return subset(t, least, most, "*", "svc/*", "svc/a*", "svc/ab*", "svc/a", "svc/ab", "svc/b")
}

func drawFiles(t *rapid.T) []string { return subset(t, 0, 3, append([]string{"*"}, modelFiles...)...) }

func drawRule(t *rapid.T, id string, effects ...string) modelRule {
	return modelRule{
		id: id, effect: rapid.SampledFrom(effects).Draw(t, "effect"), tools: drawPatterns(t, 1, 2), roles: subset(t, 0, 2, modelRoles...),
		when: rapid.SampledFrom([]string{"args.yes", "!args.yes", "!args.yes", "args.absent"}).Draw(t, "when"),
	}
}

func drawUser(t *rapid.T) *User {
	return &User{ID: "u", Roles: subset(t, 1, 2, modelRoles...), Scope: Scope{"file": drawFiles(t)}}
}

func drawContract(t *rapid.T, issuer, holder string) *Contract {
	c := &Contract{Task: "T", Issuer: id(issuer), Holder: holder, Tools: drawPatterns(t, 1, 2), Forbidden: subset(t, 0, 1, "svc/abc", "svc/b")}
	if rapid.Bool().Draw(t, "scoped") {
		c.Scope, c.ReadScope = Scope{"file": drawFiles(t)}, Scope{"file": drawFiles(t)}
	}
	return c
}

func drawWorld(t *rapid.T) world {
	w := world{roles: map[string]map[string][]string{}, agents: map[string]modelAgent{}, fallback: rapid.Bool().Draw(t, "fallback")}
	for _, name := range modelRoles {
		w.roles[name] = map[string][]string{
			"can": drawPatterns(t, 0, 3), "by_contract": drawPatterns(t, 0, 1), "delegates": drawPatterns(t, 1, 3), "cannot": subset(t, 0, 1, "svc/abc*", "svc/b"),
		}
	}
	for _, name := range []string{"agent", "lead"} {
		w.agents[name] = modelAgent{subset(t, 1, 2, modelRoles...), drawFiles(t), rapid.IntRange(0, 5).Draw(t, "read only") == 5}
	}
	w.readOnly, w.grants = subset(t, 0, 3, modelTools...), subset(t, 1, 3, "*", "a*", "ab", "b")
	for i := range rapid.IntRange(0, 5).Draw(t, "rules") {
		w.rules = append(w.rules, drawRule(t, fmt.Sprint("rule", i), "allow", "ask", "deny"))
	}
	if rapid.Bool().Draw(t, "intent") {
		w.intent = drawPatterns(t, 0, 2)
	}
	if rapid.Bool().Draw(t, "user") {
		w.user = drawUser(t)
	}
	if rapid.Bool().Draw(t, "contract") {
		w.contract = drawContract(t, "lead", "agent")
	}
	return w
}

type object = map[string]any

func (w world) compile(t *rapid.T) *Policy {
	registry := object{"svc": object{"subject": id("svc").Subject, "origin": "https://svc.example", "grants": w.grants}}
	for name, a := range w.agents {
		registry[name] = object{"subject": id(name).Subject, "roles": a.roles, "scope": object{"file": a.files}, "read_only": a.readOnly}
	}
	if w.user != nil {
		registry["agent"].(object)["acts_for"] = object{}
	}
	if w.intent != nil {
		registry["agent"].(object)["intents"] = object{"i": w.intent}
	}
	tools := object{"svc/*": object{"scoped_args": object{"file": []string{"path"}}}}
	for _, name := range w.readOnly {
		tools["svc/"+name] = object{"read_only": true}
	}
	doc := object{
		"version": 1, "dimensions": object{"file": object{"kind": "path"}},
		"registry": registry, "roles": w.roles, "tools": tools, "rules": mapped(w.rules, modelRule.spec),
	}
	if w.fallback {
		doc["default_approvers"] = []string{"r1"}
	}
	return mustCompile(t, string(toJSON(doc)))
}

func (r modelRule) spec() object {
	spec := object{"id": r.id, "effect": r.effect, "when": r.when, "tools": r.tools}
	if len(r.roles) > 0 {
		spec["roles"] = r.roles
	}
	if r.effect == "ask" {
		spec["approvers"] = []string{"r2"}
	}
	return spec
}

func (w world) request(tool, file string) *Request {
	req := request("agent", tool, `{"yes":true,"path":"`+file+`"}`)
	req.User, req.Contract = w.user, w.contract
	if w.intent != nil {
		req.Intent = "i"
	}
	return req
}

// outcomes decides every call, by tool and file.
func (w world) outcomes(t *rapid.T) map[[2]string]string {
	p, out := w.compile(t), map[[2]string]string{}
	for _, tool := range modelTools {
		for _, file := range modelFiles {
			out[[2]string{tool, file}] = outcome(decide(p, w.request(tool, file)))
		}
	}
	return out
}

func listed(patterns []string, tool string) bool {
	return slices.ContainsFunc(patterns, func(p string) bool {
		return p == tool || (p[len(p)-1] == '*' && strings.HasPrefix(tool, p[:len(p)-1]))
	})
}

func (w world) has(roles []string, key, tool string) bool {
	return slices.ContainsFunc(roles, func(r string) bool { return listed(w.roles[r][key], "svc/"+tool) })
}

func (w world) visible(tool string) bool {
	may := func(roles []string) bool {
		return (w.has(roles, "can", tool) || (w.contract != nil && w.has(roles, "by_contract", tool))) && !w.has(roles, "cannot", tool)
	}
	agent, lead, reads := w.agents["agent"], w.agents["lead"], slices.Contains(w.readOnly, tool)
	ok := may(agent.roles) && (reads || !agent.readOnly) && (w.user == nil || may(w.user.Roles)) && (w.intent == nil || listed(w.intent, "svc/"+tool))
	if c := w.contract; c != nil {
		ok = ok && listed(c.Tools, "svc/"+tool) && !listed(c.Forbidden, "svc/"+tool) &&
			w.has(lead.roles, "delegates", tool) && !w.has(lead.roles, "cannot", tool) && (reads || !lead.readOnly)
	}
	return ok
}

func (w world) inScope(tool, file string) bool {
	under := func(files []string) bool {
		return slices.ContainsFunc(files, func(f string) bool { return f == "*" || strings.HasPrefix(file+"/", f+"/") })
	}
	ok := under(w.agents["agent"].files) && (w.user == nil || under(w.user.Scope["file"]))
	if c := w.contract; c != nil {
		ok = ok && under(w.agents["lead"].files) &&
			(c.Scope == nil || under(c.Scope["file"]) || (slices.Contains(w.readOnly, tool) && under(c.ReadScope["file"])))
	}
	return ok
}

func (w world) effects(tool string) map[string]bool {
	roles, effects := w.agents["agent"].roles, map[string]bool{}
	if w.user != nil {
		roles = slices.Concat(roles, w.user.Roles)
	}
	for _, r := range w.rules {
		if listed(r.tools, "svc/"+tool) && (len(r.roles) == 0 || sharesAny(r.roles, roles)) {
			effects[map[string]string{"args.yes": r.effect, "args.absent": "error"}[r.when]] = true
		}
	}
	return effects
}

func (w world) expected(tool, file string) string {
	switch effects := w.effects(tool); {
	case !w.visible(tool), !listed(w.grants, tool) && (w.user != nil || w.intent != nil || w.contract != nil):
		return "TOOL_NOT_FOUND"
	case !listed(w.grants, tool):
		return "NOT_GRANTED"
	case !w.inScope(tool, file):
		return "OUT_OF_SCOPE"
	case effects["deny"]:
		return "RULE_DENIED"
	case effects["error"]:
		return "RULE_ERROR"
	case effects["ask"]:
		return "ask"
	case effects["allow"], slices.Contains(w.readOnly, tool):
		return "allow"
	case w.fallback:
		return "ask"
	default:
		return "NO_RULE"
	}
}

func TestDecisionsAgreeWithTheModel(t *testing.T) {
	seen := map[string]bool{}
	checkProperty(t, 600, func(t *rapid.T) {
		w := drawWorld(t)
		for call, got := range w.outcomes(t) {
			if seen[got] = true; got != w.expected(call[0], call[1]) {
				t.Fatalf("%v: got %s, want %s", call, got, w.expected(call[0], call[1]))
			}
		}
		visible, _ := w.compile(t).Visible(w.request("", ""), announce(modelTools...))
		want := slices.DeleteFunc(slices.Clone(modelTools), func(tool string) bool { return !w.visible(tool) || !listed(w.grants, tool) })
		if names(visible) != strings.Join(want, " ") {
			t.Fatalf("visible: got %s, want %s", names(visible), want)
		}
	})
	expect(t, fmt.Sprint("kinds of outcome among ", sortedKeys(seen)), len(seen), 8)
}

func TestRuleOrderNeverChangesADecision(t *testing.T) {
	checkProperty(t, 200, func(t *rapid.T) {
		w := drawWorld(t)
		before := w.outcomes(t)
		w.rules = rapid.Permutation(w.rules).Draw(t, "order")
		if after := w.outcomes(t); !maps.Equal(before, after) {
			t.Fatalf("%v became %v", before, after)
		}
	})
}

// reached ranks an outcome by how far the call got: hidden, visible, or also in scope.
func reached(outcome string) int {
	return map[string]int{"TOOL_NOT_FOUND": -2, "NOT_GRANTED": -2, "OUT_OF_SCOPE": -1}[outcome]
}

func TestAdditionsNeverWiden(t *testing.T) {
	for name, narrow := range map[string]func(t *rapid.T, before, after *world){
		"a user":    func(t *rapid.T, before, after *world) { before.user, after.user = nil, drawUser(t) },
		"an intent": func(t *rapid.T, before, after *world) { before.intent, after.intent = nil, drawPatterns(t, 0, 3) },
		"a contract": func(t *rapid.T, before, after *world) {
			before.contract, after.contract = nil, drawContract(t, "lead", "agent")
			for _, r := range before.roles { // A contract is meant to unlock by_contract, and nothing else.
				r["can"] = append(r["can"], r["by_contract"]...)
			}
		},
		"a sub-contract": func(t *rapid.T, before, after *world) {
			before.contract, after.contract = drawContract(t, "lead", "agent"), drawContract(t, "agent", "agent")
			after.contract.Parent = before.contract
		},
	} {
		t.Run(name, func(t *testing.T) {
			checkProperty(t, 200, func(t *rapid.T) {
				before := drawWorld(t)
				after := before
				narrow(t, &before, &after)
				was := before.outcomes(t)
				for call, now := range after.outcomes(t) {
					if reached(now) > reached(was[call]) {
						t.Fatalf("%v: %s became %s", call, was[call], now)
					}
				}
			})
		})
	}
}

func TestADenyRuleOnlyDenies(t *testing.T) {
	checkProperty(t, 200, func(t *rapid.T) {
		w := drawWorld(t)
		was := w.outcomes(t)
		w.rules = append(w.rules, drawRule(t, "added", "deny"))
		for call, now := range w.outcomes(t) {
			if now != was[call] && (reached(was[call]) < 0 || !strings.HasPrefix(now, "RULE_")) {
				t.Fatalf("%v: %s became %s", call, was[call], now)
			}
		}
	})
}

func TestTheOutboundGateOnlyNarrows(t *testing.T) {
	checkProperty(t, 200, func(t *rapid.T) {
		w := drawWorld(t)
		p, ceiling, a := w.compile(t), drawPatterns(t, 0, 2), announce(modelTools...)
		for _, tool := range modelTools {
			req := w.request(tool, "x")
			_, inbound := p.Reach(req, a)
			open, capped := p.Offer(req, nil, a) == nil, p.Offer(req, ceiling, a) == nil
			if capped != (open && listed(ceiling, "svc/"+tool)) || (inbound == nil && !open) {
				t.Fatalf("%s: inbound %v, outbound %t, under the ceiling %t", tool, inbound, open, capped)
			}
		}
	})
}
