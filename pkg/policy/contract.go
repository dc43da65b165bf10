package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// MaxContractDepth is the most contracts that one chain may have.
const MaxContractDepth = 16

// link is a contract of a chain, with today's entry for its issuer.
type link struct {
	*Contract
	issuer *Entry
}

// End returns when the contract stops holding: the earliest expiry of it, its ancestors and their
// users' tokens. The zero time means never.
func (c *Contract) End() (end time.Time) {
	for ; c != nil; c = c.Parent {
		end = earlier(end, c.Expires)
		if c.User != nil {
			end = earlier(end, c.User.Expires)
		}
	}
	return end
}

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

// takeContract is check 7. Its answer is the same for another's contract as for none.
func (s *standing) takeContract(req *Request) *Denial {
	if req.Task == "" && req.Contract == nil {
		return nil
	}
	err := errors.New("no open contract has that task")
	if c := req.Contract; c != nil && (req.Task == "" || req.Task == c.Task) {
		err = s.follow(c, s.Caller, req.Now)
	}
	if err != nil {
		return Deny(ContractInvalid, "You hold no open contract for that task. Ask its issuer for a new one.").Because("%v", err)
	}
	return nil
}

// follow checks a contract and its ancestors under today's policy, and adds them and their users to s.
func (s *standing) follow(c *Contract, holder *Entry, now time.Time) error {
	for ; c != nil; c = c.Parent {
		issuer, d := s.policy.Caller(c.Issuer)
		switch {
		case len(s.chain) == MaxContractDepth:
			return fmt.Errorf("the chain has more than %d contracts", MaxContractDepth)
		case c.Holder != holder.Name:
			return fmt.Errorf("%s is held by %s, not %s", quoted(c.Task), quoted(c.Holder), holder.Name)
		case ended(c.Expires, now):
			return fmt.Errorf("%s has expired", quoted(c.Task))
		case d != nil:
			return fmt.Errorf("the issuer of %s: %w", quoted(c.Task), d)
		}
		if err := s.addStoredUser(c.User, issuer, now); err != nil {
			return fmt.Errorf("the user of %s: %w", quoted(c.Task), err)
		}
		s.chain, holder = append(s.chain, link{c, issuer}), issuer
	}
	return nil
}

func (s *standing) addStoredUser(user *User, issuer *Entry, now time.Time) error {
	switch {
	case user == nil:
		return nil
	case !s.policy.trusts(user, now):
		return errors.New("the token has expired, or its issuer is no longer trusted")
	case issuer.ActsFor != nil && !issuer.ActsFor.allows(user):
		return fmt.Errorf("%s may no longer act for them", issuer.Name)
	case s.User != nil && !s.User.Is(user):
		return errors.New("the call is made for another user")
	}
	s.User, s.users = cmp.Or(s.User, user), append(s.users, user)
	return nil
}

// Is reports whether two records name the same user. Nil is nobody.
func (u *User) Is(other *User) bool {
	return u != nil && other != nil && u.Issuer == other.Issuer && u.ID == other.ID
}

// hides returns why the contract does not cover a tool, or "" if it does.
func (l link) hides(tool string, plan *toolPlan) string {
	switch {
	case !matchesAny(l.Tools, tool):
		return "the contract " + quoted(l.Task) + " leaves it out"
	case matchesAny(l.Forbidden, tool):
		return "the contract " + quoted(l.Task) + " forbids it"
	case !slices.ContainsFunc(l.issuer.roles, func(r *role) bool { return r.delegates.has(tool) }):
		return "no role of the issuer " + l.issuer.Name + " has it in delegates"
	}
	if why := l.issuer.bars(tool, plan); why != "" {
		return "the issuer " + l.issuer.Name + " " + why
	}
	return ""
}

// valuesOf returns what the contract leaves of a dimension: everything, unless it names it.
func (c *Contract) valuesOf(d Dimension, readOnly bool) valueSet {
	values, inScope := c.Scope[d.Name]
	extra, inReadScope := c.ReadScope[d.Name]
	switch {
	case !inScope && !inReadScope:
		return everything
	case readOnly && inReadScope:
		return d.set(slices.Concat(values, extra))
	default:
		return d.set(values)
	}
}

// CheckContract says whether a contract may be created now: its issuer may act for its user, and it
// is within the issuer's delegates and scope and no wider than its parent. The message is for the
// issuer. Passing promises nothing: every call is judged again by the policy of its day.
func (p *Policy) CheckContract(c *Contract, now time.Time) *Denial {
	issuer, d := p.Caller(c.Issuer)
	if d != nil {
		return d
	}
	s := standing{policy: p, Caller: issuer}
	if err := s.follow(c.Parent, issuer, now); err != nil {
		return Deny(ContractInvalid, "You hold no open contract for the parent task. Ask its issuer for a new one.").Because("%v", err)
	}
	if inherited := s.User.Is(c.User); !inherited {
		if d := p.checkUser(issuer, c.User, nil, now); d != nil {
			return d
		}
	}
	if err := cmp.Or(s.addStoredUser(c.User, issuer, now), s.checkTerms(c, now), s.checkTools(c), s.checkScopes(c)); err != nil {
		return Deny(ContractInvalid, "The contract is refused: %v.", err)
	}
	return nil
}

func (s *standing) checkTerms(c *Contract, now time.Time) error {
	switch holder := s.policy.entries[c.Holder]; {
	case c.Task == "":
		return errors.New("it names no task")
	case holder == nil || !holder.Enabled:
		return fmt.Errorf("its holder %s is not an enabled entry of the registry", quoted(c.Holder))
	case len(s.chain) == MaxContractDepth:
		return fmt.Errorf("a task can be handed on only %d times", MaxContractDepth)
	case ended(c.Expires, now):
		return errors.New("it has already expired")
	case c.Parent != nil && !earlier(c.Expires, c.Parent.Expires).Equal(c.Expires):
		return fmt.Errorf("it would outlast its parent, which ends at %s; shorten its ttl", c.Parent.Expires.UTC().Format(time.RFC3339))
	default:
		return nil
	}
}

func (s *standing) checkTools(c *Contract) error {
	if len(c.Tools) == 0 {
		return errors.New("it has no tools")
	}
	for _, pattern := range slices.Concat(c.Tools, c.Forbidden) {
		if err := CheckPattern(pattern); err != nil {
			return fmt.Errorf("%s is not a tool pattern: %w", quoted(pattern), err)
		}
	}
	for _, pattern := range c.Tools {
		if !s.Caller.mayDelegate(pattern) {
			return fmt.Errorf("%s may not delegate %s; list only tools that its roles have in delegates", s.Caller.Name, quoted(pattern))
		}
		if c.Parent != nil && !c.Parent.handsOn(pattern, c.Forbidden) {
			return fmt.Errorf("%s is wider than its parent; list only the parent's tools, and forbid what it forbids", quoted(pattern))
		}
	}
	return nil
}

func (e *Entry) mayDelegate(pattern string) bool {
	return slices.ContainsFunc(e.roles, func(r *role) bool { return r.delegates.covers(pattern) }) && !e.forbidsAll(pattern)
}

// handsOn reports whether c covers all that a pattern matches, apart from the forbidden patterns.
func (c *Contract) handsOn(pattern string, forbidden []string) bool {
	return anyIncludes(c.Tools, pattern) && all(c.Forbidden, func(barred string) bool {
		both, overlap := narrower(pattern, barred)
		return !overlap || anyIncludes(forbidden, both)
	})
}

func (s *standing) checkScopes(c *Contract) error {
	return cmp.Or(s.checkScope("scope", c.Scope, false), s.checkScope("read_scope", c.ReadScope, true))
}

func (s *standing) checkScope(key string, scope Scope, readOnly bool) error {
	for _, name := range slices.Sorted(maps.Keys(scope)) {
		d := s.policy.Dimension(name)
		if _, has := s.Caller.Scope[name]; !has && len(scope[name]) > 0 {
			return fmt.Errorf("its %s names %s, which is not a dimension of %s's scope; check the spelling", key, quoted(name), s.Caller.Name)
		}
		own := s.valuesOf(d, readOnly)
		for _, text := range scope[name] {
			if err := d.checkDelegated(own, text); err != nil {
				return fmt.Errorf("its %s cannot have %s for %s: %w", key, quoted(text), quoted(name), err)
			}
		}
	}
	return nil
}

func (d Dimension) checkDelegated(own valueSet, text string) error {
	if text != Everything {
		_, err := d.admit(own, &value{kind: stringKind, text: text})
		return err
	}
	if !isEverything(own) {
		return errOutside
	}
	return nil
}
