package gate

// ApprovalServices names every enabled service, since an approver needs no tool
// of theirs. An agent that acts for users sees only its own calls, and its users'
// tokens go only to the services that it may call.
func (g *Outbound) ApprovalServices() (names []string) {
	p := g.Policy()
	if own := p.EntryFor(g.Identity.Self().Subject()); own != nil && own.ActsFor != nil {
		return g.Services()
	}
	for _, entry := range p.Entries() {
		if entry.IsService() && entry.Enabled {
			names = append(names, entry.Name)
		}
	}
	return names
}
