package policy

import (
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

func (l *linter) checkRule(r *rule) {
	if why := l.cannotMatch(r); why != "" {
		l.warn(r.pos, "rule %q can never match: %s", r.id, why)
		return
	}
	for _, pattern := range r.tools {
		if len(l.granted.within(pattern)) == 0 {
			l.warn(r.pos, "rule %q can never match %s, which is not granted; check the spelling", r.id, pattern)
		}
	}
	if denier := l.overruling(r); denier != nil {
		l.warn(r.pos, "rule %q can never decide: the rule %q denies every call to its tools", r.id, denier.id)
	}
	if r.effect == EffectAsk {
		l.checkApprovers(r)
	}
}

func (l *linter) cannotMatch(r *rule) string {
	tools := l.granted.withinAny(r.tools)
	switch {
	case len(tools) == 0:
		return "none of its tools is granted; check their spelling"
	case len(l.usable.withinAny(tools)) == 0:
		return "no caller's roles allow its tools"
	case r.roles != nil && len(l.issuers) == 0 && !slices.ContainsFunc(r.roles, func(name string) bool { return l.held[name] }):
		return "no caller has one of its roles, and there are no users"
	case r.when != nil && all(tools, func(tool string) bool { return l.neverHolds(r.when, tool) }):
		return "its condition is never true"
	}
	if name := l.impossibleArgument(r, tools); name != "" {
		return "it reads args." + name + ", which the schema does not allow"
	}
	return ""
}

// impossibleArgument returns an argument that a rule reads and that no schema of its tools allows, if
// the rule reads no other.
func (l *linter) impossibleArgument(r *rule, tools []string) (name string) {
	for _, read := range r.when.readsOf("args") {
		if len(read.path) == 0 || !all(tools, func(tool string) bool { return l.plan(tool).refuses(read.path[:1]) }) {
			return ""
		}
		name = read.path[0]
	}
	return name
}

// refuses reports whether a schema plainly lets no arguments have a value at p.
func (plan *toolPlan) refuses(p fieldPath) bool {
	return slices.ContainsFunc(plan.schemas, func(s *schema) bool { return s.root.refuses(p) })
}

func (n *schemaNode) refuses(p fieldPath) bool {
	switch {
	case n == nil || len(p) == 0:
		return false
	case p[0] == each:
		return len(n.properties) == 0 && len(n.maybeBelow) == 0 && n.items.refuses(p[1:])
	case n.properties[p[0]] != nil:
		return n.properties[p[0]].refuses(p[1:])
	}
	return n.AdditionalProperties == false && n.PatternProperties == nil
}

// checkApprovers warns of a role that may both make a call and approve it.
func (l *linter) checkApprovers(r *rule) {
	tools := newPatternList(l.granted.withinAny(r.tools))
	for _, approver := range l.appendRoles(nil, r.approvers) {
		both := slices.DeleteFunc(tools.withinAny(slices.Concat(approver.can.patterns(), approver.byContract.patterns())), func(tool string) bool {
			return approver.cannot.covers(tool) || (r == l.fallback && l.plan(tool).ReadOnly)
		})
		if len(both) > 0 {
			l.warn(r.pos, "the role %s can both call %s and approve it under %q, so two of its holders need nobody else; give approval to another role",
				approver.name, slices.Min(both), r.id)
		}
	}
}

// overruling returns a rule that denies every call that r would allow or ask about, or nil.
func (l *linter) overruling(r *rule) *rule {
	for _, other := range l.blanketDenials {
		if r.effect != EffectDeny && all(r.tools, func(tool string) bool { return anyIncludes(other.tools, tool) }) {
			return other
		}
	}
	return nil
}

// neverHolds reports whether a condition is plainly never true of the tools of a pattern: it is a
// conjunction with false in it, or with comparisons of one place to literals that no value meets.
func (l *linter) neverHolds(when *expression, pattern string) bool {
	if len(when.reads) == 0 {
		holds, _ := when.holds(new(variables))
		return !holds
	}
	if !strings.Contains(when.source, "&&") && when.readsOf("tool") == nil && when.readsOf("risk") == nil {
		return false // There is nothing to contradict, and parsing is slow.
	}
	env, _ := celEnv() // It has compiled this text before.
	parsed, _ := env.Parse(when.source)
	known := bounds{}
	if !strings.HasSuffix(pattern, "*") {
		known["tool"] = []bound{{operators.Equals, types.String(pattern)}}
	}
	if !l.hasRisk(pattern) {
		known["risk"] = []bound{{operators.Equals, types.IntZero}}
	}
	return known.contradict(parsed.NativeRep().Expr())
}

func (l *linter) hasRisk(pattern string) bool { return len(l.risky.within(pattern)) > 0 }

// bound is a comparison with a literal.
type bound struct {
	operator string
	literal  ref.Val
}

// bounds has what a conjunction demands of each place.
type bounds map[string][]bound

// contradict adds the demands of e, and reports whether they cannot all be met.
func (known bounds) contradict(e ast.Expr) bool {
	if e.Kind() != ast.CallKind || len(e.AsCall().Args()) != 2 {
		return isLiteral(e) && e.AsLiteral() == types.False
	}
	operator, args := e.AsCall().FunctionName(), e.AsCall().Args()
	if operator == operators.LogicalAnd {
		return slices.ContainsFunc(args, known.contradict)
	}
	name := dottedName(args[0])
	if name == "" || !isLiteral(args[1]) {
		return false
	}
	b := bound{operator, args[1].AsLiteral()}
	known[name] = append(known[name], b)
	return slices.ContainsFunc(known[name], func(other bound) bool { return b.excludes(other) || other.excludes(b) })
}

func dottedName(e ast.Expr) string {
	if e.Kind() == ast.SelectKind && !e.AsSelect().IsTestOnly() {
		if operand := dottedName(e.AsSelect().Operand()); operand != "" {
			return operand + "." + e.AsSelect().FieldName()
		}
	}
	return e.AsIdent()
}

// excludes reports whether no value meets both bounds. It may miss that with the two the other way round.
func (b bound) excludes(other bound) bool {
	isLower := b.operator == operators.Greater || b.operator == operators.GreaterEquals
	isUpper := other.operator == operators.Less || other.operator == operators.LessEquals
	if isLower && isUpper {
		return b.refuses(other.literal) || other.refuses(b.literal)
	}
	return b.operator == operators.Equals && other.refuses(b.literal)
}

func (b bound) refuses(v ref.Val) bool {
	apply := operatorFor(b.operator, equal)
	return apply != nil && apply(v, b.literal, new(meter)) == types.False
}
