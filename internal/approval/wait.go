package approval

import (
	"context"
	"sync"
	"time"

	"github.com/postern/postern/internal/store"
)

// pollInterval bounds how long a change on another replica goes unseen.
const pollInterval = 250 * time.Millisecond

// anyApproval is signalled for a change of any approval.
const anyApproval = ""

// changes wakes those who wait for a record that this process has changed.
type changes struct {
	mu      sync.Mutex
	waiters map[string]map[chan struct{}]struct{}
}

func (c *changes) subscribe(id string) (wake chan struct{}, cancel func()) {
	wake = make(chan struct{}, 1)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiters == nil {
		c.waiters = map[string]map[chan struct{}]struct{}{}
	}
	if c.waiters[id] == nil {
		c.waiters[id] = map[chan struct{}]struct{}{}
	}
	c.waiters[id][wake] = struct{}{}
	return wake, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if delete(c.waiters[id], wake); len(c.waiters[id]) == 0 {
			delete(c.waiters, id)
		}
	}
}

func (c *changes) signal(ids ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range ids {
		for wake := range c.waiters[id] {
			select {
			case wake <- struct{}{}:
			default:
			}
		}
	}
}

// poll calls look now, at each change of id here, and every pollInterval, until
// it reports true or fails.
func (l *Ledger) poll(ctx context.Context, id string, look func() (bool, error)) error {
	wake, cancel := l.changes.subscribe(id)
	defer cancel()
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		if over, err := look(); over || err != nil {
			return err
		}
		select {
		case <-wake:
		case <-ticker.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Await returns once an approval no longer waits for verdicts, and reports false
// if that is because it waits for the requester. It fails with the error of ctx
// or of allowed, which it asks several times a second.
func (l *Ledger) Await(ctx context.Context, id string, allowed func() error) (decided bool, err error) {
	err = l.poll(ctx, id, func() (over bool, err error) {
		if err := allowed(); err != nil {
			return true, err
		}
		err = l.store.View(ctx, func(tx *store.Tx) error {
			r, err := latest(tx, id)
			if err == nil {
				over, decided = r.state != pending, r.state != needsInfo
			}
			return err
		})
		return over, err
	})
	return decided, err
}

// awaitRun returns how a running call ends, or an empty Step if it is released.
func (l *Ledger) awaitRun(ctx context.Context, id string) (step Step, err error) {
	err = l.poll(ctx, id, func() (bool, error) {
		step = Step{}
		err := l.store.View(ctx, func(tx *store.Tx) error {
			r, err := current(tx, `WHERE id = $1`, id)
			if err == nil && r != nil && r.state >= running && r.state <= unknown {
				step, err = r.step(tx)
			}
			return err
		})
		return step.busy == "", err
	})
	return step, err
}
