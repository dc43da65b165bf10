package cases

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern/postern/pkg/policy"
)

// Outcome is what the two gates make of a Call.
type Outcome struct {
	// Decision is allow, ask or deny. A listing that is not refused is allowed.
	Decision string `json:"decision"`
	Reason   string `json:"reason,omitempty"`
	Rule     string `json:"rule,omitempty"`
	// Message is what the caller is told, and Detail what only the audit log is.
	Message string  `json:"message,omitempty"`
	Detail  string  `json:"detail,omitempty"`
	Risk    float64 `json:"risk"`
	// Approvers are those of all the rules that ask, sorted.
	Approvers []string `json:"approvers,omitempty"`
	// Scope is the effective scope, if the call came as far as the rules.
	Scope policy.Scope `json:"scope,omitempty"`
	// Result is what the caller gets of the Call's result.
	Result jsontext.Value `json:"result,omitzero"`
	// Visible has the sorted bare names that a listing shows. It is nil for a call or a refusal.
	Visible []string `json:"visible,omitzero"`
	// Trace has each check and each rule.
	Trace policy.Trace `json:"-"`
}

// resultCheck is the number of the check on results, which a gate makes after the tool has run.
const resultCheck = 16

// Runner asks one policy. It is safe for concurrent use.
type Runner struct {
	policy    *policy.Policy
	now       time.Time
	mentioned func() map[string][]string
}

// NewRunner returns a Runner for which calls that name no time happen at now.
func NewRunner(p *policy.Policy, now time.Time) *Runner {
	return &Runner{policy: p, now: now, mentioned: sync.OnceValue(p.Mentioned)}
}

// Run puts a call through the outbound checks, and then the inbound ones. Rate limits, stored
// approvals and the budgets of contracts take no part. It fails only if the call is malformed.
func (r *Runner) Run(c *Call) (*Outcome, error) {
	req, err := r.request(c)
	if err != nil {
		return nil, err
	}
	out := new(Outcome)
	req.Trace = &out.Trace
	if d := r.pass(c, req, out); d != nil {
		out.Decision, out.Reason, out.Rule = policy.EffectDeny.String(), string(d.Reason), d.Rule
		out.Message, out.Detail, out.Approvers = d.Message, d.Detail, nil
	}
	slices.SortStableFunc(out.Trace.Steps, func(a, b policy.Step) int { return a.Check - b.Check })
	return out, nil
}

func (r *Runner) request(c *Call) (*policy.Request, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	caller, callerErr := identify(r.policy, c.Caller)
	contract, contractErr := c.Contract.stored(r.policy)
	service, tool, _ := strings.Cut(c.Tool, "/")
	req := &policy.Request{
		Caller: caller, Service: cmp.Or(c.Service, service), Tool: tool, Args: c.Args, User: c.User.verified(),
		Intent: c.Intent, Confidence: c.Confidence, Contract: contract,
		ReadOnly: c.ReadOnly, DontAsk: c.DontAsk, HasKey: c.Key != "", Now: cmp.Or(time.Time(c.Now), r.now),
	}
	if contract != nil {
		req.Task = contract.Task
	}
	return req, errors.Join(callerErr, contractErr)
}

func (r *Runner) pass(c *Call, req *policy.Request, out *Outcome) *policy.Denial {
	service, d := r.policy.Route(req)
	if d != nil {
		return d
	}
	announced := r.announcement(c.Announcement, service, req.Tool)
	if d := r.policy.Vet(req, policy.Identity{Subject: cmp.Or(c.Server, service.Subjects[0])}, announced); d != nil {
		return d
	}
	if req.Tool == "" {
		return r.list(c, req, announced, out)
	}
	if d := r.policy.Offer(req, c.Ceiling, announced); d != nil {
		return d
	}
	// The inbound gate repeats checks 8 and 9 in their place, if it gets that far.
	out.Trace.Steps = slices.DeleteFunc(out.Trace.Steps, func(s policy.Step) bool { return s.Check >= 8 })
	admitted, d := r.policy.Admit(req, announced)
	if d != nil {
		return d
	}
	return decide(c, admitted, out)
}

func (r *Runner) announcement(claimed Announcement, service *policy.Entry, called string) *policy.Announcement {
	var tools []policy.Definition
	for _, t := range claimed.Tools {
		tools = append(tools, policy.Definition{Name: t.Name, Description: t.Description, InputSchema: t.InputSchema})
	}
	switch {
	case claimed.Tools != nil:
	case called != "":
		tools = append(tools, policy.Definition{Name: called})
	default:
		for _, name := range r.mentioned()[service.Name] {
			if !strings.HasSuffix(name, "*") {
				tools = append(tools, policy.Definition{Name: name})
			}
		}
	}
	return r.policy.Suppose(service.Name, cmp.Or(claimed.Endpoint, service.Origins[0].String()), tools)
}

func (r *Runner) list(c *Call, req *policy.Request, announced *policy.Announcement, out *Outcome) *policy.Denial {
	tools, d := r.policy.Visible(req, announced)
	if d != nil {
		return d
	}
	out.Decision, out.Visible = policy.EffectAllow.String(), []string{}
	for _, tool := range tools {
		if policy.Ceiling(c.Ceiling).Allows(req.Service + "/" + tool.Name) {
			out.Visible = append(out.Visible, tool.Name)
		}
	}
	slices.Sort(out.Visible)
	return nil
}

func decide(c *Call, admitted *policy.Admitted, out *Outcome) *policy.Denial {
	facts := admitted.Facts()
	for i := range facts {
		if facts[i].Result = c.Facts[facts[i].Name]; facts[i].Result == nil {
			facts[i].Err = errors.New("no result is given for it under facts")
		}
	}
	decision := admitted.Decide(facts)
	out.Decision, out.Rule, out.Message = decision.Effect.String(), decision.Rule, decision.Message
	out.Risk, out.Scope = decision.Risk, admitted.Scope
	for _, ask := range decision.Asks {
		out.Approvers = append(out.Approvers, ask.Approvers...)
	}
	out.Approvers = sortedSet(out.Approvers)
	if decision.Effect == policy.EffectDeny || c.Result == nil {
		return decision.Denial
	}
	return filter(c.Result, admitted, out)
}

// filter also runs for an ask, to show what the caller gets once the call is approved.
func filter(result []byte, admitted *policy.Admitted, out *Outcome) *policy.Denial {
	filtered, d := admitted.Filter(policy.Output{Structured: result})
	out.Result = filtered.Structured
	out.Trace.Steps = append(out.Trace.Steps, policy.Step{Check: resultCheck, Name: "result", Denial: d})
	return d
}

func sortedSet(words []string) []string { return slices.Compact(slices.Sorted(slices.Values(words))) }
