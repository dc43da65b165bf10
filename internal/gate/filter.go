package gate

import (
	"errors"
	"strings"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/policy"
)

// withheld is a refusal of what a tool gave. It keeps the policy's account for the audit log.
type withheld struct {
	*call.Denial
	detail string
}

func (w withheld) Unwrap() error { return w.Denial }

func withhold(d *policy.Denial) error {
	told := call.Deny(d)
	told.Executed = true
	return withheld{told, d.Detail}
}

// filter applies the tool's result rules to every copy of what it gave, errors included.
func (a *arrival) filter(result *call.Result, err error) (*call.Result, error) {
	rules := a.admitted
	if err == nil {
		return a.filterResult(result)
	}
	if _, denied := errors.AsType[*call.Denial](err); denied {
		return nil, err
	}
	f := *call.AsFailure(err)
	if f.NotSent || !rules.FiltersResults() {
		return nil, &f
	}
	f.Details = nil // binary, of types that no rule can read
	var denial *policy.Denial
	if rules.ChecksShape() {
		f.Message = policy.ErrorWithheld
	} else if f.Message, denial = rules.FilterText(f.Message); denial != nil {
		return nil, withhold(denial)
	}
	if f.Trailers, denial = filterHeaders(rules, f.Trailers); denial != nil {
		return nil, withhold(denial)
	}
	return nil, &f
}

func (a *arrival) filterResult(r *call.Result) (*call.Result, error) {
	rules, tool := a.admitted, a.tool
	if !rules.FiltersResults() {
		return r, nil
	}
	out, denial := outputOf(r), (*policy.Denial)(nil)
	if streamed := tool.Method != nil && tool.Method.ServerStreams; !streamed {
		if out, denial = rules.Filter(out); denial != nil {
			return nil, withhold(denial)
		}
	}
	trailers, denial := filterHeaders(rules, r.Trailers)
	if denial != nil {
		return nil, withhold(denial)
	}
	return &call.Result{Structured: out.Structured, Content: out.Content, IsError: out.IsError, Degraded: r.Degraded, Trailers: trailers}, nil
}

func filterEvent(rules *policy.Admitted, e call.Event) (call.Event, error) {
	var denial *policy.Denial
	switch {
	case !rules.FiltersResults():
	case e.Message != nil:
		var out policy.Output
		out, denial = rules.Filter(policy.Output{Structured: e.Message})
		e.Message = out.Structured
	case e.Progress != nil:
		e.Progress = &call.Progress{Done: e.Progress.Done, Total: e.Progress.Total, Message: e.Progress.Message}
		if rules.ChecksShape() {
			e.Progress.Message = ""
		}
		e.Progress.Message, denial = rules.FilterText(e.Progress.Message)
	default:
		e.Headers, denial = filterHeaders(rules, e.Headers)
	}
	if denial != nil {
		return call.Event{}, withhold(denial)
	}
	return e, nil
}

// filterHeaders drops what the rules cannot judge: binary values, and under require, rows or mask all values.
func filterHeaders(rules *policy.Admitted, h call.Headers) (call.Headers, *policy.Denial) {
	kept := call.Headers{}
	for name, values := range h {
		if clean, _ := rules.FilterText(name); clean != name || rules.ChecksShape() || strings.HasSuffix(name, "-bin") {
			continue
		}
		for _, value := range values {
			clean, denial := rules.FilterText(value)
			if denial != nil {
				return nil, denial
			}
			kept[name] = append(kept[name], clean)
		}
	}
	return kept, nil
}
