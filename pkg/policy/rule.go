package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/postern/postern/internal/yamlfile"
)

// Effect is what a rule or a decision does. The zero value denies.
type Effect uint8

// The effects.
const (
	EffectDeny Effect = iota
	EffectAsk
	EffectAllow
)

var effectNames = []string{"deny", "ask", "allow"}

// String returns "deny", "ask" or "allow".
func (e Effect) String() string { return effectNames[e] }

const (
	// UserApprover is the approver that stands for the user for whom the call was made.
	UserApprover = "user"
	// DefaultApproversRule is the rule ID of an ask that comes from default_approvers.
	DefaultApproversRule = "default_approvers"
	// DefaultAskTTL is how long an approval stays open if its rule sets no ttl.
	DefaultAskTTL = time.Hour
)

type rule struct {
	id string
	// index is the rule's place among all rules.
	index  int
	pos    yamlfile.Pos
	tools  []string
	effect Effect
	// roles is nil if the rule applies to all.
	roles   []string
	when    *expression
	message template

	approvers   []string
	quorum      int
	ttl         time.Duration
	remember    []read
	remembered  *pathTree
	fingerprint string
}

func (c *compiler) compileRule(s ruleSpec) {
	c.checkRuleShape(&s)
	r := &rule{
		id: s.ID, index: len(c.policy.rules), pos: s.Pos,
		tools: mapped(s.Tools, c.pattern), effect: c.effect(s.Effect), roles: c.roleNames(s.Roles),
		when: c.condition(s.When, beforeRules), message: c.template(s.Message),
	}
	if r.effect == EffectAsk {
		c.compileAsk(r, &s)
	} else if s.Approvers != nil || s.Quorum.IsSet() || s.TTL.IsSet() || s.Remember != nil {
		c.fail(s.Pos, "rule %q has approvers, quorum, ttl or remember, but does not ask; set effect: ask, or remove them", s.ID)
	}
	c.policy.rules = append(c.policy.rules, r)
}

func (c *compiler) checkRuleShape(s *ruleSpec) {
	c.define("rule", s.ID, s.Pos)
	switch {
	case s.ID == "" || s.ID == DefaultApproversRule:
		c.fail(s.Pos, "%q cannot be a rule's id; choose another", s.ID)
	case len(s.Tools) == 0:
		c.fail(s.Pos, `rule %q has no tools; list some, or write ["*"] for all`, s.ID)
	case s.Roles != nil && len(s.Roles) == 0:
		c.fail(s.Pos, "rule %q has an empty list of roles; list some, or leave roles out to match everyone", s.ID)
	}
}

func (c *compiler) effect(text word) Effect {
	i := slices.Index(effectNames, text.Value)
	if i < 0 {
		c.fail(text.Pos, "unknown effect %q; use allow, ask or deny", text.Value)
		return EffectDeny
	}
	return Effect(i)
}

func (c *compiler) compileAsk(r *rule, s *ruleSpec) {
	r.approvers = c.approvers(s.Approvers)
	if s.Approvers == nil && c.policy.fallback != nil {
		r.approvers = c.policy.fallback.approvers
	}
	r.quorum = cmp.Or(s.Quorum.Value, 1)
	r.ttl = cmp.Or(c.positive("ttl", s.TTL), DefaultAskTTL)
	r.remember = c.wholeReads(s.Remember)
	r.remembered = newPathTree(r.remember)
	r.fingerprint = r.digest(s.When.Value, s.Message.Value)
	switch {
	case len(r.approvers) == 0:
		c.fail(s.Pos, "rule %q asks nobody; give it approvers, or set default_approvers", r.id)
	case s.Quorum.IsSet() && s.Quorum.Value < 1:
		c.fail(s.Quorum.Pos, "quorum must be at least 1")
	case r.quorum > 1 && r.asksOnlyUser():
		c.fail(s.Quorum.Pos, "a call has one user, who cannot make a quorum of %d; add a role to approvers", r.quorum)
	}
}

func (r *rule) asksOnlyUser() bool {
	return all(r.approvers, func(name string) bool { return name == UserApprover })
}

func (c *compiler) approvers(names []word) []string {
	c.roleNames(slices.DeleteFunc(slices.Clone(names), func(name word) bool { return name.Value == UserApprover }))
	return yamlfile.Values(names)
}

// digest covers all that the rule says, but not where it stands or the order within its lists.
func (r *rule) digest(when, message string) string {
	set := func(list []string) []string { return sortedSet(slices.Clone(list)) }
	remember := mapped(r.remember, func(p read) string { return p.path.String() })
	return digest(fmt.Appendf(nil, "%q %q %q %q %q %q %d %d %q",
		r.id, set(r.tools), set(r.roles), when, message, set(r.approvers), r.quorum, r.ttl, set(remember)))
}

func (c *compiler) compileFallback(approvers []word) {
	if len(approvers) == 0 {
		return
	}
	r := &rule{
		id: DefaultApproversRule, pos: approvers[0].Pos, tools: []string{"*"}, effect: EffectAsk,
		approvers: c.approvers(approvers), quorum: 1, ttl: DefaultAskTTL,
	}
	r.fingerprint = r.digest("", "")
	c.policy.fallback = r
}

// template is a message with expressions in it.
type template []templatePart

// templatePart is text, followed by the value of an expression unless that is nil.
type templatePart struct {
	text  string
	value *expression
}

func (c *compiler) template(text word) (t template) {
	for rest := strings.TrimSpace(text.Value); rest != ""; {
		before, inside, opened := strings.Cut(rest, "{{")
		if !opened {
			return append(t, templatePart{text: before})
		}
		source, after, closed := strings.Cut(inside, "}}")
		if !closed {
			c.fail(text.Pos, "the message has {{ without }}; close the expression")
			return nil
		}
		t = append(t, templatePart{before, c.expression(word{Value: strings.TrimSpace(source), Pos: text.Pos}, beforeRules)})
		rest = after
	}
	return t
}

func (t template) readsOf(variable string) (reads []read) {
	for _, part := range t {
		reads = append(reads, part.value.readsOf(variable)...)
	}
	return reads
}

// render never fails: a message has no say in the decision.
func (t template) render(vars *variables) string {
	var out strings.Builder
	for _, part := range t {
		out.WriteString(part.text)
		if part.value != nil {
			out.WriteString(display(part.value.json(vars)))
		}
	}
	return out.String()
}

// display shows a value in a message. Text that could break the line or hide itself is quoted.
func display(v *value, err error) string {
	const maxShown = 200
	if err != nil {
		return "(unavailable)"
	}
	text := v.text
	if v.kind != stringKind {
		text = string(v.appendJSON(nil))
	}
	text = clipped(text, maxShown)
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		return strconv.QuoteToGraphic(text)
	}
	return text
}
