package gate

import (
	"context"

	"google.golang.org/grpc"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/peer"
)

// Reach runs checks 1 to 4 on a service, and then calls use with a connection
// to that very server, for the other APIs on its port. The connection is valid
// until use returns; ctx ends early if the service stops passing the checks.
func (g *Outbound) Reach(ctx context.Context, service string, use func(context.Context, grpc.ClientConnInterface) error) error {
	d := g.depart(&call.Call{Service: service})
	var used error
	err := d.reach(ctx, func(link *peer.Link, catalog *call.Catalog) error {
		w := newWatch(ctx, func(context.Context) error { return d.recheck(link, catalog) })
		w.start()
		used = w.end(use(w.ctx, link.Conn()))
		return nil
	})
	if err != nil {
		return d.told(err)
	}
	return used
}
