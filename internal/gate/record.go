package gate

import (
	"errors"
	"sync"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
)

// record starts a record with who called what, and for whom.
func (p *passage) record(kind audit.Kind) audit.Record {
	c := p.call
	r := audit.Record{
		Kind: kind, Gate: p.gate, CallID: c.ID, CorrelationID: c.CorrelationID, Subject: p.request.Caller.Subject,
		Session: c.Session, Task: c.Task, Service: p.request.Service, Tool: p.request.Tool, ApprovalID: c.Approval, Scoped: p.scoped,
	}
	if entry := p.policy.EntryFor(r.Subject); entry != nil {
		r.Caller = entry.Name
	}
	if user := p.request.User; user != nil {
		r.User = audit.User{Issuer: user.Issuer, ID: user.ID}
	}
	return r
}

// decisionRecord adds all that the decision was given, so that it can be replayed.
func (p *passage) decisionRecord(decision string) audit.Record {
	r, request := p.record(audit.KindDecision), &p.request
	r.Decision, r.PolicyHash = decision, p.policy.Hash()
	r.Intent, r.ReadOnly, r.DontAsk, r.HasKey = request.Intent, request.ReadOnly, request.DontAsk, request.HasKey
	r.Confidence = request.Confidence
	if user := request.User; user != nil {
		r.User.Roles, r.User.Portal, r.User.Scope = user.Roles, user.Portal, user.Scope
	}
	if len(request.Args) > 0 {
		r.ArgsDigest = p.Audit.Digest(request.Args)
	}
	return r
}

// deny records a denial and returns what the caller is told.
func (p *passage) deny(d *policy.Denial) *call.Denial {
	r := p.decisionRecord(audit.Deny)
	return p.denyWith(&r, d)
}

// denyWith is deny for a record that has been started. A denial stands even if it cannot be recorded.
func (p *passage) denyWith(r *audit.Record, d *policy.Denial) *call.Denial {
	r.Decision, r.Reason, r.Rule, r.Detail = audit.Deny, string(d.Reason), d.Rule, d.Detail
	told := call.Deny(d)
	told.Receipt, _ = p.Audit.AppendDenial(r)
	return told
}

var spareRecords = sync.Pool{New: func() any { return new(audit.Record) }}

// put appends r from a pooled copy. Passed to a Recorder itself, each call's records would be its largest allocations.
func put(write func(*audit.Record) (audit.Receipt, error), r *audit.Record) (audit.Receipt, error) {
	spare := spareRecords.Get().(*audit.Record)
	*spare = *r
	receipt, err := write(spare)
	*spare = audit.Record{}
	spareRecords.Put(spare)
	return receipt, err
}

// auditDown refuses a call that could not be recorded. The log has reported the cause.
func auditDown() *call.Denial {
	return &call.Denial{Reason: policy.AuditUnavailable, Message: "The audit log cannot be written, so no call runs. Try again later."}
}

// outcomeOf says how a call ended, and points at the receipt that its caller gets.
func outcomeOf(result *call.Result, err error) (outcome string, receipt *audit.Receipt) {
	if err == nil {
		switch {
		case result.Degraded:
			return audit.OutcomeDegraded, &result.Receipt
		case result.IsError:
			return audit.OutcomeToolError, &result.Receipt
		}
		return audit.OutcomeOK, &result.Receipt
	}
	if d, denied := errors.AsType[*call.Denial](err); denied {
		return audit.OutcomeRefused, &d.Receipt
	}
	f := call.AsFailure(err)
	if f.Answered {
		return audit.OutcomeToolError, &f.Receipt
	}
	return audit.OutcomeFailed, &f.Receipt
}

// NoAudit is the Recorder of a command that calls a service directly. The
// service's log has the call; the command keeps none.
type NoAudit struct{}

// Append does nothing.
func (NoAudit) Append(*audit.Record) (audit.Receipt, error) { return audit.Receipt{}, nil }

// AppendSynced does nothing.
func (NoAudit) AppendSynced(*audit.Record) (audit.Receipt, error) { return audit.Receipt{}, nil }

// AppendDenial does nothing.
func (NoAudit) AppendDenial(*audit.Record) (audit.Receipt, error) { return audit.Receipt{}, nil }

// Digest returns "".
func (NoAudit) Digest([]byte) string { return "" }

// Err returns nil.
func (NoAudit) Err() error { return nil }
