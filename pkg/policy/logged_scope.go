package policy

import (
	"maps"
	"slices"
	"strings"
)

var noScope = []byte("{}")

// LoggedScope is ScopedValues as a JSON object for the audit log, which must not be changed. A dimension
// with a value that the log may not keep has Everything instead, so that only the widest scope covers it.
func (a *Admitted) LoggedScope() []byte {
	values := a.ScopedValues()
	if len(values) == 0 {
		return noScope
	}
	for _, arg := range a.plan.scoped {
		if name := arg.dimension.Name; !a.plan.mayLog(arg.path, values[name]) {
			values[name] = everything
		}
	}
	out := append(make([]byte, 0, 64), '{')
	for _, name := range slices.Sorted(maps.Keys(values)) {
		out = append(appendQuoted(out, name), ':', '[')
		for _, text := range values[name] {
			out = append(appendQuoted(out, text), ',')
		}
		out = append(out[:len(out)-1], ']', ',')
	}
	out[len(out)-1] = '}'
	return out
}

func (plan *toolPlan) mayLog(at fieldPath, values []string) bool {
	k, size := keeper{redactor: plan.redactor}, 0
	return !plan.sensitive.touches(at) && all(values, func(text string) bool {
		size += len(text)
		return size <= maxKeptSize && k.scrub(lastName(at), text) == text
	})
}

// WholeScope returns Everything for each dimension that confines any tool of a service.
func (p *Policy) WholeScope(service string) Scope {
	whole := Scope{}
	for _, pattern := range append(p.plans.patterns(), service+"/*") {
		if strings.HasPrefix(pattern, service+"/") {
			for _, name := range p.ScopedDimensions(pattern) {
				whole[name] = everything
			}
		}
	}
	return whole
}
