package contract

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/pkg/policy"
)

// A call against max_calls is paid for, on disk, before it runs. A busy replica
// pays for many reads at once: it takes a loan, and gives back what is left when
// it next settles. Whoever finds the budget empty waits for loans to come back.
// So a budget is never overspent, and only a crash can leave part of it unused.
const (
	settleEvery = 250 * time.Millisecond
	// A loan is as large as the reads of the last two periods, within these bounds.
	minLoan, maxLoan = 32, 1024
	// loanShare is the part of what is left of a budget that one loan may take.
	loanShare = 4
	// loanTerm is how long to wait for a loan whose replica may have crashed.
	loanTerm  = 5 * time.Second
	loanRetry = 25 * time.Millisecond
)

var errLent = errors.New("the rest of the budget is lent out")

// affordable refuses a call that a contract of the chain has no budget for.
func (c chain) affordable(now time.Time) error {
	for _, r := range c {
		switch {
		case r.MaxCalls == 0 || r.Calls < int64(r.MaxCalls):
		case r.Loans > 0 && now.Before(r.LentUntil):
			return errLent
		default:
			return policy.Deny(policy.ContractInvalid, "The task %q has used all of its %d calls. Tell its issuer how far you came.", r.Task, r.MaxCalls).
				Because("max_calls of %s is spent", r.id)
		}
	}
	return nil
}

// pay counts one call, and lends up to want more.
func (c chain) pay(now time.Time, want int64) (loan int64) {
	loan = want
	for _, r := range c {
		if r.Calls++; r.MaxCalls > 0 {
			loan = min(loan, (int64(r.MaxCalls)-r.Calls)/loanShare)
		}
	}
	for i := 0; i < len(c) && loan > 0; i++ {
		c[i].lend(now, loan)
	}
	return loan
}

func (r *record) lend(now time.Time, loan int64) {
	if !now.Before(r.LentUntil) {
		r.Loans = 0 // any that are still out were lost
	}
	r.Calls, r.Loans, r.LentUntil = r.Calls+loan, r.Loans+1, now.Add(loanTerm)
}

// purse is what one replica has yet to settle for one contract.
type purse struct {
	// credit is what is left of its loans. Owed counts reads that have no budget.
	credit, owed int64
	loans        int
	// reads and earlier count this period and the one before.
	reads, earlier int64
	// borrowing is closed once the loan that is being taken has come.
	borrowing chan struct{}
}

// purses holds a purse for each contract in use, by ID.
type purses struct {
	mu       sync.Mutex
	byID     map[string]*purse
	settling sync.Mutex
}

// draw is how one read is to be paid for: it has been, or it waits for another's
// loan, or it goes to the store, and then for a loan too if want is not zero.
type draw struct {
	paid bool
	wait <-chan struct{}
	want int64
}

func (ps *purses) draw(h *Held) draw {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.open(h.id())
	switch {
	case !slices.ContainsFunc(h.chain, func(r *record) bool { return r.MaxCalls > 0 }):
		p.owed++
		return draw{paid: true}
	case p.credit > 0:
		p.credit, p.reads = p.credit-1, p.reads+1
		return draw{paid: true}
	case p.borrowing != nil:
		return draw{wait: p.borrowing}
	}
	if p.reads++; p.reads+p.earlier < minLoan {
		return draw{}
	}
	p.borrowing = make(chan struct{})
	return draw{want: min(p.reads+p.earlier, maxLoan)}
}

func (ps *purses) open(id string) *purse {
	if ps.byID[id] == nil {
		if ps.byID == nil {
			ps.byID = map[string]*purse{}
		}
		ps.byID[id] = &purse{}
	}
	return ps.byID[id]
}

// borrowed ends a draw that wanted a loan.
func (ps *purses) borrowed(id string, loan int64) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.byID[id]
	if loan > 0 {
		p.credit, p.loans = p.credit+loan, p.loans+1
	}
	close(p.borrowing)
	p.borrowing = nil
}

// empty starts a new period, and returns the purses that had something to settle.
func (ps *purses) empty() map[string]purse {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	due := map[string]purse{}
	for id, p := range ps.byID {
		if p.loans > 0 || p.owed > 0 {
			due[id] = *p
		}
		if *p = (purse{earlier: p.reads, borrowing: p.borrowing}); *p == (purse{}) {
			delete(ps.byID, id)
		}
	}
	return due
}

// Settle stores the counts that this replica holds in memory. The ledger does so
// by itself four times a second; call it once more before the store closes. It
// never tries twice, which could give a loan back twice.
func (l *Ledger) Settle(ctx context.Context) error {
	l.purses.settling.Lock()
	defer l.purses.settling.Unlock()
	due := l.purses.empty()
	if len(due) == 0 {
		return nil
	}
	return l.store.Update(context.WithoutCancel(ctx), func(tx *store.Tx) (err error) {
		for id, p := range due {
			err = errors.Join(err, p.settle(tx, id))
		}
		return err
	})
}

func (p purse) settle(tx *store.Tx, id string) error {
	c, err := chainByID(tx, id)
	if err != nil {
		return err
	}
	for _, r := range c {
		r.Calls, r.Loans = r.Calls+p.owed-p.credit, max(r.Loans-p.loans, 0)
	}
	return c.saveProgress(tx)
}

// payForRead pays for a read that no contract of the chain looks out for.
func (l *Ledger) payForRead(ctx context.Context, h *Held) error {
	for {
		var d draw
		if l.reliable(h, time.Now()) {
			d = l.purses.draw(h)
		}
		if d.paid {
			return nil
		}
		if d.wait == nil {
			return l.payInStore(ctx, h, d.want)
		}
		select {
		case <-d.wait:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (l *Ledger) payInStore(ctx context.Context, h *Held, want int64) error {
	var loan int64
	err := l.charge(ctx, h, func(tx *store.Tx, c chain) error { loan = c.pay(tx.Now(), want); return nil })
	if err != nil {
		loan = 0
	}
	if want > 0 {
		l.purses.borrowed(h.id(), loan)
	}
	return err
}

// charge runs pay on a chain that is open and can afford a call, and stores its progress.
func (l *Ledger) charge(ctx context.Context, h *Held, pay func(*store.Tx, chain) error) error {
	return l.store.Update(ctx, func(tx *store.Tx) error {
		c, err := h.current(tx)
		if err == nil {
			err = c.affordable(tx.Now())
		}
		if err == nil {
			err = pay(tx, c)
		}
		if err != nil {
			return err
		}
		return c.saveProgress(tx)
	})
}
