package gate

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/peer"
	"github.com/postern/postern/pkg/policy"
)

// Services returns the names of the enabled services that the agent has a role for.
func (g *Outbound) Services() []string {
	return g.Policy().ServicesFor(g.Identity.Self().Subject(), g.ceiling)
}

// forEach runs f for several services at once.
func forEach(services []string, f func(i int, service string)) {
	var group errgroup.Group
	group.SetLimit(32)
	for i, service := range services {
		group.Go(func() error { f(i, service); return nil })
	}
	_ = group.Wait() // f cannot fail
}

// to returns a copy of c for one service.
func to(c *call.Call, service string) *call.Call {
	one := *c
	one.Service = service
	return &one
}

// List returns the tools that c may see in its service, or in all of them.
func (g *Outbound) List(ctx context.Context, c *call.Call) ([]*call.Tool, error) {
	d := g.depart(c)
	if c.Service != "" {
		tools, err := d.list(ctx)
		return tools, d.told(err)
	}
	if denial := d.checkCaller(); denial != nil {
		return nil, d.deny(denial)
	}
	services := g.Services()
	lists, missing := make([][]*call.Tool, len(services)), call.Incomplete{}
	var mu sync.Mutex
	forEach(services, func(i int, service string) {
		var err error
		if lists[i], err = g.List(ctx, to(c, service)); err != nil {
			mu.Lock()
			defer mu.Unlock()
			missing[service] = err
		}
	})
	return slices.Concat(lists...), incomplete(missing, len(services))
}

// incomplete is the error of a list of all. A denial that every service gives
// alike, such as for a missing user token, is about the caller, and is the answer.
func incomplete(missing call.Incomplete, services int) error {
	if len(missing) == 0 {
		return nil
	}
	var common *call.Denial
	for _, err := range missing {
		d, denied := errors.AsType[*call.Denial](err)
		if !denied || len(missing) < services || !slices.Contains(aboutCaller, d.Reason) || common != nil && common.Reason != d.Reason {
			return missing
		}
		common = d
	}
	return common
}

var aboutCaller = []policy.Reason{
	policy.CallerNotRegistered, policy.CallerDisabled, policy.UserRequired, policy.UserNotAllowed, policy.NeedsClarification, policy.ContractInvalid,
}

// list keeps those of the service's tools that this side would send a call to.
func (d *departure) list(ctx context.Context) (tools []*call.Tool, err error) {
	err = d.reach(ctx, func(link *peer.Link, _ *call.Catalog) (err error) {
		if d.hasBusiness() {
			tools, err = link.List(ctx, d.call)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	listed := call.NewCatalog(d.call.Service, "", "", tools, nil)
	return slices.DeleteFunc(tools, func(t *call.Tool) bool {
		request := d.request
		request.Tool = t.Name
		t.Service, t.ReadOnly = request.Service, d.policy.Settings(request.Service, t.Name).ReadOnly
		return listed.Tool(t.Name) != t || d.policy.Offer(&request, d.outbound.ceiling, listed.Announcement) != nil
	}), nil
}

// Find returns the tool that c names, in its service or in the only one that has it.
func (g *Outbound) Find(ctx context.Context, c *call.Call) (*call.Tool, error) {
	d := g.depart(c)
	if c.Service == "" {
		return d.findAnywhere(ctx)
	}
	tool, err := d.find(ctx)
	return tool, d.told(err)
}

func (d *departure) find(ctx context.Context) (tool *call.Tool, err error) {
	err = d.reach(ctx, func(link *peer.Link, catalog *call.Catalog) (err error) {
		if catalog, err = d.offer(ctx, link, catalog); err == nil {
			tool = catalog.Tool(d.call.Tool)
		}
		return err
	})
	return tool, err
}

// findAnywhere never guesses: a service that may have the tool and cannot be asked is an error.
func (d *departure) findAnywhere(ctx context.Context) (*call.Tool, error) {
	if denial := d.checkCaller(); denial != nil {
		return nil, d.deny(denial)
	}
	var candidates []string
	for _, service := range d.policy.Services() {
		request := d.request
		request.Service = service.Name
		if service.Granted(request.Tool) && d.policy.Offerable(&request, d.outbound.ceiling) == nil {
			candidates = append(candidates, service.Name)
		}
	}
	if len(candidates) > 1 {
		var err error
		if candidates, err = d.advertising(ctx, candidates); err != nil {
			return nil, err
		}
	}
	switch len(candidates) {
	case 0:
		return nil, d.deny(policy.NotFound("no service that the caller has a role for is granted it and offers it"))
	case 1:
		return d.outbound.Find(ctx, to(d.call, candidates[0]))
	}
	return nil, d.deny(policy.Deny(policy.InvalidArguments, "Several services have this tool (%s). Name one in the %s header.",
		strings.Join(candidates, ", "), call.HeaderService))
}

// advertising returns those of the services that announce the call's tool.
func (d *departure) advertising(ctx context.Context, services []string) (found []string, err error) {
	for _, service := range services {
		one := d.outbound.depart(to(d.call, service))
		err := one.reach(ctx, func(_ *peer.Link, catalog *call.Catalog) error {
			if catalog.Tool(d.call.Tool) != nil {
				found = append(found, service)
			}
			return nil
		})
		if err != nil {
			return nil, one.told(err)
		}
	}
	return found, nil
}
