package mcp

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/wait"
)

const (
	// lister owns the session for listings. It is never evicted.
	lister = ""
	// idleLimit is how long an unused session is kept.
	idleLimit = 15 * time.Minute
	// openLimit leaves time for a package runner to fetch its server.
	openLimit = 2 * time.Minute
)

// pool keeps a bounded number of sessions, one for each owner.
type pool struct {
	limit int
	// gap is the least time between two starts for one owner.
	gap       time.Duration
	idleLimit time.Duration
	open      func(ctx context.Context, owner string, headers call.Headers) (*session, error)
	stateless atomic.Pointer[session]

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu    sync.Mutex
	slots map[string]*slot
}

// slot is a session from its start to its end.
type slot struct {
	started time.Time
	// ready is closed once session or err is set, and ended once the session is closed.
	ready, ended chan struct{}
	session      *session
	err          error
	end          context.CancelFunc

	users int // guarded by the pool's mu, as is used
	used  time.Time
}

func newPool(limit int, gap time.Duration, open func(context.Context, string, call.Headers) (*session, error)) *pool {
	p := &pool{limit: limit, gap: gap, idleLimit: idleLimit, open: open, slots: map[string]*slot{}}
	p.ctx, p.stop = context.WithCancel(context.Background())
	return p
}

// shared returns the lister's session if the server keeps no state for it, or else nil.
func (p *pool) shared() *session { return p.stateless.Load() }

// acquire returns owner's session, which it starts or replaces as needed.
func (p *pool) acquire(ctx context.Context, owner string, headers call.Headers) (*session, func(), error) {
	var stale *slot
	for {
		s, fresh, err := p.take(owner, stale, headers)
		if err != nil {
			return nil, nil, err
		}
		release := func() { p.release(s) }
		select {
		case <-s.ready:
		case <-ctx.Done():
			release()
			return nil, nil, ctx.Err()
		}
		if s.err == nil && (fresh || s.session.usable(ctx, headers)) {
			return s.session, release, nil
		}
		release()
		if fresh {
			return nil, nil, s.err
		}
		stale = s
	}
}

// take returns owner's slot, or a new one in place of stale. fresh says that it is not yet ready.
func (p *pool) take(owner string, stale *slot, headers call.Headers) (s *slot, fresh bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return nil, false, call.Unsentf("the sidecar is shutting down")
	}
	if s = p.slots[owner]; s == nil || s == stale {
		previous := s
		if s == nil && owner != lister {
			if previous, err = p.makeRoom(); err != nil {
				return nil, false, err
			}
		}
		s = p.start(owner, previous, headers)
	}
	s.users++
	select {
	case <-s.ready:
		return s, false, nil
	default:
		return s, true, nil
	}
}

func (p *pool) release(s *slot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.users, s.used = s.users-1, time.Now()
}

// makeRoom takes out the slot that has been idle longest, if the pool is full.
func (p *pool) makeRoom() (*slot, error) {
	var oldest *slot
	oldestOwner, count := "", 0
	for owner, s := range p.slots {
		if owner == lister {
			continue
		}
		if count++; s.users == 0 && (oldest == nil || s.used.Before(oldest.used)) {
			oldest, oldestOwner = s, owner
		}
	}
	switch {
	case count < p.limit:
		return nil, nil
	case oldest == nil:
		return nil, call.Failf(codes.ResourceExhausted, "the MCP server is busy with %d other callers; try again later", p.limit)
	}
	delete(p.slots, oldestOwner)
	return oldest, nil
}

// start adds a slot whose session opens once previous, if any, has ended.
func (p *pool) start(owner string, previous *slot, headers call.Headers) *slot {
	s := &slot{started: time.Now(), ready: make(chan struct{}), ended: make(chan struct{})}
	var ctx context.Context
	ctx, s.end = context.WithCancel(p.ctx)
	if previous != nil {
		previous.end()
		if earliest := previous.started.Add(p.gap); earliest.After(s.started) {
			s.started = earliest
		}
	}
	p.slots[owner] = s
	p.workers.Go(func() {
		defer close(s.ended)
		if previous != nil {
			<-previous.ended
			wait.For(ctx, time.Until(s.started))
		}
		p.keep(ctx, owner, s, headers)
	})
	return s
}

// keep opens a slot's session, and closes it when the slot ends or has been idle too long.
func (p *pool) keep(ctx context.Context, owner string, s *slot, headers call.Headers) {
	opening, cancel := context.WithTimeout(ctx, openLimit)
	s.session, s.err = p.open(opening, owner, headers)
	cancel()
	if s.err == nil {
		defer s.session.close()
		if owner == lister && !s.session.link.stateful() {
			p.stateless.Store(s.session)
			defer p.stateless.Store(nil)
		}
	}
	close(s.ready)
	for ctx.Err() == nil {
		wait.For(ctx, p.idleLimit/4)
		p.expire(owner, s)
	}
}

func (p *pool) expire(owner string, s *slot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if owner != lister && p.slots[owner] == s && s.users == 0 && time.Since(s.used) >= p.idleLimit {
		delete(p.slots, owner)
		s.end()
	}
}

func (p *pool) close() {
	p.mu.Lock()
	p.stop()
	p.mu.Unlock()
	p.workers.Wait()
}
