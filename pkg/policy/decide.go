package policy

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"cel.dev/cel-go/common/types"
)

// Decision is the outcome of checks 13 to 15. The zero value denies.
type Decision struct {
	Effect Effect
	// Denial is set when Decide denies.
	Denial *Denial
	// Rule is the first rule of the winning kind, if any.
	Rule string
	// Message is that rule's message, for the caller. It may quote arguments, so it is not for the audit log.
	Message string
	Risk    float64
	// Asks are the matching ask rules, in order, when Effect is EffectAsk. Each needs its own quorum.
	Asks []Ask
}

// Decision returns the decision that a denial stands for.
func (d *Denial) Decision() Decision {
	return Decision{Effect: EffectDeny, Denial: d, Rule: d.Rule, Message: d.Message}
}

// matches is what the rules make of one call.
type matches struct {
	deny, failed, allow *rule
	asks                []*rule
	// err is why a fact, the risk or the failed rule could not be evaluated.
	err error
	// unanswered is set if a fact's tool gave no answer.
	unanswered bool
}

// Decide runs checks 13 to 15. Facts are those of Facts, with their results.
func (a *Admitted) Decide(facts []Fact) Decision {
	var factErr error
	a.vars.facts, factErr = a.parseFacts(facts)
	risk, riskErr := a.computeRisk()
	m := a.match(cmp.Or(factErr, riskErr))
	m.unanswered = slices.ContainsFunc(facts, func(f Fact) bool { return f.Unanswered })
	decision := a.conclude(&m)
	decision.Risk = risk
	a.trace.decided(&decision)
	return decision
}

func (a *Admitted) computeRisk() (float64, error) {
	if a.plan.risk == nil {
		return 0, nil
	}
	out, err := a.plan.risk.evaluate(&a.vars)
	risk, isNumber := nearestDouble(out)
	if err == nil && (!isNumber || math.IsNaN(risk) || math.IsInf(risk, 0)) {
		err = errors.New("it is not a finite number")
	}
	if err != nil {
		err = fmt.Errorf("risk: %w", a.discreet(a.plan.risk, err))
		a.vars.risk = types.WrapErr(err)
		return 0, err
	}
	a.vars.risk = out
	return risk, nil
}

func (a *Admitted) match(earlier error) matches {
	m := matches{err: earlier}
	var userRoles []string
	for _, user := range a.users {
		userRoles = append(slices.Clip(user.Roles), userRoles...)
	}
	for _, r := range a.plan.rulesFor(a.Caller.Roles, userRoles, make([]*rule, 0, 16)) {
		holds, err := true, error(nil)
		if r.when != nil {
			holds, err = r.when.holds(&a.vars)
		}
		a.trace.rule(r, holds, err)
		if err != nil && m.failed == nil {
			m.failed, m.err = r, errors.Join(m.err, fmt.Errorf("rule %s: %w", r.id, a.discreet(r.when, err)))
		} else if holds {
			m.add(r)
		}
		if m.deny != nil && a.trace == nil {
			break
		}
	}
	return m
}

func (m *matches) add(r *rule) {
	switch r.effect {
	case EffectDeny:
		m.deny = cmp.Or(m.deny, r)
	case EffectAsk:
		m.asks = append(m.asks, r)
	case EffectAllow:
		m.allow = cmp.Or(m.allow, r)
	}
}

// discreet drops the text of an evaluation error if it might quote a sensitive argument.
func (a *Admitted) discreet(e *expression, err error) error {
	for _, r := range e.readsOf("args") {
		if r.whole && a.plan.sensitive.touches(r.path) {
			return errors.New("the error is not recorded, because the expression reads a sensitive argument")
		}
	}
	return err
}

func (a *Admitted) conclude(m *matches) Decision {
	switch {
	case m.deny != nil:
		message := cmp.Or(m.deny.message.render(&a.vars), "The rule "+m.deny.id+" forbids this call. Do not repeat it unchanged.")
		return (&Denial{Reason: RuleDenied, Rule: m.deny.id, Message: message}).Decision()
	case m.err != nil:
		return a.ruleError(m).Decision()
	case len(m.asks) > 0:
		return a.ask(m.asks)
	case m.allow != nil:
		return Decision{Effect: EffectAllow, Rule: m.allow.id, Message: m.allow.message.render(&a.vars)}
	case a.plan.ReadOnly:
		return Decision{Effect: EffectAllow}
	case a.policy.fallback != nil:
		return a.ask([]*rule{a.policy.fallback})
	default:
		return Deny(NoRule, "No rule allows this call, and nobody is named to approve it. Ask the policy's owner for a rule.").Decision()
	}
}

func (a *Admitted) ruleError(m *matches) *Denial {
	d := Deny(RuleError, "The policy could not be evaluated for this call. Check that every argument is present and of the right type; if so, try later or tell the policy's owner.")
	if m.unanswered {
		d.Message = "The policy needs a fact from the service's tool server, which gave no answer. Make the same call later, or tell the service's owner."
	}
	if m.failed != nil {
		d.Rule = m.failed.id
	}
	return d.Because("%s", redacted(a.plan.redactor, strings.ReplaceAll(m.err.Error(), "\n", "; ")))
}

func (a *Admitted) ask(rules []*rule) Decision {
	for _, r := range rules {
		var d *Denial
		if a.dontAsk {
			d = Deny(CannotAsk, "This call needs approval, and the caller does not wait for one. Leave it to a person, or to an agent that can ask.")
		} else if a.User == nil && r.asksOnlyUser() {
			d = Deny(CannotAsk, "This call needs its user's approval, and has no user. Make it for a user.")
		}
		if d != nil {
			d.Rule = r.id
			return d.Decision()
		}
	}
	asks := mapped(rules, a.newAsk)
	return Decision{Effect: EffectAsk, Rule: asks[0].Rule, Message: asks[0].Message, Asks: asks}
}

// CanonicalFacts returns an object of the facts that Decide was given, in the form of CanonicalArgs,
// or nil if the tool has none.
func (a *Admitted) CanonicalFacts() []byte {
	if a.vars.facts == nil {
		return nil
	}
	return a.vars.facts.canonical()
}
