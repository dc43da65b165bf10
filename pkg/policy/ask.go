package policy

import (
	"encoding/json"
	"slices"
	"time"
)

// Ask is one rule's demand for approval of one call.
type Ask struct {
	Rule string `json:"rule"`
	// Fingerprint changes when anything in the rule does.
	Fingerprint string `json:"fingerprint"`
	Message     string `json:"message,omitempty"`
	// Approvers are roles, and perhaps UserApprover.
	Approvers []string      `json:"approvers"`
	Quorum    int           `json:"quorum"`
	TTL       time.Duration `json:"ttl"`
	// Remember is nil unless the rule has remember.
	Remember *Remember `json:"remember,omitempty"`
}

// Remember is the standing approval that an approver may accept with a call.
type Remember struct {
	// Paths are as the rule lists them.
	Paths []string `json:"paths"`
	// Values is the part of the call's arguments at those paths, as canonical JSON. The approval covers
	// the calls for which it is byte for byte the same.
	Values json.RawMessage `json:"values"`
	// Free are the paths of this call's other arguments, which later calls may change. They may also add more.
	Free []string `json:"free,omitempty"`
}

func (a *Admitted) newAsk(r *rule) Ask {
	return Ask{
		Rule: r.id, Fingerprint: r.fingerprint, Message: r.message.render(&a.vars),
		Approvers: r.approvers, Quorum: r.quorum, TTL: r.ttl, Remember: r.suggest(a.vars.args),
	}
}

func (r *rule) suggest(args *value) *Remember {
	if r.remembered == nil {
		return nil
	}
	var free pathList
	values := r.remembered.pick(args, nil, func(p fieldPath) {
		free.add(slices.DeleteFunc(slices.Clone(p), func(step string) bool { return step == presence }))
	})
	paths := mapped(r.remember, func(p read) string { return p.path.String() })
	return &Remember{Paths: paths, Values: values.canonical(), Free: free.sorted()}
}

// Approver is a party that judges calls: a workload, or a user through a workload that relays approvals.
type Approver struct {
	// Workload is the entry of the workload that is connected.
	Workload *Entry
	// User is nil if the workload judges for itself.
	User *User
	// Roles are the user's roles if there is a user, else the workload's. They never include UserApprover.
	Roles []string

	policy *Policy
	scope  Scope
}

// Approver identifies whoever presents a verdict or reads an audit trail. A user, whose token must
// have been verified for the audience in the workload's RelaysApprovals, takes the workload's place.
func (p *Policy) Approver(id Identity, user *User, now time.Time) (*Approver, *Denial) {
	workload, d := p.Caller(id)
	switch {
	case d != nil:
		return nil, d
	case user == nil:
		return &Approver{Workload: workload, Roles: workload.Roles, policy: p, scope: workload.Scope}, nil
	case workload.RelaysApprovals == "":
		return nil, Deny(UserNotAllowed, "%s does not relay approvals. Judge through a workload that has relays_approvals.", workload.Name)
	case !p.trusts(user, now):
		return nil, Deny(UserRequired, "The user token has expired, or its issuer is no longer trusted. Sign in again.")
	}
	roles := mapped(p.appendRoles(nil, user.Roles), func(r *role) string { return r.name })
	return &Approver{Workload: workload, User: user, Roles: roles, policy: p, scope: user.Scope}, nil
}

// HasAny reports whether the approver holds one of the roles, such as an Ask's Approvers or a
// service's Auditors. Whether it is the call's own user is for User.Is to say.
func (a *Approver) HasAny(roles []string) bool { return sharesAny(a.Roles, roles) }

// Covers reports whether the approver's scope has all of a call's ScopedValues.
func (a *Approver) Covers(values Scope) bool {
	for name, list := range values {
		d := a.policy.Dimension(name)
		own := d.set(a.scope[name])
		if slices.ContainsFunc(list, func(text string) bool { return d.checkDelegated(own, text) != nil }) {
			return false
		}
	}
	return true
}
