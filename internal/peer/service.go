package peer

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/policy"
)

const (
	// redialAfter is how long an address that failed is left alone.
	redialAfter = 250 * time.Millisecond
	// Names are looked up again now and then, and soon if an address is down.
	lookUpEvery, lookUpAfterFailure = 5 * time.Second, 500 * time.Millisecond
	lookUpTimeout                   = 3 * time.Second
)

// service spreads calls over the addresses of one service. Looking up and
// dialling go on in the background, so one dead address holds up no call that
// another could take.
type service struct {
	pool *Pool
	name string

	mu        sync.Mutex
	origins   []policy.Origin
	replicas  []*replica
	next      int
	lookingUp bool
	lookedUp  time.Time
	err       error         // of the last look-up or dial that failed
	changed   chan struct{} // closed when a look-up or dial ends
}

type replica struct {
	address string
	link    *Link
	dialing bool
	failed  time.Time
}

func (s *service) link(ctx context.Context, origins []policy.Origin) (*Link, error) {
	began := time.Now()
	for now := began; ; now = time.Now() {
		s.mu.Lock()
		link, waiting := s.pick(origins, began, now)
		changed, err := s.changed, s.err
		s.mu.Unlock()
		switch {
		case link != nil:
			return link, nil
		case !waiting:
			return nil, call.Unsentf("cannot reach service %s: %v", s.name, err)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// pick returns the next usable link, or else whether one may be on its way. A
// shunned link is the last resort. Time limits count from began, so that a call
// that waits does not start the same look-ups and dials over and over.
func (s *service) pick(origins []policy.Origin, began, now time.Time) (link *Link, waiting bool) {
	if !slices.Equal(origins, s.origins) {
		s.origins, s.lookedUp = origins, time.Time{}
		s.setAddresses(nil)
	}
	s.lookUpIfOlder(began, lookUpEvery)
	var shunned *Link
	for range s.replicas {
		s.next = (s.next + 1) % len(s.replicas)
		r := s.replicas[s.next]
		switch {
		case !r.link.usable(now):
			s.lookUpIfOlder(began, lookUpAfterFailure)
			s.redial(r, began)
			waiting = waiting || r.dialing
		case r.link.shunned.Load():
			shunned = r.link
		case r.link.acquire():
			return r.link, false
		}
	}
	if !waiting && shunned != nil && shunned.acquire() {
		return shunned, false
	}
	return nil, waiting || s.lookingUp
}

func (s *service) redial(r *replica, now time.Time) {
	if r.dialing || now.Sub(r.failed) < redialAfter {
		return
	}
	r.link.retire()
	r.link, r.dialing = nil, true
	go func() {
		link, err := dial(s.pool.ctx, s.pool.source, r.address)
		s.publish(err, func() {
			r.link, r.dialing = link, false
			if err != nil {
				r.failed = time.Now()
			} else if !slices.Contains(s.replicas, r) {
				link.retire()
			}
		})
	}()
}

func (s *service) lookUpIfOlder(now time.Time, age time.Duration) {
	if s.lookingUp || now.Sub(s.lookedUp) < age {
		return
	}
	s.lookingUp = true
	origins := s.origins
	go func() {
		addresses, err := s.pool.lookUp(origins)
		s.publish(err, func() {
			s.lookingUp = false
			if !slices.Equal(origins, s.origins) {
				return
			}
			s.lookedUp = time.Now()
			if len(addresses) > 0 { // while DNS is down, the last addresses stand
				s.setAddresses(addresses)
			}
		})
	}()
}

// publish applies the end of some background work, and wakes whoever waits for it.
func (s *service) publish(err error, apply func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	apply()
	if err != nil {
		s.err = err
	}
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *service) setAddresses(addresses []string) {
	s.replicas = slices.DeleteFunc(s.replicas, func(r *replica) bool {
		gone := !slices.Contains(addresses, r.address)
		if gone {
			r.link.retire()
		}
		return gone
	})
	for _, address := range addresses {
		if !slices.ContainsFunc(s.replicas, func(r *replica) bool { return r.address == address }) {
			s.replicas = append(s.replicas, &replica{address: address})
		}
	}
}

// lookUp returns the addresses of those origins that have any.
func (p *Pool) lookUp(origins []policy.Origin) (addresses []string, err error) {
	ctx, cancel := context.WithTimeout(p.ctx, lookUpTimeout)
	defer cancel()
	for _, origin := range origins {
		if fixed, ok := p.resolve[origin.Address]; ok {
			addresses = append(addresses, fixed...)
			continue
		}
		host, port, _ := net.SplitHostPort(origin.Address) // the policy has checked it
		found, failure := net.DefaultResolver.LookupHost(ctx, host)
		err = errors.Join(err, failure)
		for _, ip := range found {
			addresses = append(addresses, net.JoinHostPort(ip, port))
		}
	}
	return addresses, err
}
