package gate

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
)

// evidence starts a decision record with the arguments and facts that the policy keeps.
func (a *arrival) evidence(decision string) audit.Record {
	r := a.decisionRecord(decision)
	var e policy.Evidence
	if a.admitted != nil {
		e, r.Scoped = a.admitted.Evidence(), a.loggedScope()
	} else {
		e = a.policy.Evidence(&a.request)
	}
	r.Args, r.Facts, r.ArgsComplete, r.Rule, r.Risk = e.Args, e.Facts, e.Complete, a.decision.Rule, a.decision.Risk
	if len(e.Gaps.Withheld) > 0 || a.request.Contract != nil {
		r.Data = a.inbound.replayData.encode(e.Gaps, a.request.Contract)
	}
	return r
}

// loggedScope returns the scoped values of an admitted call, which its later records then have too.
func (a *arrival) loggedScope() []byte {
	if a.scoped == nil {
		a.scoped = a.admitted.LoggedScope()
	}
	return a.scoped
}

// refuse records the denial of a call from a registered caller, with its evidence.
func (a *arrival) refuse(d *policy.Denial) error {
	r := a.evidence(audit.Deny)
	told := a.denyWith(&r, d)
	if told.Receipt != (audit.Receipt{}) {
		a.compare(&r)
	}
	return told
}

// allow records that the call may run: on disk, unless the tool only reads.
func (a *arrival) allow() (err error) {
	r := a.evidence(audit.Allow)
	if a.access.Settings.ReadOnly {
		a.allowed, err = put(a.Audit.Append, &r)
	} else {
		a.allowed, err = put(a.Audit.AppendSynced, &r)
	}
	if err != nil {
		return auditDown()
	}
	if a.decision.Effect == policy.EffectAllow { // an ask was compared when it was made
		a.compare(&r)
	}
	return nil
}

// conclude filters what the tool gave, records it and adds the receipt. What
// cannot be recorded is not handed out.
func (a *arrival) conclude(result *call.Result, err error) (*call.Result, error) {
	result, err = a.filter(result, err)
	r := a.record(audit.KindOutcome)
	r.DecisionSequence, r.DurationMicros = a.allowed.Sequence, time.Since(a.request.Now).Microseconds()
	var receipt *audit.Receipt
	r.Outcome, receipt = outcomeOf(result, err)
	a.describe(&r, result, err)
	var failed error
	if *receipt, failed = put(a.Audit.Append, &r); failed != nil {
		unrecorded := auditDown()
		unrecorded.Executed = r.Executed
		return nil, unrecorded
	}
	return result, err
}

func (a *arrival) describe(r *audit.Record, result *call.Result, err error) {
	if err == nil {
		r.Executed, r.ResultDigest = !result.Degraded, a.Audit.Digest(resultBytes(result))
	} else if d, denied := errors.AsType[*call.Denial](err); denied {
		w, _ := errors.AsType[withheld](err)
		r.Executed, r.Reason, r.Rule, r.Detail = d.Executed, string(d.Reason), d.Rule, w.detail
	} else {
		f := call.AsFailure(err)
		r.Executed, r.Detail = !f.NotSent, f.Code.String()
	}
}

// resultBytes is what a result's digest covers: the structured value, then a line for each block.
func resultBytes(r *call.Result) []byte {
	if len(r.Content) == 0 {
		return r.Structured
	}
	return bytes.Join(slices.Concat([][]byte{r.Structured}, r.Content), []byte("\n"))
}
