package contract

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/postern/postern/internal/store"
)

// holdMargin is how much longer than its tool's timeout a hold lasts unless it is renewed.
const holdMargin = 3 * time.Second

// hold is the claims of one running write. They are renewed each second, so those
// of a replica that has crashed lapse once its tool has had all its time.
type hold struct {
	ledger  *Ledger
	owner   string
	timeout time.Duration
	taken   time.Time
	// sent is when the write went to its tool, whose timeout runs from then.
	sent time.Time
}

func (l *Ledger) newHold(timeout time.Duration) *hold {
	return &hold{ledger: l, owner: "write " + rand.Text(), timeout: timeout}
}

func (h *hold) lapse(tx *store.Tx) time.Time { return tx.Now().Add(h.timeout + holdMargin) }

func (h *hold) take(tx *store.Tx, sets ...claimSet) (err error) {
	for _, s := range sets {
		err = errors.Join(err, s.insert(tx, h.owner, false, h.lapse(tx)))
	}
	tx.AfterCommit(func() {
		h.taken = time.Now()
		h.sent = h.taken
		h.ledger.holds.Store(h, nil)
	})
	return err
}

func (h *hold) extend(tx *store.Tx, until time.Time) error {
	_, err := tx.Exec(`UPDATE claims SET purge_at = $2 WHERE owner = $1`, h.owner, until)
	return err
}

// release ends the hold: at once or, if the tool may still be at work, a little
// after its time is up, which for a long stream is now. A nil hold does nothing.
func (h *hold) release(unanswered bool) {
	if h == nil {
		return
	}
	h.ledger.holds.Delete(h)
	until := time.Now().Add(max(h.timeout-time.Since(h.sent), 0) + holdMargin)
	h.ledger.store.Insist(func(tx *store.Tx) error {
		if unanswered {
			return h.extend(tx, tx.Convert(until))
		}
		return dropClaims(tx, h.owner)
	})
}

func (l *Ledger) renewHolds(ctx context.Context) error {
	due := func() (holds []*hold) {
		for h := range l.holds.Range {
			if h := h.(*hold); time.Since(h.taken) >= time.Second/2 {
				holds = append(holds, h)
			}
		}
		return holds
	}
	if len(due()) == 0 {
		return nil
	}
	return l.store.Update(ctx, func(tx *store.Tx) (err error) {
		for _, h := range due() { // again, for one may have been released meanwhile
			err = errors.Join(err, h.extend(tx, h.lapse(tx)))
		}
		return err
	})
}
