package gate

// ContractServices names the services that may hold contracts for this sidecar to see or end.
func (g *Outbound) ContractServices() []string {
	return g.Policy().ContractServicesFor(g.Identity.Self().Subject())
}

// Relays reports whether the user tokens that this sidecar presents are relayed ones.
func (g *Outbound) Relays() bool {
	own := g.Policy().EntryFor(g.Identity.Self().Subject())
	return own != nil && own.RelaysApprovals != ""
}
