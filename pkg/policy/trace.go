package policy

import "slices"

// Trace collects what the checks did with one request, for a policy's author. It holds details that
// callers must not see. A nil Trace collects nothing and costs nothing.
type Trace struct {
	// Steps has each check once, in the order in which they first ran.
	Steps []Step `json:"steps"`
	// Rules has each rule for the tool whose roles fit the call.
	Rules []RuleOutcome `json:"rules,omitempty"`
}

// Step is the outcome of one check.
type Step struct {
	// Check is its number in the table of docs/policy.md.
	Check int    `json:"check"`
	Name  string `json:"name"`
	// Denial is nil if the check passed.
	Denial *Denial `json:"denial,omitempty"`
}

// RuleOutcome is what one rule made of a call.
type RuleOutcome struct {
	Rule    string `json:"rule"`
	Effect  string `json:"effect"`
	Source  string `json:"source"` // file:line
	When    string `json:"when,omitempty"`
	Matched bool   `json:"matched"`
	Error   string `json:"error,omitempty"`
}

var checkNames = [...]string{
	1: "caller", 2: "service", 3: "server identity", 4: "origin", 5: "user", 6: "intent", 7: "contract",
	8: "visibility", 9: "offer and grant", 10: "arguments", 11: "scope", 12: "idempotency key",
	13: "rules", 14: "default", 15: "asking",
}

// check notes the outcome of a check, and returns it.
func (t *Trace) check(number int, d *Denial) *Denial {
	if t != nil {
		t.note(number, d)
	}
	return d
}

func (t *Trace) pass(number int) { _ = t.check(number, nil) }

// note keeps one step for a check that both gates run. A failure comes last.
func (t *Trace) note(number int, d *Denial) {
	same := func(s Step) bool { return s.Check == number }
	if d != nil || !slices.ContainsFunc(t.Steps, same) {
		t.Steps = append(slices.DeleteFunc(t.Steps, same), Step{number, checkNames[number], d})
	}
}

func (t *Trace) rule(r *rule, matched bool, err error) {
	if t == nil {
		return
	}
	outcome := RuleOutcome{Rule: r.id, Effect: r.effect.String(), Source: r.pos.String(), Matched: matched}
	if r.when != nil {
		outcome.When = r.when.source
	}
	if err != nil {
		outcome.Error = err.Error()
	}
	t.Rules = append(t.Rules, outcome)
}

// decided notes checks 13 to 15, up to the one that denied.
func (t *Trace) decided(decision *Decision) {
	if t == nil {
		return
	}
	last := 15
	if d := decision.Denial; d != nil {
		last = map[Reason]int{RuleDenied: 13, RuleError: 13, NoRule: 14, CannotAsk: 15}[d.Reason]
	}
	for number := 13; number < last; number++ {
		t.pass(number)
	}
	t.note(last, decision.Denial)
}
