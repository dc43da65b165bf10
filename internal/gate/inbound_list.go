package gate

import (
	"context"

	"github.com/postern/postern/internal/call"
)

// List returns the tools that pass checks 1 to 9 for c.
func (g *Inbound) List(ctx context.Context, c *call.Call) ([]*call.Tool, error) {
	a := g.arrive(c)
	if denial := a.checkParties(); denial != nil {
		return nil, a.deny(denial)
	}
	if denial := a.identify(ctx); denial != nil {
		return nil, a.deny(denial)
	}
	if denial := a.findContract(ctx); denial != nil {
		return nil, a.deny(denial)
	}
	visible, denial := a.policy.Visible(&a.request, a.view.catalog.Announcement)
	if denial != nil {
		return nil, a.deny(denial)
	}
	return a.view.catalog.Select(visible), nil
}

// Find returns the tool that c names, if it passes checks 1 to 9.
func (g *Inbound) Find(ctx context.Context, c *call.Call) (*call.Tool, error) {
	a := g.arrive(c)
	if denial := a.checkParties(); denial != nil {
		return nil, a.deny(denial)
	}
	if denial := a.reach(ctx); denial != nil {
		return nil, a.deny(denial)
	}
	return a.tool, nil
}

// Announce returns the service's name and endpoint, and the tools that c's
// caller has a role for. If c names a tool, the caller has missed it.
func (g *Inbound) Announce(ctx context.Context, c *call.Call) (*call.Catalog, error) {
	a := g.arrive(c)
	if denial := a.checkParties(); denial != nil {
		return nil, a.deny(denial)
	}
	a.refreshIfMissing(ctx)
	shown, denial := a.policy.Announceable(&a.request, a.view.catalog.Announcement)
	if denial != nil {
		return nil, a.deny(denial)
	}
	return a.view.catalog.Only(shown), nil
}
