// Package peer is the mTLS leg from one sidecar to the sidecars of other
// services. It connects and carries calls; whom to trust is the gate's matter.
package peer

import (
	"context"
	"sync"

	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/policy"
)

// Pool holds a connection to each address of each service in use.
type Pool struct {
	source  *authn.Source
	resolve map[string][]string
	ctx     context.Context
	close   context.CancelFunc

	mu       sync.Mutex
	services map[string]*service
}

// NewPool returns a pool that dials as source's workload. An origin (host:port)
// in resolve is looked for at the addresses given there.
func NewPool(source *authn.Source, resolve map[string][]string) *Pool {
	ctx, cancel := context.WithCancel(context.Background())
	return &Pool{source: source, resolve: resolve, ctx: ctx, close: cancel, services: map[string]*service{}}
}

// Link returns a connection to one of the addresses of origins, taking them in
// turn. Its server holds a valid SVID, which may be anyone's. Release it after use.
func (p *Pool) Link(ctx context.Context, name string, origins []policy.Origin) (*Link, error) {
	p.mu.Lock()
	s := p.services[name]
	if s == nil {
		s = &service{pool: p, name: name, changed: make(chan struct{})}
		p.services[name] = s
	}
	p.mu.Unlock()
	return s.link(ctx, origins)
}

// Close drops every connection once its calls have ended.
func (p *Pool) Close() { p.close() }
