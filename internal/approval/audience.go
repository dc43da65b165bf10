package approval

import (
	"bytes"
	"slices"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/pkg/policy"
)

// audience is all that decides who may see and judge a call.
type audience struct {
	// Owner stands for the requesting workload and the user whose token it brought.
	Owner []byte `json:"owner"`
	// Workloads are the requester and then the issuers of its contract. None may approve.
	Workloads []string `json:"workloads"`
	// User is the user for whom the call was made, if any. Users also has those of its contracts.
	User  userName   `json:"user,omitzero"`
	Users []userName `json:"users,omitzero"`
	// Approvers joins those of every ask.
	Approvers []string     `json:"approvers"`
	Touched   policy.Scope `json:"touched,omitzero"`
}

type userName struct {
	Issuer string `json:"issuer"`
	ID     string `json:"id"`
}

func newAudience(c *Call, q *Question) audience {
	a := audience{Owner: c.Caller.owner(), Workloads: []string{c.Caller.Identity.Subject}, Touched: q.touched}
	if u := c.For.User; u != nil {
		a.User = userName{u.Issuer, u.ID}
		a.Users = append(a.Users, a.User)
	}
	for contract := q.contracts; contract != nil; contract = contract.Parent {
		if a.Workloads = append(a.Workloads, contract.Issuer.Subject); contract.User != nil {
			a.Users = append(a.Users, userName{contract.User.Issuer, contract.User.ID})
		}
	}
	for _, ask := range q.asks {
		a.Approvers = append(a.Approvers, ask.Approvers...)
	}
	slices.Sort(a.Approvers)
	a.Approvers = slices.Compact(a.Approvers)
	return a
}

// viewer is a party under one policy.
type viewer struct {
	Party
	policy *policy.Policy
	// approver is nil if the party can judge nothing.
	approver *policy.Approver
}

func newViewer(party Party, p *policy.Policy) *viewer {
	v := &viewer{Party: party, policy: p}
	if party.User == nil || party.Relayed {
		v.approver, _ = p.Approver(party.Identity, party.User, time.Now())
	}
	return v
}

func (v *viewer) requested(a audience) bool { return !v.Relayed && bytes.Equal(v.owner(), a.Owner) }

func (v *viewer) isAmong(users ...userName) bool {
	issuer, id := v.user()
	return v.Relayed && slices.Contains(users, userName{issuer, id})
}

// issued reports whether v handed out the call's contract, for the user that v now acts for.
func (v *viewer) issued(a audience) bool {
	issuer, id := v.user()
	sameUser := len(a.Users) == 0 && v.User == nil || slices.Contains(a.Users, userName{issuer, id})
	return !v.Relayed && sameUser && slices.Contains(a.Workloads[1:], v.Identity.Subject)
}

// hasRole reports whether v holds one of the roles, with a scope that covers the call.
func (v *viewer) hasRole(a audience, roles []string) bool {
	return v.approver != nil && v.approver.HasAny(roles) && v.approver.Covers(a.Touched)
}

func (v *viewer) sees(a audience) bool {
	return v.hasRole(a, a.Approvers) || v.isAmong(a.Users...) || v.requested(a) || v.issued(a)
}

// isSelf reports whether v had a part in making the call.
func (v *viewer) isSelf(a audience) bool {
	return slices.Contains(a.Workloads, v.Identity.Subject) || v.isAmong(a.Users...)
}

func (v *viewer) mayJudge(a audience, ask Ask) bool {
	switch {
	case v.approver == nil || slices.Contains(a.Workloads, v.Identity.Subject):
		return false
	case v.isAmong(a.Users...):
		return v.isAmong(a.User) && slices.Contains(ask.Approvers, policy.UserApprover)
	}
	return v.hasRole(a, ask.Approvers)
}

// rulesToJudge returns at least one rule, or says why there is none.
func (v *viewer) rulesToJudge(r *record) (rules []string, err error) {
	for _, ask := range r.Asks {
		if v.mayJudge(r.Audience, ask) {
			rules = append(rules, ask.Rule)
		}
	}
	switch {
	case len(rules) > 0:
		return rules, nil
	case v.isSelf(r.Audience):
		return nil, refuse(policy.SelfApproval, "Whoever makes a call, or issues its contract, cannot judge it; ask another approver")
	}
	return nil, refuse(call.NotPermitted, "You hold none of the roles that may judge this call")
}

// find returns an approval that v sees.
func (v *viewer) find(tx *store.Tx, id string) (*record, error) {
	r, err := approvalByID(tx, id)
	if err == nil && !v.sees(r.Audience) {
		return nil, notFound()
	}
	return r, err
}

// qualified counts the parties that could judge ask under p. A user's roles are
// those of the token that came with the verdict.
func (a audience) qualified(p *policy.Policy, ask Ask, parties []Party) (n int) {
	for _, party := range parties {
		if newViewer(party, p).mayJudge(a, ask) {
			n++
		}
	}
	return n
}
