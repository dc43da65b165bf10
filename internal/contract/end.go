package contract

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/fanout"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

// sweepBatch is the most contracts that expire in one transaction.
const sweepBatch = 200

func checkEnd(m *pb.EndContractRequest) error {
	if m.GetTask() == "" || !areLabels(m.GetTask(), m.GetHolder(), m.GetId()) || len(m.GetReason()) > maxReason {
		return policy.Deny(policy.InvalidArguments, "Name a task of at most %d bytes, and give a reason of at most %d.", maxLabel, maxReason)
	}
	return nil
}

// end ends what a request names, and returns it. If none of it was open, it
// returns the newest that had ended before.
func (l *Ledger) end(ctx context.Context, by *viewer, m *pb.EndContractRequest) (ended []*record, err error) {
	if err := checkEnd(m); err != nil {
		return nil, err
	}
	_ = l.Settle(ctx) // only so that the counts are up to date
	err = l.store.Update(ctx, func(tx *store.Tx) error {
		chosen, err := by.mayEnd(tx, m)
		if err != nil {
			return err
		}
		ended, err = l.endAll(tx, by, m, chosen)
		return err
	})
	if err == nil && len(ended) > 0 {
		l.outlastLeases() // even if another request ended them, for it may still be waiting
	}
	return ended, err
}

// mayEnd returns, newest first, the contracts that a request names and v may end.
// An agent that has handed a task on under the same name means the one that it
// issued, unless it names itself as the holder.
func (v *viewer) mayEnd(tx *store.Tx, m *pb.EndContractRequest) ([]*record, error) {
	records, err := candidates(tx, m)
	by := map[standing][]*record{}
	for _, r := range records {
		by[v.standingIn(r)] = append(by[v.standingIn(r)], r)
	}
	switch {
	case err != nil:
		return nil, err
	case len(by[superior]) > 0:
		return by[superior], nil
	case len(by[holder]) > 0 && !m.GetClose():
		return nil, policy.Deny(call.NotPermitted, "A holder cannot revoke its own contract. Close it instead.")
	}
	return by[holder], nil
}

// candidates returns the live contracts that fit a request, and the latest that have ended.
func candidates(tx *store.Tx, m *pb.EndContractRequest) ([]*record, error) {
	live, err := load(tx, `WHERE task = $1 AND state <= 2`, m.GetTask())
	if err != nil {
		return nil, err
	}
	past, err := load(tx, `WHERE task = $1 AND state > 2 ORDER BY created DESC LIMIT $2`, m.GetTask(), fanout.MaxPageSize)
	records := slices.DeleteFunc(append(live, past...), func(r *record) bool {
		tooNew := m.GetDeferral() != nil && m.GetId() == "" && r.created.After(tx.Now().Add(-m.GetDeferral().GetAge().AsDuration()))
		return tooNew || m.GetHolder() != "" && m.GetHolder() != r.Holder || m.GetId() != "" && m.GetId() != r.id
	})
	slices.SortFunc(records, func(a, b *record) int { return b.created.Compare(a.created) })
	return records, err
}

// endAll goes newest first, so that no contract ends after its parent has ended it.
func (l *Ledger) endAll(tx *store.Tx, by *viewer, m *pb.EndContractRequest, chosen []*record) (ended []*record, err error) {
	state := revoked
	if m.GetClose() {
		state = closed
	}
	reason := fmt.Sprintf("%s by %s", StateName(state), &by.Party)
	if m.GetReason() != "" {
		reason += ": " + m.GetReason()
	}
	for _, r := range chosen {
		if r.live(tx.Now()) {
			ended, err = append(ended, r), errors.Join(err, l.finish(tx, r, state, reason, by))
		}
	}
	if len(ended) == 0 && len(chosen) > 0 {
		ended = []*record{chosen[0].asOf(tx.Now())}
	}
	return ended, err
}

// finish ends r and all below it, and frees what they reserve. By is nil if no party ends it.
func (l *Ledger) finish(tx *store.Tx, r *record, state State, reason string, by *viewer) error {
	if tx.Now().Before(r.deadline) {
		r.deadline = tx.Now()
	}
	r.state, r.Reason, r.Ended = state, reason, r.deadline
	tx.AfterCommit(func() { l.endings.Add(1) })
	if err := errors.Join(r.saveState(tx), dropClaims(tx, r.id), r.auditEnded(tx, by)); err != nil {
		return err
	}
	below, err := load(tx, `WHERE parent = $1 AND state <= 2`, r.id)
	for i := 0; i < len(below) && err == nil; i++ {
		err = l.finish(tx, below[i], state, fmt.Sprintf("its parent %q has ended", r.Task), by)
	}
	return err
}

func (r *record) whyExpired() string {
	switch {
	case r.state == prepared:
		return "it was prepared and never activated"
	case r.Ends.Before(r.Expires):
		return "its user's token ran out"
	}
	return "its time ran out"
}

// asOf returns r as it stands at a time, whether or not a sweep has stored that.
func (r *record) asOf(now time.Time) *record {
	if r.state > open || r.live(now) {
		return r
	}
	lapsed := *r
	lapsed.state, lapsed.Reason, lapsed.Ended = expired, r.whyExpired(), r.deadline
	return &lapsed
}

func (l *Ledger) expire(tx *store.Tx, r *record) error {
	return l.finish(tx, r, expired, r.whyExpired(), nil)
}

// sweep stores what asOf already says, so that the audit log learns of it.
func (l *Ledger) sweep(ctx context.Context) error {
	l.forgetLapsed()
	for {
		var lapsed []*record
		find := func(tx *store.Tx) (err error) {
			lapsed, err = load(tx, `WHERE state <= 2 AND deadline <= $1 ORDER BY deadline LIMIT $2`, tx.Now(), sweepBatch)
			return err
		}
		if err := l.store.View(ctx, find); err != nil || len(lapsed) == 0 {
			return err
		}
		if err := l.store.Update(ctx, func(tx *store.Tx) error { return l.expireAll(tx, lapsed) }); err != nil {
			return err
		}
	}
}

// expireAll reads each again, for another replica or its parent may have ended it.
func (l *Ledger) expireAll(tx *store.Tx, lapsed []*record) error {
	for _, old := range lapsed {
		r, err := byID(tx, old.id)
		if r != nil && r.state <= open && !r.live(tx.Now()) {
			err = l.expire(tx, r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
