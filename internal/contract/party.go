package contract

import (
	"crypto/sha256"
	"maps"
	"slices"
	"time"

	"github.com/postern/postern/pkg/policy"
)

// Party is a verified workload and the user, if any, for whom it speaks.
type Party struct {
	// Name is the workload's in the registry.
	Name     string
	Identity policy.Identity
	User     *policy.User
	// Relayed says that the workload only carries the user's word.
	Relayed bool
}

type userName struct {
	Issuer string `json:"issuer"`
	ID     string `json:"id"`
}

func nameOf(u *policy.User) userName {
	if u == nil {
		return userName{}
	}
	return userName{u.Issuer, u.ID}
}

func (u userName) key() []byte {
	sum := sha256.Sum256(encode(u))
	return sum[:]
}

// String names whoever acts: a relayed user, or else the workload.
func (p *Party) String() string {
	if p.Relayed {
		return p.User.ID
	}
	return p.Name
}

// standing is what a party is to a contract. Each may do what those before it may.
type standing int

const (
	stranger standing = iota
	// A holder sees its contract, and may close it.
	holder
	// A superior may revoke it too.
	superior
)

// viewer is a party under one policy, at one service.
type viewer struct {
	Party
	service string
	policy  *policy.Policy
	// auditor is set if the party holds one of the service's auditors roles.
	auditor *policy.Approver
}

func newViewer(party Party, service string, p *policy.Policy) *viewer {
	v := &viewer{Party: party, service: service, policy: p}
	if entry := p.Entry(service); entry != nil && (party.User == nil || party.Relayed) {
		if a, denial := p.Approver(party.Identity, party.User, time.Now()); denial == nil && a.HasAny(entry.Auditors) {
			v.auditor = a
		}
	}
	return v
}

func (v *viewer) standingIn(r *record) standing {
	switch {
	case v.Relayed && r.For == nameOf(v.User), v.audits(r):
		return superior
	case v.Relayed || !v.mayActFor(r.For):
		return stranger
	case r.Issuer.Subject == v.Identity.Subject || slices.Contains(r.Above, v.Identity.Subject):
		return superior
	case r.Holder == v.Name:
		return holder
	}
	return stranger
}

// mayActFor keeps an agent that serves many users from showing one the task of another.
func (v *viewer) mayActFor(user userName) bool {
	return user == userName{} || user == nameOf(v.User) || !v.actsForUsers()
}

func (v *viewer) actsForUsers() bool {
	entry := v.policy.Entry(v.Name)
	return entry == nil || entry.ActsFor != nil
}

// audits reports whether v is an auditor whose scope covers all that r could touch.
func (v *viewer) audits(r *record) bool {
	if v.auditor == nil {
		return false
	}
	reach := policy.Scope{}
	if issuer := v.policy.EntryFor(r.Issuer.Subject); issuer != nil {
		maps.Copy(reach, issuer.Scope)
	}
	maps.Copy(reach, r.ReadScope)
	for name, values := range r.Scope {
		reach[name] = slices.Concat(values, r.ReadScope[name])
	}
	return v.auditor.Covers(reach)
}
