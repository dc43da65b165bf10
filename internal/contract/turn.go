package contract

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/pkg/policy"
)

const (
	// maxWriteValues is the most values of exclusive dimensions that one write may name.
	maxWriteValues = 1000
	// A write that waits for another looks again after minPoll, and then less often.
	minPoll, maxPoll = 2 * time.Millisecond, 50 * time.Millisecond
)

// Turn is a write's sole right to its values, across replicas. It must be ended.
type Turn struct {
	// Waited says that another write went first, so that time has passed.
	Waited bool

	hold  *hold
	leave func()
}

// TakeTurn waits until no other write holds any of the values that are on an
// exclusive dimension. It refuses values that another task has reserved, and
// gives up after a little more than the tool's timeout. If no dimension is
// exclusive it returns nil, and does not touch the store.
func (l *Ledger) TakeTurn(ctx context.Context, p *policy.Policy, use Use, values policy.Scope) (*Turn, error) {
	sets, count := claimSets(p, values, isExclusive), 0
	for _, s := range sets {
		count += len(s.values)
	}
	if count == 0 {
		return nil, nil
	}
	if count > maxWriteValues {
		return nil, policy.Deny(policy.InvalidArguments, "A write may name at most %d values of exclusive dimensions, and this one names %d. Split it up.", maxWriteValues, count)
	}
	patient, cancel := context.WithTimeout(ctx, use.Timeout+2*holdMargin)
	defer cancel()
	t, err := l.queueFor(patient, use, sets)
	if errors.Is(err, context.DeadlineExceeded) && patient.Err() != nil && ctx.Err() == nil {
		return nil, policy.Deny(policy.WriteConflict, "Other writes to the same values are still running. Try again later.")
	}
	return t, err
}

func (l *Ledger) queueFor(ctx context.Context, use Use, sets []claimSet) (_ *Turn, err error) {
	t := &Turn{hold: l.newHold(use.Timeout)}
	if t.leave, t.Waited, err = l.queues.enter(ctx, queueKey(sets)); err != nil {
		return nil, err
	}
	for pause := minPoll; err == nil; pause = min(2*pause, maxPoll) {
		var taken bool
		if taken, err = l.tryTurn(ctx, t.hold, use.Held, sets); taken {
			return t, nil
		} else if t.Waited = true; err == nil {
			err = sleep(ctx, pause)
		}
	}
	t.leave()
	return nil, err
}

func (l *Ledger) tryTurn(ctx context.Context, h *hold, held *Held, sets []claimSet) (taken bool, err error) {
	var own chain
	if held != nil {
		own = held.chain
	}
	err = l.store.Update(ctx, func(tx *store.Tx) error {
		busy, err := l.contest(tx, sets, own)
		if err != nil || busy {
			return err
		}
		taken = true
		return h.take(tx, sets...)
	})
	return taken && err == nil, err
}

// Send notes that the write goes to its tool now. A nil or ended Turn does nothing.
func (t *Turn) Send() {
	if t != nil && t.hold != nil {
		t.hold.sent = time.Now()
	}
}

// End lets the next write go: at once or, if this one was sent and never
// answered, when its tool's time is up. Only the first End counts.
func (t *Turn) End(unanswered bool) {
	if t != nil && t.hold != nil {
		t.hold.release(unanswered)
		t.hold = nil
		t.leave()
	}
}

// queues lines up this replica's writes to the very same values, so that they go
// in order and only the first of them asks the store.
type queues struct {
	mu    sync.Mutex
	byKey map[string]*queue
}

type queue struct {
	front   chan struct{}
	members int
}

func queueKey(sets []claimSet) (key string) {
	for _, s := range sets {
		key += fmt.Sprintf("%q%q", s.dimension.Name, s.values)
	}
	return key
}

// enter waits to be at the front.
func (qs *queues) enter(ctx context.Context, key string) (leave func(), waited bool, err error) {
	q := qs.count(key, +1)
	leave = func() { <-q.front; qs.count(key, -1) }
	select {
	case q.front <- struct{}{}:
		return leave, false, nil
	default:
	}
	select {
	case q.front <- struct{}{}:
		return leave, true, nil
	case <-ctx.Done():
		qs.count(key, -1)
		return nil, true, ctx.Err()
	}
}

func (qs *queues) count(key string, change int) *queue {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	q := qs.byKey[key]
	if q == nil {
		if qs.byKey == nil {
			qs.byKey = map[string]*queue{}
		}
		q = &queue{front: make(chan struct{}, 1)}
		qs.byKey[key] = q
	}
	if q.members += change; q.members == 0 {
		delete(qs.byKey, key)
	}
	return q
}
