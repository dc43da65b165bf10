package policy

import (
	"maps"
	"slices"
	"strings"
)

// This file is for tools that show a policy to its author. No decision depends on it.

// Suppose returns the announcement of an honest service that is not there to be asked: a
// definition with nothing but a name is taken to be the one that the policy pins.
func (p *Policy) Suppose(service, endpoint string, tools []Definition) *Announcement {
	a := NewAnnouncement(service, endpoint, tools)
	for name, tool := range a.byName {
		if len(tool.Description)+len(tool.InputSchema)+len(tool.OutputSchema)+len(tool.Extra) == 0 {
			tool.pin = func() string { return p.plan(service + "/" + name).Pin }
		}
	}
	return a
}

// Mentioned returns, for each service, the sorted bare names and patterns by which the policy
// refers to its tools anywhere. Whatever else a service offers is treated like one of the patterns.
func (p *Policy) Mentioned() map[string][]string {
	patterns := p.plans.patterns()
	for _, r := range p.roles {
		patterns = append(patterns, slices.Concat(r.can.patterns(), r.cannot.patterns(), r.byContract.patterns(), r.delegates.patterns())...)
	}
	for _, e := range p.entries {
		for _, intent := range e.Intents {
			patterns = append(patterns, intent...)
		}
		for _, grant := range e.grants.patterns() {
			patterns = append(patterns, e.Name+"/"+grant)
		}
	}
	names := map[string][]string{}
	for _, pattern := range sortedSet(patterns) {
		if service, name, complete := strings.Cut(pattern, "/"); complete {
			names[service] = append(names[service], name)
		}
	}
	return names
}

// RoleNames returns the names of all roles, sorted.
func (p *Policy) RoleNames() []string { return slices.Sorted(maps.Keys(p.roles)) }

// Stance is what one role says of one tool.
type Stance struct{ Can, Cannot, ByContract, Delegates bool }

// StanceOf returns what a role says of a tool, written service/name. An unknown role says nothing.
func (p *Policy) StanceOf(roleName, tool string) Stance {
	r := p.roles[roleName]
	if r == nil {
		return Stance{}
	}
	return Stance{r.can.has(tool), r.cannot.has(tool), r.byContract.has(tool), r.delegates.has(tool)}
}

// RuleSummary is a rule as its author wrote it.
type RuleSummary struct {
	ID        string   `json:"id"`
	Effect    string   `json:"effect"`
	Roles     []string `json:"roles,omitempty"`
	When      string   `json:"when,omitempty"`
	Approvers []string `json:"approvers,omitempty"`
}

// RulesFor returns the rules that apply to a tool for a caller and a user with any of these roles.
func (p *Policy) RulesFor(tool string, roles []string) []RuleSummary {
	return mapped(p.plan(tool).rulesFor(roles, nil, nil), func(r *rule) RuleSummary {
		summary := RuleSummary{ID: r.id, Effect: r.effect.String(), Roles: r.roles, Approvers: r.approvers}
		if r.when != nil {
			summary.When = r.when.source
		}
		return summary
	})
}

// DefaultApprovers returns who is asked about a write that no rule matches.
func (p *Policy) DefaultApprovers() []string {
	if p.fallback == nil {
		return nil
	}
	return p.fallback.approvers
}

// ScopedDimensions returns the sorted dimensions that confine a tool's arguments.
func (p *Policy) ScopedDimensions(tool string) []string {
	return sortedSet(mapped(p.plan(tool).scoped, func(arg scopedArg) string { return arg.dimension.Name }))
}

// Reads reports whether a decision about a tool may depend on a field of a variable, such as user.claims.
func (p *Policy) Reads(tool, variable, field string) bool {
	return newPathTree(p.plan(tool).readsOf(variable)).touches([]string{field})
}
