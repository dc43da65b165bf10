package gate

import (
	"cmp"
	"context"
	"errors"

	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/approval"
	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
)

// findContract adds the open contract for the call's task, if there is one, for check 7.
func (a *arrival) findContract(ctx context.Context) *policy.Denial {
	if a.call.Task == "" {
		return nil
	}
	held, err := a.inbound.service.Contracts.Find(ctx, a.policy.EntryFor(a.request.Caller.Subject).Name, a.call.Task)
	if err != nil {
		return cmp.Or(contract.Refusal(err), policy.Deny(call.StoreUnavailable, "The call ended before its contract could be read. Try again.").Because("%v", err))
	}
	if a.held = held; held != nil {
		a.request.Contract = held.Contract
	}
	return nil
}

func (a *arrival) use() contract.Use {
	settings := a.access.Settings
	return contract.Use{
		Held: a.held, Tool: a.request.Service + "/" + a.request.Tool, ReadOnly: settings.ReadOnly,
		Timeout: cmp.Or(settings.Timeout, policy.DefaultTimeout),
	}
}

// judgeInTurn has a write wait for any other to the same exclusive values, and then
// judges it. Its facts are fetched in its turn, so no such write can outdate them.
func (a *arrival) judgeInTurn(ctx context.Context) (*call.Result, error) {
	if a.access.Settings.ReadOnly || !a.access.Settings.Exclusive {
		return a.judge(ctx)
	}
	turn, err := a.inbound.service.Contracts.TakeTurn(ctx, a.policy, a.use(), a.touches())
	if err != nil {
		return a.refuseUnlessDone(ctx, err)
	}
	defer func() { turn.End(a.sent && a.lost) }()
	if turn != nil && turn.Waited {
		next, denial := a.again(ctx, a.call, a.request.Args)
		if denial != nil {
			return nil, next.refuse(denial)
		}
		next.messages, next.tookFirst = a.messages, a.tookFirst
		a = next
	}
	a.turn = turn
	return a.judge(ctx)
}

// touches returns the scoped values that the call may write to. A client stream's
// later messages may name any in its scope.
func (a *arrival) touches() policy.Scope {
	values := a.admitted.ScopedValues()
	if a.call.More != nil {
		for name := range values {
			values[name] = a.access.Scope[name]
		}
	}
	return values
}

// ready refuses to ask about a call that its contract would not let run.
func (a *arrival) ready(ctx context.Context) error {
	if a.held == nil || a.decision.Effect != policy.EffectAsk {
		return nil
	}
	return a.inbound.service.Contracts.Ready(ctx, a.use())
}

// refuseUnlessDone keeps a contract's refusal from hiding that a keyed or approved call has already run.
func (a *arrival) refuseUnlessDone(ctx context.Context, refusal error) (*call.Result, error) {
	if a.call.Key != "" || a.call.Approval != "" {
		if step, err := a.recall(ctx); err == nil && step != (approval.Step{}) {
			return a.answerFrom(step, nil)
		}
	}
	return nil, a.refuseByContract(refusal)
}

// refuseByContract records a refusal of the contract ledger's. Other errors pass through.
func (a *arrival) refuseByContract(err error) error {
	if denial := contract.Refusal(err); denial != nil {
		return a.refuse(denial)
	}
	return err
}

// executeUnderContract is execute for a call that is paid for first, and whose end is counted.
func (a *arrival) executeUnderContract(ctx context.Context) (*call.Result, error) {
	if a.held == nil {
		a.turn.Send()
		return a.execute(ctx)
	}
	pass, err := a.inbound.service.Contracts.Spend(ctx, a.use())
	if err != nil {
		return nil, a.refuseByContract(err)
	}
	a.turn.Send()
	result, err := a.execute(ctx)
	outcome := contract.Outcome{Succeeded: err == nil && !result.IsError && !result.Degraded, Unanswered: a.sent && a.lost}
	if a.sent && !outcome.Succeeded && !errors.Is(ctx.Err(), context.Canceled) {
		outcome.Failure = failureOf(result, err)
	}
	pass.End(outcome)
	return result, err
}

// failureOf completes "the tool …" for a call that reached it and did not succeed,
// or returns "" if that is not the work's fault. The issuer reads it, and may have
// no right to the tool's own words.
func failureOf(result *call.Result, err error) string {
	d, denied := errors.AsType[*call.Denial](err)
	switch {
	case err == nil && result.IsError:
		return "reported an error"
	case denied && d.Reason == policy.ResultRefused:
		return "gave a result that the policy refused"
	case err == nil || denied:
		return ""
	case call.AsFailure(err).Code == codes.DeadlineExceeded:
		return "ran out of time"
	}
	return "failed with " + call.AsFailure(err).Code.String()
}

// Contractor is Identify for the contract API. A token that cannot be checked now is a failure
// and no refusal, so that the issuer's sidecar keeps trying to end a contract.
func (g *Inbound) Contractor(ctx context.Context, userToken string) (contract.Party, error) {
	party, err := g.Identify(ctx, userToken)
	if _, ok := errors.AsType[unchecked](err); ok {
		err = call.Unsentf("the user token cannot be checked while its identity provider is unreachable")
	}
	return contract.Party(party), err
}

// RefuseContract records that by's request about a task was refused, and returns what by is told.
func (g *Inbound) RefuseContract(by contract.Party, task string, why *policy.Denial) *call.Denial {
	r := audit.Record{
		Kind: audit.KindContract, Event: "refused", Gate: audit.Inbound, Caller: by.Name, Subject: by.Identity.Subject, Task: task,
		Service: g.Name(), Reason: string(why.Reason), Detail: cmp.Or(why.Detail, why.Message), PolicyHash: g.Policy().Hash(),
	}
	if by.User != nil {
		r.User = audit.User{Issuer: by.User.Issuer, ID: by.User.ID}
	}
	told := call.Deny(why)
	told.Receipt, _ = g.Audit.AppendDenial(&r) // a refusal stands even if it cannot be recorded
	return told
}
