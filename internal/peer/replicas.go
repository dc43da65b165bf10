package peer

import (
	"context"
	"slices"
	"time"

	"github.com/postern/postern/internal/call"
)

// Addresses returns where Link last found a service to be.
func (p *Pool) Addresses(name string) (addresses []string) {
	s := p.known(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.replicas {
		addresses = append(addresses, r.address)
	}
	return addresses
}

// LinkAt is Link for one of Addresses, for what replicas do not share.
func (p *Pool) LinkAt(ctx context.Context, name, address string) (*Link, error) {
	s := p.known(name)
	for began := time.Now(); ; {
		link, changed := s.pickAt(address, began)
		if link != nil {
			return link, nil
		}
		if changed == nil {
			return nil, call.Unsentf("cannot reach service %s at %s", name, address)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// known returns a service with no addresses if Link has not been asked for it.
func (p *Pool) known(name string) *service {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.services[name]; s != nil {
		return s
	}
	return &service{}
}

// pickAt returns the address's link or, if one is on its way, what to wait for.
func (s *service) pickAt(address string, began time.Time) (*Link, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.replicas, func(r *replica) bool { return r.address == address })
	if i < 0 {
		return nil, nil
	}
	r := s.replicas[i]
	if r.link.usable(time.Now()) && r.link.acquire() {
		return r.link, nil
	}
	if s.redial(r, began); r.dialing {
		return nil, s.changed
	}
	return nil, nil
}
