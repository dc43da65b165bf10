package mcp

import (
	"context"
	"sync/atomic"
	"time"
)

// hangLimit is how long a child may stay silent once its calls have run out of time.
const hangLimit = 30 * time.Second

// watchdog tells a child that hangs from one that is slow.
type watchdog struct {
	limit           time.Duration
	watching, heard atomic.Bool
}

// suspect pings a child that has left a request unanswered, and stops it if it
// stays silent. A server that does one thing at a time cannot answer while it
// works, so the calls that it has already keep all of their time.
func (c *child) suspect(revision string) {
	if !c.watchdog.watching.CompareAndSwap(false, true) {
		return
	}
	c.watchdog.heard.Store(false)
	ctx, cancel := context.WithDeadline(context.Background(), c.lastDeadline().Add(c.watchdog.limit))
	go func() {
		defer c.watchdog.watching.Store(false)
		defer cancel()
		_, _ = c.exchange(ctx, ping(revision, nil)) // any message will do
		if ctx.Err() != nil && !c.watchdog.heard.Load() {
			c.process.log.Warn("an MCP server no longer answers, and is stopped; the next call starts another")
			c.process.stop()
		}
	}()
}

// lastDeadline returns when the requests in flight will all have run out of time, or else now.
func (c *child) lastDeadline() time.Time {
	last := time.Now()
	for _, w := range c.waiting.Range {
		if deadline := w.(*waiter).deadline; deadline.After(last) {
			last = deadline
		}
	}
	return last
}
