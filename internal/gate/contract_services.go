package gate

// ContractServices names the services that may hold contracts for this sidecar to see or end.
// An unregistered sidecar gets all, so that each refusal says why it sees nothing.
func (g *Outbound) ContractServices() (names []string) {
	p, subject := g.Policy(), g.Identity.Self().Subject()
	if p.EntryFor(subject) != nil {
		return p.ContractServicesFor(subject)
	}
	for _, service := range p.Services() {
		names = append(names, service.Name)
	}
	return names
}

// Relays reports whether the user tokens that this sidecar presents are relayed ones.
func (g *Outbound) Relays() bool {
	own := g.Policy().EntryFor(g.Identity.Self().Subject())
	return own != nil && own.RelaysApprovals != ""
}
