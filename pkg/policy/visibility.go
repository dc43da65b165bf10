package policy

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// standing is who is calling, once checks 1, 2 and 5 to 7 have passed.
type standing struct {
	policy *Policy
	// Caller and Service are the registry entries of the two sides.
	Caller, Service *Entry
	// User is the user whose token the call brought, or else the one stored with its contract, or nil.
	User *User
	// users are all records of that user: a token and a contract may give different roles and scope.
	users []*User
	chain []link
}

func (r *Request) fullName() string { return r.Service + "/" + r.Tool }

// narrows reports whether the call brings something that may hide tools from it.
func (r *Request) narrows() bool {
	return r.User != nil || r.UserError != nil || r.Intent != "" || r.Task != "" || r.Contract != nil
}

// stand runs checks 1, 2 and 5 to 7.
func (s *standing) stand(p *Policy, req *Request) (d *Denial) {
	s.policy = p
	if s.Caller, s.Service, d = p.parties(req); d != nil {
		return d
	}
	if d := req.Trace.check(5, p.checkUser(s.Caller, req.User, req.UserError, req.Now)); d != nil {
		return d
	}
	if d := req.Trace.check(6, s.Caller.checkIntent(req)); d != nil {
		return d
	}
	if req.User != nil {
		s.User, s.users = req.User, append(s.users, req.User)
	}
	return req.Trace.check(7, s.takeContract(req))
}

// checkUser is check 5.
func (p *Policy) checkUser(caller *Entry, user *User, invalid error, now time.Time) *Denial {
	const signIn = "Send a valid token of the user for whom you act; the user may need to sign in again."
	switch {
	case caller.ActsFor == nil && user == nil && invalid == nil:
		return nil
	case caller.ActsFor == nil:
		return Deny(UserNotAllowed, "%s does not act for users. Call without a user token.", caller.Name)
	case invalid != nil:
		return Deny(UserRequired, "The user token is not valid. "+signIn).Because("%v", invalid)
	case user == nil:
		return Deny(UserRequired, "%s acts only for users. "+signIn, caller.Name)
	case !p.trusts(user, now):
		return Deny(UserRequired, "The user token has expired, or its issuer is no longer trusted. "+signIn)
	case !caller.ActsFor.allows(user):
		return Deny(UserNotAllowed, "%s may not act for this user, or from this portal. The user needs another agent.", caller.Name).
			Because("the user has the roles %q and the portal %q", user.Roles, user.Portal)
	default:
		return nil
	}
}

// trusts reports whether a user who was verified earlier still counts.
func (p *Policy) trusts(u *User, now time.Time) bool {
	return !ended(u.Expires, now) &&
		(u.Issuer == "" || slices.ContainsFunc(p.issuers, func(i UserIssuer) bool { return i.Issuer == u.Issuer }))
}

func ended(end, now time.Time) bool { return !end.IsZero() && !now.Before(end) }

func (a *ActsFor) allows(u *User) bool {
	return (a.Roles == nil || sharesAny(a.Roles, u.Roles)) && (a.Portals == nil || slices.Contains(a.Portals, u.Portal))
}

// checkIntent is check 6.
func (e *Entry) checkIntent(req *Request) *Denial {
	if e.Intents == nil {
		return nil
	}
	if _, known := e.Intents[req.Intent]; !known {
		return Deny(NeedsClarification, "Name the intent of the request, one of: %s. If none fits, ask the user what they want.",
			strings.Join(slices.Sorted(maps.Keys(e.Intents)), ", "))
	}
	if !isConfidence(req.Confidence) {
		return Deny(NeedsClarification, "The confidence must be between 0 and 1.")
	}
	if req.Confidence < e.MinConfidence {
		return Deny(NeedsClarification, "The intent is too uncertain to act on. Ask the user what they want.").
			Because("confidence %v is below %v", req.Confidence, e.MinConfidence)
	}
	return nil
}

// hides is the inbound check 8. It returns why a tool is hidden, or "" if it is visible.
func (s *standing) hides(req *Request, tool string, plan *toolPlan) string {
	underContract := len(s.chain) > 0
	if !allows(s.Caller.roles, tool, underContract) {
		return "no role of the caller has it in can, or in by_contract under a contract"
	}
	if why := s.Caller.bars(tool, plan); why != "" {
		return "the caller " + why
	}
	if req.ReadOnly && !plan.ReadOnly {
		return "the call is read-only, and the tool is not"
	}
	if s.Caller.Intents != nil && !matchesAny(s.Caller.Intents[req.Intent], tool) {
		return "the intent " + req.Intent + " leaves it out"
	}
	for _, user := range s.users {
		if why := s.policy.hidesFromUser(user, tool, underContract); why != "" {
			return why
		}
	}
	for _, l := range s.chain {
		if why := l.hides(tool, plan); why != "" {
			return why
		}
	}
	return ""
}

func (p *Policy) hidesFromUser(user *User, tool string, underContract bool) string {
	roles := p.appendRoles(make([]*role, 0, 8), user.Roles)
	if why := forbids(roles, tool); why != "" {
		return "the user " + why
	}
	if !allows(roles, tool, underContract) {
		return "no role of the user has it in can"
	}
	return ""
}

func allows(roles []*role, tool string, underContract bool) bool {
	return slices.ContainsFunc(roles, func(r *role) bool { return r.can.has(tool) || (underContract && r.byContract.has(tool)) })
}

// forbids completes "the caller …" if one of the roles cannot use a tool, and else returns "".
func forbids(roles []*role, tool string) string {
	for _, r := range roles {
		if r.cannot.has(tool) {
			return "has the role " + r.name + ", which has it in cannot"
		}
	}
	return ""
}

// bars is like forbids, for all that keeps a workload from a tool whatever else allows it.
func (e *Entry) bars(tool string, plan *toolPlan) string {
	if e.ReadOnly && !plan.ReadOnly {
		return "is read_only, and the tool is not"
	}
	return forbids(e.roles, tool)
}

// notFound reads the same for every tool, whether or not it exists.
func notFound(why string) *Denial {
	return &Denial{Reason: ToolNotFound, Message: "There is no such tool. List the tools and use one of those.", Detail: why}
}

// hidden turns a failure of check 9 into one that does not say whether the tool exists.
func hidden(d *Denial) *Denial { return notFound(strings.TrimSpace(d.Error() + " " + d.Detail)) }

// reach runs checks 8 and 9.
func (s *standing) reach(req *Request, name, tool string, plan *toolPlan, a *Announcement, trace *Trace) (*announcedTool, *Denial) {
	if why := s.hides(req, tool, plan); why != "" {
		return nil, trace.check(8, notFound(why))
	}
	trace.pass(8)
	announced, d := s.Service.checkOffer(name, plan, a)
	if d != nil && req.narrows() {
		d = hidden(d)
	}
	return announced, trace.check(9, d)
}

// Visible returns the tools of an announcement that pass checks 1 to 9 for this request, whose Tool is ignored.
func (p *Policy) Visible(req *Request, a *Announcement) ([]Definition, *Denial) {
	var s standing
	if d := s.stand(p, req); d != nil {
		return nil, d
	}
	return a.filter(func(name string) bool {
		tool := req.Service + "/" + name
		_, d := s.reach(req, name, tool, p.plan(tool), a, nil)
		return d == nil
	}), nil
}

// effectiveScope is the intersection of the scopes of all parties.
func (s *standing) effectiveScope(readOnly bool) Scope {
	if len(s.users) == 0 && len(s.chain) == 0 {
		return s.Caller.Scope
	}
	scope := make(Scope, len(s.Caller.Scope))
	for name := range s.Caller.Scope {
		if values := s.valuesOf(s.policy.Dimension(name), readOnly); len(values) > 0 {
			scope[name] = values
		}
	}
	return scope
}

func (s *standing) valuesOf(d Dimension, readOnly bool) valueSet {
	values := s.Caller.Scope[d.Name]
	for _, user := range s.users {
		values = d.intersect(values, d.set(user.Scope[d.Name]))
	}
	for _, l := range s.chain {
		values = d.intersect(d.intersect(values, l.issuer.Scope[d.Name]), l.valuesOf(d, readOnly))
	}
	return values
}
