package gate

import (
	"bytes"
	"slices"
	"strings"

	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
)

// compare records where the candidate policy would have decided otherwise than
// decided says. It calls no tool, so with other facts it cannot tell.
func (a *arrival) compare(decided *audit.Record) {
	if a.inbound.service.Candidate == nil || decided.Reason == string(policy.RateLimited) {
		return
	}
	candidate := a.inbound.service.Candidate()
	r := a.record(audit.KindCandidate)
	r.PolicyHash = candidate.Hash()
	decision, known := a.decisionBy(candidate)
	if known {
		r.Decision, r.Rule, r.Risk = decision.Effect.String(), decision.Rule, decision.Risk
		if decision.Denial != nil {
			r.Reason = string(decision.Denial.Reason)
		}
		if r.Decision == decided.Decision && r.Reason == decided.Reason {
			return
		}
		r.Detail = strings.TrimSpace("the policy in force said " + decided.Decision + " " + decided.Reason)
	} else {
		r.Detail = "cannot tell: it needs facts that the policy in force did not fetch"
	}
	_, _ = a.Audit.Append(&r) // it decides nothing, and the log reports its own failures
}

func (a *arrival) decisionBy(candidate *policy.Policy) (decision policy.Decision, known bool) {
	admitted, denial := candidate.Admit(&a.request, a.view.catalog.Announcement)
	if denial != nil {
		return denial.Decision(), true
	}
	facts := admitted.Facts()
	for i, wanted := range facts {
		at := slices.IndexFunc(a.facts, func(f policy.Fact) bool { return f.Tool == wanted.Tool && bytes.Equal(f.Args, wanted.Args) })
		if at < 0 {
			return decision, false
		}
		facts[i].Result, facts[i].Err = a.facts[at].Result, a.facts[at].Err
	}
	return admitted.Decide(facts), true
}
