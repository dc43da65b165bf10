// Package mcp is the door for MCP clients, over Streamable HTTP and stdio. It
// answers from the gate alone and forwards no message as it came.
package mcp

import (
	"context"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/semaphore"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
)

const (
	maxSubscribers = 256
	// codeDenied is the JSON-RPC error of a denial where there is no isError result.
	codeDenied = -31403
)

// Gate is the part of a call.Gate that the door uses.
type Gate interface {
	call.Handler
	Refuse(c *call.Call, why error) error
}

// Door serves MCP clients from a gate.
type Door struct {
	gate        Gate
	subscribers *semaphore.Weighted
	running     running

	closed   context.Context
	setClose context.CancelFunc
}

// New returns a door to gate. It is an http.Handler for /mcp and /mcp/SERVICE.
func New(gate Gate) *Door {
	d := &Door{gate: gate, subscribers: semaphore.NewWeighted(maxSubscribers)}
	d.closed, d.setClose = context.WithCancel(context.Background())
	return d
}

// EndSubscriptions ends the streams of change notices, which would otherwise
// hold up a server's shutdown. Calls go on.
func (d *Door) EndSubscriptions() { d.setClose() }

// sender gives the client a notification that belongs to the current request.
type sender func(mcpwire.Outgoing) error

// answer serves one request. send is nil if the client takes no notifications.
func (d *Door) answer(ctx context.Context, r *request, send sender) mcpwire.Outgoing {
	result, err := d.dispatch(ctx, r, send)
	if err != nil {
		return mcpwire.Outgoing{ID: r.ID, Error: rpcError(err)}
	}
	return mcpwire.Outgoing{ID: r.ID, Result: result}
}

func (d *Door) dispatch(ctx context.Context, r *request, send sender) (any, error) {
	switch r.Method {
	case "tools/call":
		return d.callTool(ctx, r, send)
	case "prompts/get":
		return d.getPrompt(ctx, r, send)
	case "resources/read":
		return d.readResource(ctx, r, send)
	case "subscriptions/listen":
		return d.listen(ctx, r, send)
	case "initialize":
		return initialized(r), nil
	case "server/discover":
		return r.cacheable(map[string]any{
			"supportedVersions": mcpwire.Revisions, "capabilities": capabilities,
			"_meta": mcpwire.Object{mcpwire.MetaServer: mcpwire.Implementation()},
		}), nil
	case "ping":
		return r.complete(map[string]any{}), nil
	}
	for kind, listing := range mcpwire.Listings {
		if r.Method == listing.Method {
			return d.list(ctx, r, mcpwire.Kind(kind))
		}
	}
	return nil, mcpwire.Errorf(mcpwire.CodeNoMethod, "Postern does not relay the method %.64q", r.Method)
}

var capabilities = jsontext.Value(`{"tools":{"listChanged":true},"prompts":{"listChanged":true},"resources":{"listChanged":true}}`)

func initialized(r *request) map[string]any {
	revision := r.params.Revision
	if !mcpwire.HasHandshake(revision) {
		revision = mcpwire.LastHandshake
	}
	return map[string]any{"protocolVersion": revision, "capabilities": capabilities, "serverInfo": mcpwire.Implementation()}
}

// running holds the requests that a notification can cancel.
type running struct{ cancels sync.Map }

type requestKey struct{ session, id string }

// start returns the context of a request, and a function to call when it is over.
func (r *running) start(ctx context.Context, session string, id jsontext.Value) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	key := requestKey{session, string(id)}
	r.cancels.Store(key, &cancel)
	return ctx, func() {
		r.cancels.CompareAndDelete(key, &cancel)
		cancel()
	}
}

// notice acts on a client's notification.
func (r *running) notice(session string, n *request) {
	if n.Method != "notifications/cancelled" {
		return
	}
	if cancel, ok := r.cancels.Load(requestKey{session, string(n.params.RequestID)}); ok {
		(*cancel.(*context.CancelFunc))()
	}
}
