package cases

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/pkg/policy"
)

// Shift is what a new policy changes for some workloads, the same for each.
type Shift struct {
	// Who has their registry names, or the SPIFFE ID of one that is new or shares its entry.
	Who []string `json:"who"`
	// Gains and Loses have tools, as in a Survey, and then what the registry gives, such as "role lead".
	Gains []string `json:"gains"`
	Loses []string `json:"loses"`
	// Changes has the tools that they keep on other terms, each with the terms that differ.
	Changes []string `json:"changes"`
}

// Compare says who gains and loses what when next replaces old, which may be nil. It goes by SPIFFE ID,
// so it notices a workload that falls to a wider entry when its own is removed.
func Compare(old, next *policy.Policy, now time.Time) (shifts []Shift) {
	before, after := newSide(old, now), newSide(next, now)
	c := comparer{before: before, after: after, tools: sortedUnion(before.tools, after.tools), byKind: map[[2]string]Shift{}}
	index := map[string]int{}
	for _, subject := range sortedUnion(before.subjects, after.subjects) {
		who, shift := c.shift(subject)
		if len(shift.Gains)+len(shift.Loses)+len(shift.Changes) == 0 {
			continue
		}
		key := fmt.Sprintf("%q", shift)
		if _, known := index[key]; !known {
			index[key], shifts = len(shifts), append(shifts, shift)
		}
		shifts[index[key]].Who = append(shifts[index[key]].Who, who)
	}
	return shifts
}

// side is one of the two policies. The zero value has nobody in it.
type side struct {
	surveyor
	subjects, tools []string
}

func newSide(p *policy.Policy, now time.Time) (s side) {
	if p == nil {
		return s
	}
	s.surveyor = surveyor{Runner: NewRunner(p, now), roles: p.RoleNames(), entries: p.Entries()}
	for _, entry := range s.entries {
		s.subjects = append(s.subjects, entry.Subjects...)
	}
	for service, names := range s.mentioned() {
		for _, name := range names {
			s.tools = append(s.tools, service+"/"+name)
		}
	}
	return s
}

// as returns the side as a subject sees it. Its caller is nil unless the subject is registered and enabled.
func (s side) as(subject string) side {
	if s.id = (policy.Identity{Subject: subject}); s.Runner != nil {
		s.caller, _ = s.policy.Caller(s.id)
	}
	return s
}

// kind is the same for callers that reach the same tools on the same terms.
func (s side) kind() string {
	if s.caller == nil {
		return ""
	}
	return fmt.Sprintf("%q %t %t %q %#v", s.caller.Roles, s.caller.ReadOnly, s.caller.DontAsk, s.caller.Intents, s.caller.ActsFor)
}

func (s side) reachOf(tool string) Reach {
	if s.caller == nil {
		return Reach{}
	}
	service, name, _ := strings.Cut(tool, "/")
	return s.reach(service, name)
}

type comparer struct {
	before, after side
	tools         []string
	byKind        map[[2]string]Shift // so that 10,000 agents of a few kinds need a few surveys
}

func (c *comparer) shift(subject string) (who string, _ Shift) {
	before, after := c.before.as(subject), c.after.as(subject)
	kinds := [2]string{before.kind(), after.kind()}
	tools, known := c.byKind[kinds]
	if !known {
		tools = c.toolShift(before, after)
		c.byKind[kinds] = tools
	}
	had, has := standing(before.caller), standing(after.caller)
	if after.caller == nil {
		had = had[:min(len(had), 1)] // to lose the registration is to lose the rest
	}
	if who = subject; before.caller != nil && slices.Equal(before.caller.Subjects, []string{subject}) {
		who = before.caller.Name
	}
	return who, Shift{Gains: slices.Concat(tools.Gains, without(has, had)), Loses: slices.Concat(tools.Loses, without(had, has)), Changes: tools.Changes}
}

func (c *comparer) toolShift(before, after side) (shift Shift) {
	for _, tool := range c.tools {
		switch was, is := before.reachOf(tool), after.reachOf(tool); {
		case is.Visible && !was.Visible:
			shift.Gains = append(shift.Gains, tool)
		case was.Visible && !is.Visible:
			shift.Loses = append(shift.Loses, tool)
		case is.Visible:
			if terms := differingTerms(was, is); terms != nil {
				shift.Changes = append(shift.Changes, tool+" ("+strings.Join(terms, ", ")+")")
			}
		}
	}
	return shift
}

// differingTerms names the fields that differ, as JSON does. By which role a tool comes is no term.
func differingTerms(was, is Reach) (terms []string) {
	was.Roles, is.Roles = nil, nil
	a, b := reflect.ValueOf(was), reflect.ValueOf(is)
	for i := range a.NumField() {
		if fmt.Sprint(a.Field(i)) != fmt.Sprint(b.Field(i)) {
			name, _, _ := strings.Cut(a.Type().Field(i).Tag.Get("json"), ",")
			terms = append(terms, name)
		}
	}
	return terms
}

// standing lists what an entry gives besides tools, starting with the registration itself.
func standing(e *policy.Entry) (has []string) {
	if e == nil {
		return nil
	}
	add := func(label string, values ...string) {
		for _, value := range values {
			has = append(has, label+" "+value)
		}
	}
	has = append(has, "registration")
	add("role", e.Roles...)
	for _, dimension := range slices.Sorted(maps.Keys(e.Scope)) {
		add("scope "+dimension, e.Scope[dimension]...)
	}
	for _, origin := range e.Origins {
		add("serving "+e.Name+" at", origin.String())
	}
	add("grant", e.Grants...)
	add("auditor", e.Auditors...)
	add("card key", e.CardKeys...)
	if e.ActsFor != nil {
		add("acting for role", orAny(e.ActsFor.Roles)...)
		add("acting in portal", orAny(e.ActsFor.Portals)...)
	}
	if e.RelaysApprovals != "" {
		add("relaying approvals for", e.RelaysApprovals)
	}
	if e.Intents != nil {
		add("calling at confidence", fmt.Sprint(e.MinConfidence))
	}
	return has
}

func orAny(values []string) []string {
	if values == nil {
		return []string{policy.Everything}
	}
	return values
}

func sortedUnion(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func without(all, some []string) []string {
	sorted := sortedUnion(some, nil)
	return slices.DeleteFunc(slices.Clone(all), func(s string) bool { _, found := slices.BinarySearch(sorted, s); return found })
}
