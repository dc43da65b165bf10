package approval

import (
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/pkg/audit"
	pb "github.com/postern/postern/proto/postern/v1"
)

var verdictNames = map[pb.VerdictKind]string{approve: audit.VerdictApprove, reject: audit.VerdictReject, needInfo: audit.VerdictNeedInfo}

// event starts an audit record about c. It holds no argument values.
func (c *Call) event(name, approvalID, rule string) *audit.Record {
	issuer, id := c.For.user()
	return &audit.Record{
		Kind: audit.KindApproval, Event: name, Gate: audit.Inbound, ApprovalID: approvalID, Rule: rule,
		CallID: c.ID, CorrelationID: c.CorrelationID, Caller: c.Caller.Name, Subject: c.Caller.Identity.Subject,
		User: audit.User{Issuer: issuer, ID: id}, Session: c.Session, Task: c.Task, Service: c.Service, Tool: c.Tool, Scoped: c.Scoped,
	}
}

func (r *record) event(name string) *audit.Record {
	e := r.Call.event(name, r.id, r.Asks[0].Rule)
	e.Risk = r.Risk
	if r.SupersededBy != "" {
		e.Detail = "asked again as " + r.SupersededBy
	}
	return e
}

// auditVerdict writes a record for each rule that v judges.
func (r *record) auditVerdict(tx *store.Tx, v *verdict, policyHash, shown string) (err error) {
	e := r.event("")
	e.Kind, e.Verdict, e.RuleRef = audit.KindVerdict, verdictNames[v.Kind], v.RuleRef
	e.Approver, e.Detail, e.PolicyHash = v.By.String(), v.Comment, policyHash
	e.Data = encode(struct {
		Via      string   `json:"via"`
		Digest   string   `json:"digest,omitzero"`
		Remember bool     `json:"remember,omitzero"`
		Needs    []string `json:"needs,omitzero"`
		Tools    []string `json:"needs_tools,omitzero"`
		State    string   `json:"state"`
	}{v.By.Identity.Subject, shown, v.Remember, v.Needs, v.Tools, StateName(r.state)})
	for i := 0; i < len(v.Rules) && err == nil; i++ {
		e.Rule = v.Rules[i]
		err = tx.Audit(e)
	}
	return err
}

// String names an approver: a SPIFFE ID, or a user's issuer and subject.
func (p Party) String() string {
	if issuer, id := p.user(); p.Relayed {
		return issuer + "#" + id
	}
	return p.Identity.Subject
}
