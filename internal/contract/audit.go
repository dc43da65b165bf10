package contract

import (
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/pkg/audit"
)

// event starts an audit record about r. Its caller is whoever acted, if anyone did.
func (r *record) event(name string, by *viewer) *audit.Record {
	e := &audit.Record{
		Kind: audit.KindContract, Event: name, Gate: audit.Inbound, Service: r.Service, Task: r.Task, CorrelationID: r.CorrelationID,
		User: audit.User{Issuer: r.For.Issuer, ID: r.For.ID}, Detail: r.Reason, Data: encode(r.summary()),
	}
	if by != nil {
		e.Caller, e.Subject, e.PolicyHash = by.Name, by.Identity.Subject, by.policy.Hash()
		if by.Relayed {
			e.Approver = by.User.Issuer + "#" + by.User.ID
		}
	}
	return e
}

// summary is the data of every record about a contract.
type summary struct {
	ID       string `json:"id"`
	Parent   string `json:"parent,omitzero"`
	Issuer   string `json:"issuer"`
	Holder   string `json:"holder"`
	Calls    int64  `json:"calls,omitzero"`
	Failures int64  `json:"failures,omitzero"`
	Terms    *terms `json:"terms,omitzero"`
}

func (r *record) summary() summary {
	return summary{ID: r.id, Parent: r.parent, Issuer: r.Issuer.Subject, Holder: r.Holder, Calls: r.Calls, Failures: r.Failures}
}

// auditMade records the terms, less the goal and the user's claims, which are not for the log.
func (r *record) auditMade(tx *store.Tx, by *viewer) error {
	e := r.event("prepared", by)
	if r.state == open {
		data, terms := r.summary(), r.terms
		terms.Goal, terms.User, data.Terms = "", nil, &terms
		e.Event, e.Data = "created", encode(data)
	}
	return tx.Audit(e)
}

func (r *record) auditEnded(tx *store.Tx, by *viewer) error {
	return tx.Audit(r.event(StateName(r.state), by))
}
