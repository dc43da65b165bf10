package approval

import (
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/postern/postern/internal/store"
	pb "github.com/postern/postern/proto/postern/v1"
)

// How many bytes of arguments and facts a message may hold.
const (
	abridged = 16 << 10
	whole    = 1 << 30
)

// StateName returns the name of a state for people: "pending", "needs-info" and so on.
func StateName(s State) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(s.String(), "APPROVAL_STATE_")), "_", "-")
}

// show returns what v may see of r, which must be visible to v.
func (v *viewer) show(tx *store.Tx, r *record, limit int) (*pb.Approval, error) {
	m := r.message()
	var args, facts []byte
	found, err := tx.Get(`SELECT arguments, facts FROM calls WHERE id = $1 AND length(arguments) + coalesce(length(facts), 0) <= $2`,
		store.Args(r.id, limit), &args, &facts)
	m.ArgumentsJson, m.Abridged = string(args), !found
	if rules, _ := v.rulesToJudge(r); len(rules) > 0 {
		m.FactsJson, m.Risk, m.MayJudge = string(facts), r.Risk, isOpen(r.state)
		if found {
			m.Digest = r.digest()
		}
	}
	return m, err
}

func (r *record) message() *pb.Approval {
	c := &r.Call
	m := &pb.Approval{
		Id: r.id, State: r.state, Tool: c.Service + "/" + c.Tool, Requester: c.For.message(), Session: c.Session, Task: c.Task,
		Intent: c.Intent, CallId: c.ID, CorrelationId: c.CorrelationID, SupersededBy: r.SupersededBy,
		Created: timestamppb.New(r.Created), Expires: timestamppb.New(r.Expires), AwaitedTools: r.awaitedTools(),
	}
	for _, ask := range r.Asks {
		m.Asks = append(m.Asks, &pb.Ask{
			Rule: ask.Rule, Message: ask.Message, Approvers: ask.Approvers, Quorum: uint32(ask.Quorum),
			Approvals: uint32(len(r.approvals(ask))), Suggestion: ask.Suggestion.message(), Remembered: ask.Remembered != "",
		})
	}
	for _, v := range r.Verdicts {
		m.Verdicts = append(m.Verdicts, &pb.Verdict{
			Kind: v.Kind, Approver: v.By.message(), Time: timestamppb.New(v.Time), Rules: v.Rules, Comment: v.Comment,
			RuleRef: v.RuleRef, Remember: v.Remember, Needs: v.Needs, NeedsTools: v.Tools, Answer: v.Answer,
		})
	}
	return m
}

func (p Party) message() *pb.Party {
	issuer, id := p.user()
	return &pb.Party{Name: p.Name, Subject: p.Identity.Subject, UserIssuer: issuer, UserId: id}
}

func (s *Suggestion) message() *pb.Suggestion {
	if s == nil {
		return nil
	}
	return &pb.Suggestion{Paths: s.Paths, FixedJson: s.Fixed, Free: s.Free, Uses: rememberUses, Seconds: uint32(rememberFor / time.Second)}
}

func (m *remembered) message() *pb.RememberedRule {
	c := &m.Call
	rule := &pb.RememberedRule{
		Id: m.id, Rule: m.Ask.Rule, Tool: c.Service + "/" + c.Tool, Requester: c.For.message(), Session: c.Session, Task: c.Task,
		Suggestion: m.Ask.Suggestion.message(), UsesLeft: uint32(m.usesLeft), ApprovalId: m.ApprovalID,
		Created: timestamppb.New(m.created), Expires: timestamppb.New(m.expires),
	}
	for _, approver := range m.Approvers {
		rule.Approvers = append(rule.Approvers, approver.message())
	}
	return rule
}
