package approval

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/postern/postern/internal/store"
	pb "github.com/postern/postern/proto/postern/v1"
)

// abridged is the most bytes of arguments and facts that an approval has in a list.
const abridged = 16 << 10

// StateName returns the name of a state for people: "pending", "needs-info" and so on.
func StateName(s State) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(s.String(), "APPROVAL_STATE_")), "_", "-")
}

// show returns all that v may see of r, which must be visible to v.
func (v *viewer) show(tx *store.Tx, r *record) (*pb.Approval, error) {
	var args, facts []byte
	_, err := tx.Get(`SELECT arguments, facts FROM calls WHERE id = $1`, store.Args(r.id), &args, &facts)
	return v.message(r, args, facts), err
}

// showBatch is how many approvals one query reads.
const showBatch = 50

var selectBatch = func() string {
	fits, ids := fmt.Sprint("length(arguments) + coalesce(length(facts), 0) <= ", abridged), "$1"
	for i := 2; i <= showBatch; i++ {
		ids += fmt.Sprint(", $", i)
	}
	return `SELECT id, state, runner, deadline, document, CASE WHEN ` + fits + ` THEN arguments END,
		CASE WHEN ` + fits + ` THEN facts END FROM calls WHERE id IN (` + ids + `)`
}()

// showAbridged is show for up to showBatch approvals.
func (v *viewer) showAbridged(tx *store.Tx, hits []found) (map[string]*pb.Approval, error) {
	ids, shown := make([]any, showBatch), map[string]*pb.Approval{}
	for i := range ids {
		ids[i] = hits[min(i, len(hits)-1)].id
	}
	return shown, tx.Each(selectBatch, ids, func(scan store.Scan) error {
		var r record
		var text, args, facts []byte
		if err := scan(&r.id, &r.state, &r.runner, &r.deadline, &text, &args, &facts); err != nil {
			return err
		}
		if err := decode(text, &r.document); err != nil {
			return err
		}
		r.state = r.stateAt(tx.Now())
		shown[r.id] = v.message(&r, args, facts)
		return nil
	})
}

// message is abridged if args is nil.
func (v *viewer) message(r *record, args, facts []byte) *pb.Approval {
	m := r.message()
	m.ArgumentsJson, m.Abridged = string(args), args == nil
	if rules, _ := v.rulesToJudge(r); len(rules) > 0 {
		m.FactsJson, m.Risk, m.MayJudge = string(facts), r.Risk, isOpen(r.state)
		if !m.Abridged {
			m.Digest = r.digest()
		}
	}
	return m
}

func (r *record) message() *pb.Approval {
	c := &r.Call
	m := &pb.Approval{
		Id: r.id, State: r.state, Tool: c.Service + "/" + c.Tool, Requester: c.For.message(), Session: c.Session, Task: c.Task,
		Intent: c.Intent, Headers: c.Headers.lines(), CallId: c.ID, CorrelationId: c.CorrelationID, SupersededBy: r.SupersededBy,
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
