package policy

import (
	"slices"
	"strings"
)

// ServicesFor returns the names of the enabled services in which a caller's roles
// and ceiling leave it some tool. No other service need be asked for its list.
func (p *Policy) ServicesFor(subject string, ceiling Ceiling) []string {
	var names []string
	for _, service := range p.services {
		if service.Enabled && p.HasToolsFor(subject, service.Name, ceiling) {
			names = append(names, service.Name)
		}
	}
	return names
}

// HasToolsFor reports whether a caller's roles and ceiling leave it some tool of one service.
func (p *Policy) HasToolsFor(subject, service string, ceiling Ceiling) bool {
	caller, all := p.EntryFor(subject), service+"/*"
	return caller != nil && (ceiling == nil || anyOverlap(ceiling, []string{all})) &&
		slices.ContainsFunc(caller.roles, func(r *role) bool { return r.can.overlaps(all) || r.byContract.overlaps(all) })
}

// ContractServicesFor returns the names of the services that may hold contracts for a
// workload to see or end: those that it may call, delegate or audit, and all for a relay.
func (p *Policy) ContractServicesFor(subject string) []string {
	own := p.EntryFor(subject)
	var names []string
	for _, service := range p.services {
		all := service.Name + "/*"
		reaches := func(r *role) bool {
			return r.can.overlaps(all) || r.byContract.overlaps(all) || r.delegates.overlaps(all)
		}
		if own != nil && (own.RelaysApprovals != "" || sharesAny(own.Roles, service.Auditors) || slices.ContainsFunc(own.roles, reaches)) {
			names = append(names, service.Name)
		}
	}
	return names
}

// overlaps reports whether some tool is matched both by x and by a pattern that ends in *.
func (x *patternIndex[T]) overlaps(pattern string) bool {
	for _, table := range []map[string]T{x.exact, x.prefixes} {
		for key := range table {
			if strings.HasPrefix(key, strings.TrimSuffix(pattern, "*")) {
				return true
			}
		}
	}
	return x.covers(pattern)
}

// NotFound is the denial for a tool that a gate cannot place. Why goes to the audit log alone.
func NotFound(why string) *Denial { return notFound(why) }

// Value returns the structured result or, if there is none, the JSON in the only text block.
func (out Output) Value() ([]byte, error) {
	if len(out.Structured) > 0 {
		return out.Structured, nil
	}
	v, err := resultValue(out)
	if err != nil {
		return nil, err
	}
	return v.appendJSON(nil), nil
}
