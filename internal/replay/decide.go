package replay

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
)

// data is what a gate puts in the Data of a decision record.
type data struct {
	Gaps     *policy.Gaps     `json:"gaps"`
	Contract *policy.Contract `json:"contract"`
}

// logged returns what the policy of the day answered. A call that ran on an approval had to ask.
func logged(r *audit.Record) Answer {
	switch {
	case r.Kind == audit.KindSummary:
		return Answer{Decision: audit.Deny, Reason: r.Reason, Rule: r.Rule}
	case r.Decision == audit.Ask, r.Decision == audit.Allow && r.ApprovalID != "":
		return Answer{Decision: audit.Ask, Rule: r.Rule}
	}
	return Answer{r.Decision, r.Reason, r.Rule}
}

// decide returns what p answers, or why that cannot be told.
func decide(p *policy.Policy, r *audit.Record) (Answer, error) {
	if r.PolicyHash == p.Hash() { // The very policy that answered: gaps in the log do not matter.
		return logged(r), nil
	}
	if r.Kind == audit.KindSummary {
		return Answer{}, errors.New("these repeated denials were only counted")
	}
	var extra data
	if len(r.Data) > 0 {
		if err := json.Unmarshal(r.Data, &extra); err != nil {
			return Answer{}, errors.New("the record's data is not in a form that this version reads")
		}
	}
	req := request(r, extra.Contract)
	if d := p.Offer(req, nil, p.Suppose(r.Service, "", []policy.Definition{{Name: r.Tool}})); d != nil {
		return answer(d.Decision()), nil
	}
	if deniedByTheService(r) {
		return logged(r), nil
	}
	if err := lacks(p, r, req); err != nil {
		return Answer{}, err
	}
	decision, err := p.Replay(req, evidence(r, extra.Gaps))
	if err == nil && decision.Effect != policy.EffectDeny && r.Decision == audit.Deny {
		err = outsideTheLog(r)
	}
	return answer(decision), err
}

func request(r *audit.Record, contract *policy.Contract) *policy.Request {
	req := &policy.Request{
		Caller: policy.Identity{Subject: r.Subject}, Service: r.Service, Tool: r.Tool, Intent: r.Intent, Confidence: r.Confidence,
		Task: r.Task, Contract: contract, ReadOnly: r.ReadOnly, DontAsk: r.DontAsk, HasKey: r.HasKey, Now: r.Time,
	}
	if u := r.User; !u.IsZero() {
		req.User = &policy.User{Issuer: u.Issuer, ID: u.ID, Roles: u.Roles, Portal: u.Portal, Scope: u.Scope}
	}
	return req
}

func evidence(r *audit.Record, gaps *policy.Gaps) policy.Evidence {
	e := policy.Evidence{Args: r.Args, Facts: r.Facts}
	if gaps != nil {
		e.Gaps = *gaps
	} else if !r.ArgsComplete {
		e.Gaps.Withheld = []string{"args", "facts"}
	}
	return e
}

func answer(d policy.Decision) Answer {
	a := Answer{Decision: d.Effect.String(), Rule: d.Rule}
	if d.Denial != nil {
		a.Reason = string(d.Denial.Reason)
	}
	return a
}

// cause returns why a call was denied, even if its caller was told only that there is no such tool.
func cause(r *audit.Record) policy.Reason {
	for _, hidden := range []policy.Reason{policy.NotAdvertised, policy.DefinitionChanged} {
		if r.Reason == string(policy.ToolNotFound) && strings.HasPrefix(r.Detail, string(hidden)) {
			return hidden
		}
	}
	return policy.Reason(r.Reason)
}

// deniedByTheService reports whether the tool was not there, which no policy changes.
func deniedByTheService(r *audit.Record) bool { return cause(r) == policy.NotAdvertised }

// lacks says what a decision needs, besides arguments and facts, that the record does not have.
func lacks(p *policy.Policy, r *audit.Record, req *policy.Request) error {
	switch {
	case r.Gate != audit.Inbound:
		return errors.New("it may now pass the caller's sidecar, and the service never saw it")
	case r.Truncated:
		return errors.New("the record was too long, and is cut")
	case req.User == nil && cause(r) == policy.UserNotAllowed:
		return errors.New("its user token was not verified")
	case req.Task != "" && req.Contract == nil && cause(r) != policy.ContractInvalid:
		return errors.New("the log does not have its contract")
	case (req.User != nil || req.Contract != nil) && p.Reads(r.FullTool(), "user", "claims"):
		return errors.New("the policy reads user.claims, which no log keeps")
	case req.Contract != nil && p.Reads(r.FullTool(), "contract", "goal"):
		return errors.New("the policy reads contract.goal, which no decision record keeps")
	}
	return nil
}

// outsideTheLog fails if a denial may have had a cause that a replay does not see.
func outsideTheLog(r *audit.Record) error {
	switch reason := cause(r); reason {
	case policy.CallerNotRegistered, policy.ServiceNotRegistered, policy.ServiceDisabled, policy.UserNotAllowed,
		policy.NeedsClarification, policy.ToolNotFound, policy.NotGranted, policy.OutOfScope, policy.KeyRequired,
		policy.RuleDenied, policy.RuleError, policy.NoRule, policy.CannotAsk:
		return nil
	case policy.CallerDisabled:
		return errors.New("the caller is enabled now, but its key may be revoked, and the log does not have the key")
	default:
		return fmt.Errorf("the rules let it through, but %s rests on more than the log has", reason)
	}
}
