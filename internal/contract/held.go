package contract

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/pkg/policy"
)

// A replica relies on a contract that it has read for the length of a lease.
// Whoever ends a contract waits out sharedLease before saying so, and by then no
// replica can still rely on it. An embedded store has no other replica.
const (
	sharedLease   = 250 * time.Millisecond
	embeddedLease = time.Minute
)

type holderTask struct{ holder, task string }

// Held is an open contract as it was last read. It must not be changed.
type Held struct {
	Contract *policy.Contract

	// chain is good for its terms, and not for its progress.
	chain          chain
	endings        uint64
	renewAt, until time.Time
	renewing       atomic.Bool
}

func (h *Held) id() string { return h.chain[0].id }

// Find returns the open contract that a holder has for a task, or nil. While a
// contract is in use, one call in each half of a lease reads the store.
func (l *Ledger) Find(ctx context.Context, holder, task string) (*Held, error) {
	key := holderTask{holder, task}
	if known, ok := l.known.Load(key); ok {
		h, now := known.(*Held), time.Now()
		if l.reliable(h, now) && (now.Before(h.renewAt) || !h.renewing.CompareAndSwap(false, true)) {
			return h, nil
		}
	}
	h, err := l.read(ctx, key)
	if h != nil {
		l.known.Store(key, h)
	} else if err == nil {
		l.known.Delete(key)
	}
	return h, err
}

func (l *Ledger) reliable(h *Held, now time.Time) bool {
	return now.Before(h.until) && h.endings == l.endings.Load()
}

// read starts the lease before it looks, so that no ending can fall in between.
func (l *Ledger) read(ctx context.Context, key holderTask) (h *Held, err error) {
	began, endings, lease := time.Now(), l.endings.Load(), embeddedLease
	if l.store.Shared() {
		lease = sharedLease
	}
	err = l.store.View(ctx, func(tx *store.Tx) error {
		c, err := openChain(tx, key.holder, key.task)
		if c != nil {
			lease = min(lease, c[0].deadline.Sub(tx.Now()))
			h = &Held{Contract: c.contract(), chain: c, endings: endings, renewAt: began.Add(lease / 2), until: began.Add(lease)}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return h, nil
}

// current returns h with its progress as of tx, or refuses if it has ended.
func (h *Held) current(tx *store.Tx) (chain, error) {
	c, err := chainByID(tx, h.id())
	if err == nil && !c.isOpen(tx.Now()) {
		return nil, errEnded()
	}
	return c, err
}

// outlastLeases returns once no replica relies on a contract that has ended by now.
func (l *Ledger) outlastLeases() {
	if l.store.Shared() {
		time.Sleep(sharedLease + sharedLease/50) // clocks differ a little in rate
	}
}

func (l *Ledger) forgetLapsed() {
	for key, h := range l.known.Range {
		if !l.reliable(h.(*Held), time.Now()) {
			l.known.CompareAndDelete(key, h)
		}
	}
}
