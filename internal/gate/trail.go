package gate

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/policy"
)

// Auditor identifies the peer of ctx, or the user whom it relays, as one who may read the service's audit trail.
func (g *Inbound) Auditor(ctx context.Context, userToken string) (*policy.Approver, error) {
	party, err := g.Identify(ctx, userToken)
	if err != nil {
		return nil, err
	}
	v := g.view(g.Policy())
	reader, denial := v.policy.Approver(party.Identity, party.User, time.Now())
	if own := v.policy.Entry(v.catalog.Name); denial == nil && (own == nil || !reader.HasAny(own.Auditors)) {
		denial = policy.Deny(call.NotPermitted, "You hold none of the roles in the auditors of %s.", v.catalog.Name)
	}
	if denial != nil {
		return nil, call.Deny(denial)
	}
	return reader, nil
}

// Catalog returns all that the service's tool servers offer, granted or not.
func (g *Inbound) Catalog() *call.Catalog { return g.view(g.Policy()).catalog }

// AuditedServices names the enabled services that this sidecar audits or, for a relay, that anyone does.
// An unregistered sidecar gets those too, so that each refusal says why it sees nothing.
func (g *Outbound) AuditedServices() (names []string) {
	p := g.Policy()
	own := p.EntryFor(g.Identity.Self().Subject())
	held := func(role string) bool {
		return own == nil || own.RelaysApprovals != "" || slices.Contains(own.Roles, role)
	}
	for _, service := range p.Services() {
		if service.Enabled && slices.ContainsFunc(service.Auditors, held) {
			names = append(names, service.Name)
		}
	}
	return names
}

// Replicas returns the addresses that a service's origins have now. It sends the service nothing.
func (g *Outbound) Replicas(ctx context.Context, name string) []string {
	service, denial := g.Policy().Route(&g.depart(&call.Call{Service: name}).request)
	if denial != nil {
		return nil
	}
	if link, err := g.peers.Link(ctx, name, service.Origins); err == nil {
		link.Release()
	}
	return g.peers.Addresses(name)
}

// ReachReplica is Reach for one short request to one of Replicas.
func (g *Outbound) ReachReplica(ctx context.Context, service, address string, use func(context.Context, grpc.ClientConnInterface) error) error {
	link, err := g.peers.LinkAt(ctx, service, address)
	if err != nil {
		return err
	}
	defer link.Release()
	d := g.depart(&call.Call{Service: service})
	if _, err := d.vet(ctx, link, ""); err != nil {
		return d.told(err)
	}
	return use(ctx, link.Conn())
}
