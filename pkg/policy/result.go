package policy

import "errors"

// Output is what a tool returned.
type Output struct {
	// Structured is JSON text, or nil.
	Structured []byte
	// Content is MCP content blocks, each a JSON object.
	Content [][]byte
	// IsError says that the tool ran and reports a failure.
	IsError bool
}

// ErrorWithheld stands in for the text of a tool's error where ChecksShape holds.
const ErrorWithheld = "The tool failed. Its error text is withheld, because the policy limits what this tool may return."

// FiltersResults reports whether the tool has any result rules.
func (a *Admitted) FiltersResults() bool { return a.plan.result != nil }

// ChecksShape reports whether the tool has require, rows or mask. Those cannot judge free text, so
// the gate must then drop error details and the text of errors and progress.
func (a *Admitted) ChecksShape() bool { return a.plan.result.ChecksShape() }

// Filter returns what the caller may have of a result, or of one message of a stream. Call it after
// Decide, whose facts require may read. It never changes out, and without result rules returns it
// unread. A refusal's Message quotes nothing of the result. It is safe for concurrent use.
func (a *Admitted) Filter(out Output) (Output, *Denial) {
	rules := a.plan.result
	if rules.ChecksShape() {
		return rules.filterShape(out, a.vars)
	}
	return rules.Scrub(out)
}

// FilterText applies redact and forbid to an error message, a progress message or a header value.
func (a *Admitted) FilterText(text string) (string, *Denial) {
	rules := a.plan.result
	if !rules.scrubs() {
		return text, nil
	}
	text, err := rules.scrubber.text(place{}, text)
	if err != nil {
		return "", refuseResult(err)
	}
	return text, nil
}

// ChecksShape reports whether there is a require, rows or mask, which only Admitted.Filter applies.
func (r *ResultRules) ChecksShape() bool {
	return r != nil && len(r.require)+len(r.rows)+len(r.mask) > 0
}

func (r *ResultRules) scrubs() bool { return r != nil && len(r.detectors)+len(r.scrubber.phrases) > 0 }

// Scrub applies redact and forbid alone. It is for output that arrives apart from its call.
func (r *ResultRules) Scrub(out Output) (Output, *Denial) {
	if !r.scrubs() {
		return out, nil
	}
	out, err := r.scrubber.output(out)
	if err != nil {
		return Output{}, refuseResult(err)
	}
	return out, nil
}

// filterShape makes a new output from nothing but the checked value.
func (r *ResultRules) filterShape(out Output, vars variables) (Output, *Denial) {
	checked, err := r.reshape(out, vars)
	if err != nil && out.IsError {
		return Output{Content: [][]byte{textBlock(ErrorWithheld)}, IsError: true}, nil
	}
	if err != nil {
		return Output{}, refuseResult(err)
	}
	made, denial := r.Scrub(Output{Structured: checked, IsError: out.IsError})
	if denial == nil && len(out.Content) > 0 {
		made.Content = [][]byte{textBlock(string(made.Structured))}
	}
	if len(out.Structured) == 0 {
		made.Structured = nil
	}
	return made, denial
}

func textBlock(text string) []byte {
	const start = `{"type":"text","text":`
	block := append(make([]byte, 0, len(start)+len(text)+len(text)/4), start...)
	return append(appendQuoted(block, text), '}')
}

// refuseResult keeps the cause, which may quote a key or a value, for the audit log.
func refuseResult(cause error) *Denial {
	problem := "is not in a form that the policy can check"
	if _, ok := errors.AsType[forbiddenError](cause); ok {
		problem = "contains wording that the policy forbids"
	} else if errors.Is(cause, errUnmet) {
		problem = "does not meet the policy's conditions"
	}
	return Deny(ResultRefused, "The tool ran, but its result %s and is withheld. Do not repeat a call that changes something; tell the service's owner.", problem).
		Because("%s", redacted(builtinRedactor(), cause.Error()))
}
