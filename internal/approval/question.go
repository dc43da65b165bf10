package approval

import (
	"time"

	"github.com/postern/postern/pkg/policy"
)

// Question is what the rules want approvers to say about a call. The zero value
// stands for a call that they allow.
type Question struct {
	asks      []Ask
	facts     []byte
	risk      float64
	touched   policy.Scope
	contracts *policy.Contract
}

// NewQuestion takes a decision that does not deny c, and c's contract if it has one.
func NewQuestion(c *Call, a *policy.Admitted, d policy.Decision, contract *policy.Contract) *Question {
	if len(d.Asks) == 0 {
		return &Question{}
	}
	q := &Question{facts: a.CanonicalFacts(), risk: d.Risk, touched: a.ScopedValues(), contracts: contract}
	for _, ask := range d.Asks {
		q.asks = append(q.asks, Ask{
			Rule: ask.Rule, Version: ask.Fingerprint, Message: ask.Message, Approvers: ask.Approvers,
			Quorum: ask.Quorum, TTL: ask.TTL, Suggestion: suggest(c, ask.Remember),
		})
	}
	return q
}

// maxSuggestion is the size of the largest that an approver is offered.
const maxSuggestion = 8 << 10

func suggest(c *Call, r *policy.Remember) *Suggestion {
	if r == nil || c.Session == "" {
		return nil
	}
	if s := (&Suggestion{Paths: r.Paths, Fixed: string(r.Values), Free: r.Free}); len(encode(s)) <= maxSuggestion {
		return s
	}
	return nil
}

// Ask is one rule's demand for approval.
type Ask struct {
	Rule string `json:"rule"`
	// Version changes whenever the rule does.
	Version   string        `json:"version"`
	Message   string        `json:"message,omitzero"`
	Approvers []string      `json:"approvers"`
	Quorum    int           `json:"quorum"`
	TTL       time.Duration `json:"-"`
	// Suggestion is set if the rule may be remembered.
	Suggestion *Suggestion `json:"suggestion,omitzero"`
	// Remembered names the remembered rule that stands in for the quorum.
	Remembered string `json:"remembered,omitzero"`
}

// Suggestion says which later calls a remembered rule would cover.
type Suggestion struct {
	Paths []string `json:"paths"`
	// Fixed is the part of the arguments at Paths, as canonical JSON.
	Fixed string   `json:"fixed"`
	Free  []string `json:"free,omitzero"`
}

// basis is all that may change under an approval, and so make it void.
func (q *Question) basis(c *Call) []byte {
	parts := []string{string(c.identity()), string(q.facts), q.contract()}
	for _, ask := range q.asks {
		parts = append(parts, ask.Rule, ask.Version)
	}
	return digest(parts...)
}

// contract tells apart contracts that had the same task name.
func (q *Question) contract() string {
	var parts []string
	for c := q.contracts; c != nil; c = c.Parent {
		parts = append(parts, c.Task, c.Issuer.Subject, c.Holder, c.Goal, c.Expires.UTC().Format(time.RFC3339Nano))
	}
	return string(digest(parts...))
}
