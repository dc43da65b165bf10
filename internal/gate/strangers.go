package gate

import (
	"context"
	"sync/atomic"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/authn"
)

// maxStrangers is how many requests may be open at once from workloads that fail check 1.
const maxStrangers = 8

// Doorman returns a check for each new request, before its message is read. Any
// certificate of the trust domain can connect, so workloads that will be refused
// anyway share a few places: enough that their denials usually name the tool,
// and too few to fill the sidecar's memory. ctx must end with the request.
func (g *Inbound) Doorman() func(ctx context.Context) error {
	var strangers atomic.Int32
	return func(ctx context.Context) error {
		peer, _ := authn.PeerFrom(ctx)
		p := g.begin(audit.Inbound, &call.Call{}, peer)
		denial := p.checkCaller()
		if denial == nil {
			return nil
		}
		if strangers.Add(1) > maxStrangers {
			strangers.Add(-1)
			return p.deny(denial)
		}
		context.AfterFunc(ctx, func() { strangers.Add(-1) })
		return nil
	}
}
