package policy

import (
	"cmp"
	"slices"

	"github.com/postern/postern/pkg/policy/detect"
)

// toolPlan is everything that the policy says of one tool, merged from all entries and rules that match it.
type toolPlan struct {
	Settings
	schemas []*schema
	scoped  []scopedArg
	facts   []*fact
	risk    *expression
	result  *ResultRules
	// rules are all the rules for the tool. Those that name roles are also in byRole, the others in general.
	rules, general []*rule
	byRole         map[string][]*rule

	// decisive and factReads are the arguments and facts that a decision may read.
	decisive, factReads *pathTree
	// named are all arguments that the policy names; kept, those for the audit log.
	named, kept, sensitive *pathTree
	// redactor is for what the audit log keeps.
	redactor *detect.Redactor
	// schemasDigest is short, and empty if there are no schemas.
	schemasDigest string
}

// newToolPlan merges entries, which come least specific first, and rules, which may repeat.
func newToolPlan(entries []*toolEntry, rules []*rule) *toolPlan {
	plan := &toolPlan{rules: inOrder(rules), byRole: map[string][]*rule{}, redactor: builtinRedactor()}
	forEach(entries, plan.merge)
	forEach(plan.rules, plan.indexRule)
	plan.indexReads(entries)
	plan.Exclusive = slices.ContainsFunc(plan.scoped, func(arg scopedArg) bool { return arg.dimension.Exclusive })
	plan.ReadsArguments = plan.decisive != nil || len(plan.schemas) > 0
	if !plan.ReadOnly {
		plan.StaleFor = 0
	}
	return plan
}

// merge adds an entry's restrictions, and lets its single values replace those of earlier entries.
func (plan *toolPlan) merge(t *toolEntry) {
	override(&plan.ReadOnly, t.readOnly)
	override(&plan.StaleFor, t.staleFor)
	override(&plan.Limit, t.limit)
	plan.Timeout = cmp.Or(t.timeout, plan.Timeout)
	plan.Pin = cmp.Or(t.pin, plan.Pin)
	plan.risk = cmp.Or(t.risk, plan.risk)
	plan.RequireKey = plan.RequireKey || t.requireKey
	plan.scoped = append(plan.scoped, t.scoped...)
	plan.mergeResult(t.result)
	if t.schema != nil {
		plan.schemas = append(plan.schemas, t.schema)
		plan.schemasDigest = digest([]byte(plan.schemasDigest + t.schema.digest))[:len("sha256:")+16]
	}
	for _, f := range t.facts {
		plan.facts = append(slices.DeleteFunc(plan.facts, func(old *fact) bool { return old.name == f.name }), f)
	}
}

func override[T any](setting, with *T) {
	if with != nil {
		*setting = *with
	}
}

func (plan *toolPlan) indexRule(r *rule) {
	if r.roles == nil {
		plan.general = append(plan.general, r)
	}
	for _, name := range r.roles {
		plan.byRole[name] = append(plan.byRole[name], r)
	}
}

// readsOf returns what facts, risk and conditions read of one variable.
func (plan *toolPlan) readsOf(variable string) []read {
	reads := plan.risk.readsOf(variable)
	for _, f := range plan.facts {
		for _, arg := range f.args {
			reads = append(reads, arg.value.readsOf(variable)...)
		}
	}
	for _, r := range plan.rules {
		reads = append(reads, r.when.readsOf(variable)...)
	}
	return reads
}

func (plan *toolPlan) indexReads(entries []*toolEntry) {
	decisive := plan.readsOf("args")
	for _, arg := range plan.scoped {
		decisive = append(decisive, wholly(arg.path))
	}
	var record, sensitive, shown []read
	for _, t := range entries {
		decisive = append(decisive, t.reads...)
		record = append(record, t.record...)
		sensitive = append(sensitive, t.sensitive...)
	}
	for _, r := range plan.rules {
		shown = append(append(shown, r.remember...), r.message.readsOf("args")...)
	}
	plan.decisive, plan.factReads = newPathTree(decisive), newPathTree(plan.readsOf("facts"))
	plan.kept = newPathTree(slices.Concat(decisive, record))
	plan.sensitive = newPathTree(sensitive)
	plan.named = newPathTree(slices.Concat(decisive, record, sensitive, shown))
}

// rulesFor returns, in order, the rules that apply to a caller and a user with these roles.
func (plan *toolPlan) rulesFor(caller, user []string, buffer []*rule) []*rule {
	if len(plan.byRole) == 0 {
		return plan.general
	}
	buffer = append(buffer, plan.general...)
	for _, names := range [...][]string{caller, user} {
		for _, name := range names {
			buffer = append(buffer, plan.byRole[name]...)
		}
	}
	return inOrder(buffer)
}

// inOrder sorts rules as they were written and removes repeats.
func inOrder(rules []*rule) []*rule {
	slices.SortFunc(rules, func(a, b *rule) int { return a.index - b.index })
	return slices.Compact(rules)
}
