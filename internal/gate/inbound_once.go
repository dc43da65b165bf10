package gate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/postern/postern/internal/approval"
	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
)

// longestStream is how long the ledger expects a stream with no timeout to run.
const longestStream = 24 * time.Hour

// party is the caller, once it has passed check 1, with a user.
func (a *arrival) party(user *policy.User) approval.Party {
	p := approval.Party{Identity: a.request.Caller, User: user}
	if a.access != nil {
		p.Name = a.access.Caller.Name
	} else {
		p.Name = a.policy.EntryFor(p.Identity.Subject).Name
	}
	return p
}

// ledgerCall describes an admitted call.
func (a *arrival) ledgerCall() *approval.Call {
	c, timeout := a.call, policy.DefaultTimeout
	if a.tool.Streams() {
		timeout = longestStream
	}
	return &approval.Call{
		Caller: a.party(a.request.User), For: a.party(a.access.User), ID: c.ID, Service: a.request.Service, Tool: a.request.Tool,
		Session: c.Session, Task: c.Task, Intent: c.Intent, Confidence: c.Confidence, Key: c.Key, CorrelationID: c.CorrelationID, Scoped: a.loggedScope(),
		Args: a.request.Args, Canonical: a.admitted.CanonicalArgs(), Resumes: c.Approval, Timeout: cmp.Or(a.access.Settings.Timeout, timeout),
		Headers: approval.HeadersOf(c.Headers, a.view.catalog.Headers),
	}
}

// restore makes a call that names an approval into the call that was asked about.
// The caller's certificate, token, restrictions and trace context are those of today.
func (a *arrival) restore(ctx context.Context) error {
	c := *a.call
	if a.call = &c; c.More != nil { // a client stream brings its messages again, and so is an identical call
		c.Approval = ""
		return nil
	}
	denial := a.identify(ctx)
	if err := a.request.UserError; denial == nil && err != nil {
		denial = invalidToken(err)
	}
	if denial != nil {
		return a.deny(denial)
	}
	stored, err := a.inbound.service.Ledger.Stored(ctx, a.party(a.request.User), c.Approval)
	if err != nil {
		return a.refuseStep(err)
	}
	if c.Tool != "" && c.Tool != stored.Tool {
		return a.deny(malformed(errors.New("the approval is for another tool")))
	}
	if isBlank(c.Args) { // any others are judged, and the ledger holds them to be the stored ones
		c.Args = stored.Args
	}
	c.Tool, c.Session, c.Task, c.Key = stored.Tool, stored.Session, stored.Task, stored.Key
	c.Intent, c.Confidence, c.CorrelationID = stored.Intent, stored.Confidence, cmp.Or(c.CorrelationID, stored.CorrelationID)
	c.Headers = stored.Headers.WithTraceOf(c.Headers)
	*a = *a.inbound.arrive(&c)
	return nil
}

// isBlank reports whether args are absent or an empty object.
func isBlank(args []byte) bool {
	args = bytes.TrimSpace(args)
	return len(args) == 0 || args[0] == '{' && string(bytes.TrimSpace(args[1:])) == "}"
}

// recallsFirst reports whether to look for a stored answer before check 12. If the
// checks have no effects they go first, which spares a new key one read of the store.
func (a *arrival) recallsFirst() bool {
	return a.call.Approval != "" || a.access.Settings.Limit.Calls > 0 || len(a.admitted.Facts()) > 0
}

func (a *arrival) recall(ctx context.Context) (approval.Step, error) {
	return a.inbound.service.Ledger.Recall(ctx, a.ledgerCall())
}

// denyUnlessDone keeps a new rule from hiding that a keyed call has already run.
func (a *arrival) denyUnlessDone(ctx context.Context) (*call.Result, error) {
	if a.call.Key != "" && !a.recallsFirst() {
		if step, err := a.recall(ctx); err != nil || step != (approval.Step{}) {
			return a.answerFrom(step, err)
		}
	}
	return nil, a.refuse(a.cannotRun())
}

// runOnce takes a call that no rule denies through the ledger.
func (a *arrival) runOnce(ctx context.Context) (*call.Result, error) {
	if err := a.ready(ctx); err != nil {
		return a.refuseUnlessDone(ctx, err)
	}
	c := a.ledgerCall()
	step, err := a.inbound.service.Ledger.Begin(ctx, c, approval.NewQuestion(c, a.admitted, a.decision, a.request.Contract))
	if err == nil && step.Run != nil {
		a.setApproval(step.ApprovalID)
		return a.runStep(ctx, step.Run)
	}
	result, err := a.answerFrom(step, err)
	if step.Refusal != nil && step.Refusal.Pending() && a.call.Wait > 0 {
		return a.wait(ctx, step.Refusal)
	}
	return result, err
}

// setApproval has the call's audit records name an approval.
func (a *arrival) setApproval(id string) {
	if id != "" {
		c := *a.call
		a.call, c.Approval = &c, id
	}
}

// runStep sends the call, and stores how it ended before the caller is told.
func (a *arrival) runStep(ctx context.Context, run *approval.Run) (*call.Result, error) {
	if err := ctx.Err(); err != nil {
		run.Release()
		return nil, err
	}
	a.request.Args = run.Args
	result, err := a.executeUnderContract(ctx)
	failure, failed := errors.AsType[*call.Failure](err)
	switch {
	case !a.sent:
		run.Release()
	case a.access.Settings.ReadOnly && a.lost && !a.tool.Streams(): // it had no effect and gave nothing, so it may be tried again
		run.Release()
	case failed && a.lost:
		return nil, run.Lose(failure)
	case a.tool.Streams():
		run.Finish(nil, &call.Denial{Reason: call.NoReplay, Executed: true, Message: "This stream has run already, and a stream is not stored. Make a new call."})
	default:
		run.Finish(result, err)
	}
	return result, err
}

// noteEnd takes what the tool server gave, before any filter.
func (a *arrival) noteEnd(result *call.Result, err error) {
	if a.sent = true; err == nil {
		a.lost = result.Degraded
	} else if d, denied := errors.AsType[*call.Denial](err); denied {
		a.lost = d.Executed && !a.access.Settings.ReadOnly // a write that was cut off may go on
	} else {
		f := call.AsFailure(err)
		a.sent, a.lost = !f.NotSent, !f.Answered
	}
}

// answerFrom records and returns a step that does not run the call.
func (a *arrival) answerFrom(step approval.Step, err error) (*call.Result, error) {
	a.setApproval(step.ApprovalID)
	switch {
	case err != nil:
		return nil, a.refuseStep(err)
	case step.Replay != nil:
		return a.replay(step.Replay)
	case !step.Refusal.Pending():
		return nil, a.refuseStep(step.Refusal)
	}
	r, write := a.evidence(audit.Ask), a.Audit.AppendDenial // which keeps a caller that polls from filling the log
	if r.Reason = string(policy.ApprovalPending); step.Asked {
		write = a.Audit.Append
		a.compare(&audit.Record{Decision: audit.Ask})
	}
	step.Refusal.Receipt, _ = write(&r) // nothing runs, and the outbox has the approval's own record
	return nil, step.Refusal
}

// refuseStep records a refusal of the ledger's. Other errors pass through.
func (a *arrival) refuseStep(err error) error {
	told, refused := errors.AsType[*call.Denial](approval.Explain(err))
	if !refused {
		return err
	}
	r := a.decisionRecord(audit.Deny)
	if a.admitted != nil {
		r = a.evidence(audit.Deny)
	}
	r.Reason, r.Rule = string(told.Reason), told.Rule
	told.Receipt, _ = a.Audit.AppendDenial(&r)
	return told
}

// replay hands out a stored answer with the receipt that it had, which names the run that made it.
func (a *arrival) replay(stored *approval.Outcome) (*call.Result, error) {
	r := a.record(audit.KindOutcome)
	r.Outcome, r.PolicyHash = audit.OutcomeReplayed, a.policy.Hash()
	if _, receipt := outcomeOf(stored.Result, stored.Err); receipt.Valid() {
		r.Detail = "of " + receipt.String()
	}
	if _, err := a.Audit.Append(&r); err != nil {
		return nil, auditDown()
	}
	return stored.Result, stored.Err
}
