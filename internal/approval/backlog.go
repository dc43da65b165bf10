package approval

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/store"
)

const backlogInterval = 2 * time.Second

// Backlog is the approvals of a service that wait for a verdict or an answer, as last counted.
// Reading it does not touch the store.
type Backlog struct{ count, oldest atomic.Int64 }

// WatchBacklog counts every few seconds, until the store closes.
func WatchBacklog(db *store.Store) *Backlog {
	b := &Backlog{}
	db.Every(backlogInterval, func(ctx context.Context) error { return db.View(ctx, b.recount) })
	return b
}

func (b *Backlog) recount(tx *store.Tx) error {
	var count, oldest int64
	_, err := tx.Get(`SELECT count(*), coalesce(min(created), 0) FROM calls WHERE state <= 3 AND state IN (1, 2)`, nil, &count, &oldest)
	if err == nil {
		b.count.Store(count)
		b.oldest.Store(oldest)
	}
	return err
}

// Count returns how many approvals wait.
func (b *Backlog) Count() int64 { return b.count.Load() }

// LongestWait returns the age of the oldest, or zero if none waits.
func (b *Backlog) LongestWait() time.Duration {
	if oldest := b.oldest.Load(); oldest != 0 {
		return max(time.Since(time.UnixMicro(oldest)), 0)
	}
	return 0
}
