package gate

import (
	"context"
	"errors"
	"time"

	"github.com/postern/postern/internal/call"
)

// answerMargin is left of the caller's deadline, so that it learns the approval's ID.
const answerMargin = 250 * time.Millisecond

var errStopWaiting = errors.New("the call is to stop waiting")

// wait holds a pending call until there is a verdict, and then resumes it, with
// every check made anew. If none comes in time the call is still pending.
func (a *arrival) wait(ctx context.Context, pending *call.Denial) (*call.Result, error) {
	a.turn.End(false)
	until := a.request.Now.Add(a.call.Wait)
	if deadline, ok := ctx.Deadline(); ok && deadline.Add(-answerMargin).Before(until) {
		until = deadline.Add(-answerMargin)
	}
	if a.call.Emit != nil && !a.tool.Streams() {
		_ = a.call.Emit(call.Event{Progress: &call.Progress{Message: "Waiting for approval " + pending.ApprovalID}}) // ctx ends with the caller
	}
	waiting, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	var refusal error
	verdict, err := a.inbound.service.Ledger.Await(waiting, pending.ApprovalID, func() error {
		if refusal = a.stillAdmitted(waiting); refusal != nil || a.inbound.service.Draining() {
			return errStopWaiting
		}
		return nil
	})
	switch {
	case refusal != nil:
		return nil, refusal
	case err != nil:
		return nil, pending
	}
	c := *a.call // which names the approval by now
	if c.Wait = time.Until(until); !verdict || c.Wait < 0 {
		c.Wait = 0 // the requester must answer first
	}
	next, denial := a.again(ctx, &c, a.request.Args)
	if denial != nil {
		return nil, next.refuse(denial)
	}
	next.messages, next.tookFirst = a.messages, a.tookFirst
	return next.judgeInTurn(ctx)
}

// stillAdmitted refuses a waiting call whose caller has lost the right to be here.
func (a *arrival) stillAdmitted(ctx context.Context) error {
	now := a.inbound.arrive(a.call)
	if denial := now.checkParties(); denial != nil && ctx.Err() == nil {
		return now.deny(denial)
	}
	return nil
}
