package gate

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/policy"
)

// discoverTimeout keeps one silent service from holding up the reports on the rest.
const discoverTimeout = 10 * time.Second

// Discover reports on c's service, or on all that the agent has a role for.
// Claims from elsewhere, if given, are vetted in place of the service's own;
// identity is still proved at the registered origin.
func (g *Outbound) Discover(ctx context.Context, c *call.Call, claims *call.Catalog) ([]*call.Report, error) {
	d := g.depart(c)
	if denial := d.checkCaller(); denial != nil {
		return nil, d.deny(denial)
	}
	services := []string{c.Service}
	if c.Service == "" && claims != nil {
		services[0] = claims.Name
	} else if c.Service == "" {
		services = g.Services()
	}
	ctx, cancel := context.WithTimeout(ctx, discoverTimeout)
	defer cancel()
	reports := make([]*call.Report, len(services))
	forEach(services, func(i int, service string) {
		reports[i] = &call.Report{Service: service, Claims: claims, Record: g.track.of(service)}
		one := g.depart(to(c, service))
		problem := one.inspect(ctx, reports[i])
		denial := one.complete(reports[i], g.ceiling, problem)
		if own := claims == nil || problem != nil; own && denial != nil && isMismatch(denial.Reason) { // claims from elsewhere say nothing of the service
			_ = one.deny(denial) // the report has it
		}
	})
	return reports, nil
}

// isMismatch reports whether a reason is that of an impostor or a moved endpoint.
func isMismatch(reason policy.Reason) bool {
	return reason == policy.SubjectMismatch || reason == policy.OriginMismatch
}

// inspect fills in who the service proves to be and, unless r has claims, what it claims.
func (d *departure) inspect(ctx context.Context, r *call.Report) error {
	service, denial := d.policy.Route(&d.request)
	if denial != nil {
		return denial
	}
	link, err := d.outbound.peers.Link(ctx, service.Name, service.Origins)
	if err != nil {
		return err
	}
	defer link.Release()
	r.Identity = link.Server()
	if r.Claims == nil {
		r.Claims, err = link.Catalog(ctx, d.policy.Hash(), "")
	}
	if denial := d.policy.VetServer(&d.request, identityOf(r.Identity)); denial != nil {
		link.Shun()
		return denial
	}
	return err
}

// complete vets a report's claims, unless there is a problem already, and cuts
// them down to what the caller may see. It returns the problem if that is this gate's denial.
func (p *passage) complete(r *call.Report, ceiling policy.Ceiling, problem error) *policy.Denial {
	if problem == nil {
		if denial := p.vetClaims(r); denial != nil {
			problem = denial
		}
	}
	r.Problem = problem
	denial, ours := errors.AsType[*policy.Denial](problem)
	if ours {
		r.Problem = call.Deny(denial)
	}
	if r.Claims == nil {
		return denial
	}
	shown, _ := p.policy.Discoverable(&p.request, ceiling, r.Claims.Announcement) // none, if it is refused
	for _, definition := range shown {
		request := p.request
		request.Tool = definition.Name
		if problem == nil && p.policy.Offer(&request, ceiling, r.Claims.Announcement) == nil {
			r.Granted = append(r.Granted, definition.Name)
		}
	}
	r.Claims = r.Claims.Only(shown)
	return denial
}

// vetClaims runs checks 1 to 4. A card must pass them with each of its interfaces, and be signed as the registry demands.
func (p *passage) vetClaims(r *call.Report) (denial *policy.Denial) {
	server, card := identityOf(r.Identity), r.Claims.Card
	if denial = p.policy.Vet(&p.request, server, r.Claims.Announcement); denial != nil || card == nil {
		return denial
	}
	for _, endpoint := range card.Endpoints() {
		if denial = p.policy.Vet(&p.request, server, policy.NewAnnouncement(r.Claims.Name, endpoint, nil)); denial != nil {
			return denial
		}
	}
	r.CardSigner, denial = p.policy.CheckCardSigners(r.Service, card.SignedBy(r.Identity.Chain(), p.Identity.Bundles()))
	return denial
}

// Discover reports on this service alone, which keeps no track record of itself.
func (g *Inbound) Discover(_ context.Context, c *call.Call, claims *call.Catalog) ([]*call.Report, error) {
	a := g.arrive(c)
	if denial := a.checkParties(); denial != nil {
		return nil, a.deny(denial)
	}
	r := &call.Report{Service: a.view.catalog.Name, Claims: cmp.Or(claims, a.view.catalog), Identity: g.Identity.Self()}
	_ = a.complete(r, nil, nil) // the report has it
	return []*call.Report{r}, nil
}
