package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/postern/postern/internal/yamlfile"
)

// Warning is something in a policy that is valid, but probably not what its author meant.
type Warning struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Message string `json:"message"`
}

// String returns "file:line: message".
func (w Warning) String() string { return fmt.Sprintf("%s:%d: %s", w.File, w.Line, w.Message) }

// Warnings returns the policy's warnings in the order of their files and lines. The first call finds them.
func (p *Policy) Warnings() []Warning { return p.warnings() }

// linter looks for warnings. It reasons about patterns: two either nest or are disjoint, so whatever
// holds for some tool holds for one of the patterns in the policy.
type linter struct {
	*Policy
	found []Warning
	// granted has every grant as a full pattern.
	granted patternList
	// held are the roles that some workload has, and usable what callers' roles allow.
	held   map[string]bool
	usable patternList
	// callers has, for each pattern in usable, those whose roles have it.
	callers map[string][]*Entry
	// risky and readOnly have the tool entries that set a risk, and that set read_only.
	risky, readOnly patternList
	// blanketDenials are the deny rules with no roles and no condition.
	blanketDenials []*rule
}

func (p *Policy) findWarnings() []Warning {
	l := newLinter(p)
	forEach(p.services, l.checkGrants)
	forEach(p.rules, l.checkRule)
	forEach(p.tools, l.checkTool)
	forEach(p.tools, l.checkSensitive)
	if p.fallback != nil {
		l.checkApprovers(p.fallback)
	}
	l.checkDimensions()
	forEach(slices.Collect(maps.Values(p.roles)), l.checkCannot)
	forEach(slices.Collect(maps.Values(p.dimensions)), l.checkExceptions)
	forEach(p.Entries(), l.checkScopedPaths)
	forEach(p.Entries(), l.checkRelay)
	slices.SortFunc(l.found, func(a, b Warning) int {
		return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line, strings.Compare(a.Message, b.Message))
	})
	return slices.Compact(l.found)
}

func newLinter(p *Policy) *linter {
	l := &linter{Policy: p, held: map[string]bool{}, callers: map[string][]*Entry{}}
	var granted []string
	for _, e := range p.entries {
		granted = append(granted, mapped(e.Grants, func(grant string) string { return e.Name + "/" + grant })...)
		l.addCaller(e)
	}
	l.granted, l.usable = newPatternList(granted), newPatternList(slices.Collect(maps.Keys(l.callers)))
	l.risky = p.toolsWhere(func(t *toolEntry) bool { return t.risk != nil })
	l.readOnly = p.toolsWhere(func(t *toolEntry) bool { return t.readOnly != nil && *t.readOnly })
	l.blanketDenials = slices.DeleteFunc(slices.Clone(p.rules), func(r *rule) bool { return r.effect != EffectDeny || r.roles != nil || r.when != nil })
	return l
}

func (l *linter) addCaller(e *Entry) {
	for _, r := range e.roles {
		l.held[r.name] = true
		for _, pattern := range e.usable(r) {
			l.callers[pattern] = append(l.callers[pattern], e)
		}
	}
}

func (p *Policy) toolsWhere(holds func(*toolEntry) bool) patternList {
	var patterns []string
	for _, t := range p.tools {
		if holds(t) {
			patterns = append(patterns, t.pattern)
		}
	}
	return newPatternList(patterns)
}

// usable returns what one of the entry's roles allows, less what any of them wholly forbids.
func (e *Entry) usable(r *role) []string {
	return slices.DeleteFunc(slices.Concat(r.can.patterns(), r.byContract.patterns()), e.forbidsAll)
}

func (e *Entry) forbidsAll(pattern string) bool {
	return slices.ContainsFunc(e.roles, func(r *role) bool { return r.cannot.covers(pattern) })
}

func (l *linter) warn(at yamlfile.Pos, format string, args ...any) {
	l.found = append(l.found, Warning{at.File, at.Line, fmt.Sprintf(format, args...)})
}

func (l *linter) checkGrants(service *Entry) {
	for _, grant := range service.Grants {
		pattern := service.Name + "/" + grant
		if !l.anyoneUses(pattern) {
			l.warn(l.defined[definedName{"grant", pattern}], "nobody can use the grant %s: each caller lacks a role for it, or is barred by cannot or read_only; allow it to one, or remove it", pattern)
		}
	}
}

func (l *linter) anyoneUses(pattern string) bool {
	uses := func(e *Entry) bool { return l.uses(e, pattern) }
	return slices.ContainsFunc(l.usable.overlapping(pattern), func(allowed string) bool { return slices.ContainsFunc(l.callers[allowed], uses) })
}

// uses reports whether a caller, whose roles allow some tool of a pattern, is not barred from them all.
func (l *linter) uses(e *Entry, pattern string) bool {
	return !e.forbidsAll(pattern) && (!e.ReadOnly || len(l.readOnly.within(pattern)) > 0)
}

func (l *linter) checkTool(t *toolEntry) {
	plan := l.plan(t.pattern)
	if len(t.scoped) > 0 && len(plan.schemas) > 0 && !slices.ContainsFunc(plan.schemas, func(s *schema) bool { return s.root.isClosed() }) {
		l.warn(t.pos, "%s is scoped, but its schema is open, so another argument could name data outside the scope; set additionalProperties: false", t.pattern)
	} else if len(t.scoped) > 0 && len(plan.schemas) == 0 && plan.Pin == "" {
		l.warn(t.pos, "%s is scoped, but its schema is open to whatever the service announces; give it a schema with additionalProperties: false, or a pin", t.pattern)
	}
	if t.staleFor != nil && *t.staleFor > 0 && !plan.ReadOnly && !strings.HasSuffix(t.pattern, "*") {
		l.warn(t.pos, "stale_for has no effect, because %s is not read_only", t.pattern)
	}
	if len(l.granted.within(t.pattern)) == 0 && !l.suppliesFacts(t.pattern) {
		l.warn(t.pos, "%s is neither granted nor a source of facts, so its settings apply to nothing; check the spelling", t.pattern)
	}
}

func (l *linter) suppliesFacts(pattern string) bool {
	return slices.ContainsFunc(l.tools, func(t *toolEntry) bool {
		service, _, _ := strings.Cut(t.pattern, "/")
		return slices.ContainsFunc(t.facts, func(f *fact) bool { return Matches(pattern, service+"/"+f.tool.Value) })
	})
}

// checkDimensions warns of a declaration that is probably misspelled, and so protects nothing.
func (l *linter) checkDimensions() {
	used := map[string]bool{}
	for _, e := range l.entries {
		for name := range e.Scope {
			used[name] = true
		}
	}
	for name := range l.dimensions {
		if !used[name] {
			l.warn(l.defined[definedName{"dimension", name}], "no caller has a scope for the dimension %s; check the spelling", name)
		}
	}
	for _, t := range l.tools {
		for _, arg := range t.scoped {
			if !used[arg.dimension.Name] {
				l.warn(t.pos, "%s is scoped by %s, for which no caller has a scope; check the spelling", t.pattern, arg.dimension.Name)
			}
		}
	}
}

func (l *linter) checkRelay(e *Entry) {
	if slices.ContainsFunc(l.issuers, func(i UserIssuer) bool { return i.Audience == e.RelaysApprovals }) {
		l.warn(l.defined[definedName{"registry entry", e.Name}],
			"%s relays approvals for the audience %s, which is that of the tokens that agents hold; give approvers an audience of their own", e.Name, e.RelaysApprovals)
	}
}
