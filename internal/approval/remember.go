package approval

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
)

// A remembered rule ends after this long, or after this many uses.
const (
	rememberFor  = time.Hour
	rememberUses = 20
)

// remembered is a suggestion that a quorum of approvers accepted.
type remembered struct {
	id               string
	created, expires time.Time
	usesLeft         int

	Call       Call     `json:"call"`
	Audience   audience `json:"audience"`
	Ask        Ask      `json:"ask"`
	ApprovalID string   `json:"approval_id"`
	Approvers  []Party  `json:"approvers"`
}

// pattern is equal for the calls that one remembered rule covers.
func pattern(c *Call, contract string, ask Ask) []byte {
	parts := []string{string(c.For.owner()), c.Session, contract, c.Tool, ask.Rule, ask.Version, ask.Suggestion.Fixed}
	return digest(append(parts, c.Headers.lines()...)...)
}

// covers reports whether those who accepted m could approve this call today.
// Free arguments thus cannot carry their word beyond their own scope.
func (m *remembered) covers(p *policy.Policy, a audience, ask Ask) bool {
	return a.qualified(p, ask, m.Approvers) >= ask.Quorum
}

func (m *remembered) event(c *Call, name string) *audit.Record {
	e := c.event(name, m.ApprovalID, m.Ask.Rule)
	e.Detail = "remembered rule " + m.id
	return e
}

func loadRemembered(tx *store.Tx, where string, args ...any) (rules []*remembered, err error) {
	query := `SELECT id, created, purge_at, uses_left, document FROM remembered WHERE purge_at > $1 AND ` + where
	err = tx.Each(query, append(store.Args(tx.Now()), args...), func(scan store.Scan) error {
		m, text := &remembered{}, []byte(nil)
		if err := scan(&m.id, &m.created, &m.expires, &m.usesLeft, &text); err != nil {
			return err
		}
		rules = append(rules, m)
		return decode(text, m)
	})
	return rules, err
}

// rememberedByID returns nil for a rule that has expired or been withdrawn.
func rememberedByID(tx *store.Tx, id string) (*remembered, error) {
	if ServiceOf(id) == "" {
		return nil, nil
	}
	rules, err := loadRemembered(tx, `id = $2 AND uses_left >= 0`, id)
	if err != nil || len(rules) == 0 {
		return nil, err
	}
	return rules[0], nil
}

// useRemembered spends a use of each remembered rule that stands in for one of
// q's asks. It returns the asks, and the approval that the last rule came from.
func (l *Ledger) useRemembered(tx *store.Tx, c *Call, q *Question) (asks []Ask, origin string, err error) {
	asks = slices.Clone(q.asks)
	for i, ask := range asks {
		if ask.Suggestion == nil {
			continue
		}
		rules, err := loadRemembered(tx, `pattern = $2 AND uses_left > 0`, pattern(c, q.contract(), ask))
		if err != nil {
			return nil, "", err
		}
		p, a := l.options.Policy(), newAudience(c, q)
		if at := slices.IndexFunc(rules, func(m *remembered) bool { return m.covers(p, a, ask) }); at >= 0 {
			asks[i].Remembered, origin = rules[at].id, rules[at].ApprovalID
			_, err = tx.Exec(`UPDATE remembered SET uses_left = uses_left - 1 WHERE id = $1`, rules[at].id)
			if err = errors.Join(err, tx.Audit(rules[at].event(c, "remembered_rule_used"))); err != nil {
				return nil, "", err
			}
		}
	}
	return asks, origin, nil
}

// syncRemembered keeps a rule for each suggestion that a quorum accepts, for as
// long as the verdicts leave r approved.
func syncRemembered(tx *store.Tx, r *record) error {
	for _, ask := range r.Asks {
		if ask.Suggestion == nil || ask.Remembered != "" {
			continue
		}
		accepted := slices.DeleteFunc(r.approvals(ask), func(v *verdict) bool { return !v.Remember })
		m := &remembered{Call: r.Call, Audience: r.Audience, Ask: ask, ApprovalID: r.id, Approvers: approvers(accepted)}
		m.id, m.Audience.Approvers = derivedID(r.id, ask.Rule), ask.Approvers
		var err error
		if r.state == approved && len(accepted) >= ask.Quorum {
			err = m.insert(tx, string(r.Contract))
		} else {
			err = m.withdraw(tx, r.Verdicts[len(r.Verdicts)-1].By)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *remembered) insert(tx *store.Tx, contract string) error {
	var last int64 // so that pages can be told apart by time
	_, err := tx.Get(`SELECT coalesce(max(created), 0) FROM remembered`, nil, &last)
	if err != nil {
		return err
	}
	added, err := tx.Exec(`INSERT INTO remembered (id, pattern, created, purge_at, uses_left, document)
		VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (id) DO NOTHING`, m.id, pattern(&m.Call, contract, m.Ask),
		max(last+1, tx.Now().UnixMicro()), tx.Now().Add(rememberFor), rememberUses, encode(m))
	if err != nil || added == 0 {
		return err
	}
	return tx.Audit(m.event(&m.Call, "remembered_rule_made"))
}

// withdraw leaves the row, so that a later verdict cannot make the rule again.
func (m *remembered) withdraw(tx *store.Tx, by Party) error {
	ended, err := tx.Exec(`UPDATE remembered SET uses_left = -1 WHERE id = $1 AND uses_left >= 0`, m.id)
	if err != nil || ended == 0 {
		return err
	}
	e := m.event(&m.Call, "remembered_rule_withdrawn")
	e.Approver = by.String()
	return tx.Audit(e)
}

func (l *Ledger) withdraw(ctx context.Context, by *viewer, id string) error {
	return l.store.Update(ctx, func(tx *store.Tx) error {
		m, err := rememberedByID(tx, id)
		if err != nil {
			return err
		}
		if m == nil || !by.sees(m.Audience) {
			return refuse(call.ApprovalNotFound, "There is no such remembered rule; it may have ended")
		}
		return m.withdraw(tx, by.Party)
	})
}
