package approval

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

const (
	approve  = pb.VerdictKind_VERDICT_KIND_APPROVE
	reject   = pb.VerdictKind_VERDICT_KIND_REJECT
	needInfo = pb.VerdictKind_VERDICT_KIND_NEED_INFO
)

// maxVerdicts keeps an approval small. A rejection is taken all the same.
const maxVerdicts = 64

type verdict struct {
	Kind pb.VerdictKind `json:"kind"`
	By   Party          `json:"by"`
	Time time.Time      `json:"time"`
	// Rules are those that the approver could judge. There is at least one.
	Rules    []string `json:"rules"`
	Comment  string   `json:"comment,omitzero"`
	RuleRef  string   `json:"rule_ref,omitzero"`
	Remember bool     `json:"remember,omitzero"`
	Needs    []string `json:"needs,omitzero"`
	Tools    []string `json:"tools,omitzero"`
	// Awaited is those of Tools that have yet to succeed.
	Awaited []string `json:"awaited,omitzero"`
	Answer  string   `json:"answer,omitzero"`
	// Stale marks an approval that was given before the latest answer.
	Stale bool `json:"stale,omitzero"`
}

// repeats reports whether v says nothing that before does not.
func (v *verdict) repeats(before *verdict) bool {
	return v.Kind == before.Kind && v.Comment == before.Comment && v.RuleRef == before.RuleRef && v.Remember == before.Remember &&
		slices.Equal(v.Rules, before.Rules) && slices.Equal(v.Needs, before.Needs) && slices.Equal(v.Tools, before.Tools) && before.Answer == "" && !before.Stale
}

// lastWords returns each approver's latest verdict, which replaces their earlier ones.
func (d *document) lastWords(keep func(*verdict) bool) (words []*verdict) {
	heard := map[string]bool{}
	for i := range slices.Backward(d.Verdicts) {
		v := &d.Verdicts[i]
		if person := v.By.person(); !heard[person] {
			if heard[person] = true; keep(v) {
				words = append(words, v)
			}
		}
	}
	slices.Reverse(words)
	return words
}

func (d *document) approvals(ask Ask) []*verdict {
	return d.lastWords(func(v *verdict) bool { return v.Kind == approve && !v.Stale && slices.Contains(v.Rules, ask.Rule) })
}

func (d *document) met(ask Ask) bool {
	return ask.Remembered != "" || len(d.approvals(ask)) >= max(ask.Quorum, 1)
}

// tally is the state that the verdicts call for.
func (d *document) tally() State {
	switch {
	case slices.ContainsFunc(d.Verdicts, func(v verdict) bool { return v.Kind == reject }):
		return rejected
	case len(d.openNeeds()) > 0:
		return needsInfo
	case slices.ContainsFunc(d.Asks, func(ask Ask) bool { return !d.met(ask) }):
		return pending
	}
	return approved
}

// digest covers what an approver is shown: the call, and the requester's answers.
func (r *record) digest() string {
	parts := []string{r.id, string(r.Shown)}
	for _, v := range r.Verdicts {
		if v.Answer != "" {
			parts = append(parts, v.Answer)
		}
	}
	return hex.EncodeToString(digest(parts...))
}

// judge records v, if shown is empty or the approval's digest. Fault is anything
// wrong with v that only an approver may be told.
func (l *Ledger) judge(ctx context.Context, by *viewer, id, shown string, v verdict, fault error) (m *pb.Approval, err error) {
	err = l.store.Update(ctx, func(tx *store.Tx) error {
		r, err := by.find(tx, id)
		if err != nil {
			return err
		}
		v.By, v.Time = by.stored(), tx.Now()
		if v.Rules, err = by.rulesToJudge(r); err != nil || fault != nil {
			return cmp.Or(err, fault)
		}
		if shown != "" && shown != r.digest() {
			return refuse(call.ApprovalChanged, "The approval is not as it was shown to you; look at it again")
		}
		if !r.alreadyHas(&v) {
			if err := l.addVerdict(tx, r, &v, by.policy, shown); err != nil {
				return err
			}
		}
		m, err = by.show(tx, r)
		return err
	})
	return m, err
}

func (r *record) alreadyHas(v *verdict) bool {
	same := r.lastWords(func(before *verdict) bool { return before.By.person() == v.By.person() && v.repeats(before) })
	ranAsApproved := v.Kind == approve && r.state >= running && r.state <= unknown
	return len(same) > 0 && (isOpen(r.state) || ranAsApproved || v.Kind == reject)
}

func (l *Ledger) addVerdict(tx *store.Tx, r *record, v *verdict, p *policy.Policy, shown string) error {
	switch {
	case !isOpen(r.state):
		return r.closed()
	case len(r.Verdicts) >= maxVerdicts && v.Kind != reject:
		return refuse(policy.RateLimited, "The approval has had %d verdicts and can now only be rejected", maxVerdicts)
	case v.Remember && !slices.ContainsFunc(r.Asks, func(ask Ask) bool { return ask.Suggestion != nil && slices.Contains(v.Rules, ask.Rule) }):
		return refuse(policy.InvalidArguments, "The approval suggests no rule that you could accept; approve it without remember")
	}
	l.successes.wanted.Store(true) // the database may be too new for creditSuccesses to have run
	r.Verdicts = append(r.Verdicts, *v)
	r.state = r.tally()
	return errors.Join(l.save(tx, r), r.auditVerdict(tx, v, p.Hash(), shown), syncRemembered(tx, r))
}

// closed is the refusal of a verdict or answer that comes too late.
func (r *record) closed() error {
	if r.state == expired {
		return r.refusal()
	}
	d := refuse(call.ApprovalClosed, "The approval is already %s", StateName(r.state))
	if d.ApprovalID = r.id; r.state == superseded {
		d.Message += " See " + r.SupersededBy + "."
	}
	return d
}

// stillValid reports whether all that r's approvals rest on holds under today's policy.
func (l *Ledger) stillValid(tx *store.Tx, r *record) (bool, error) {
	p := l.options.Policy()
	for _, ask := range r.Asks {
		if ask.Remembered != "" {
			if m, err := rememberedByID(tx, ask.Remembered); m == nil || !m.covers(p, r.Audience, ask) {
				return false, err
			}
		} else if r.state == approved && r.Audience.qualified(p, ask, approvers(r.approvals(ask))) < ask.Quorum {
			return false, nil
		}
	}
	return true, nil
}

func approvers(verdicts []*verdict) (parties []Party) {
	for _, v := range verdicts {
		parties = append(parties, v.By)
	}
	return parties
}
