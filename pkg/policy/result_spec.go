package policy

import (
	"slices"

	"github.com/postern/postern/internal/yamlfile"
	"github.com/postern/postern/pkg/policy/detect"
)

// resultSpec is the YAML under result.
type resultSpec struct {
	Require yamlfile.List[word]       `yaml:"require"`
	Rows    yamlfile.List[rowsSpec]   `yaml:"rows"`
	Mask    yamlfile.List[word]       `yaml:"mask"`
	Redact  yamlfile.List[redactSpec] `yaml:"redact"`
	Forbid  yamlfile.List[word]       `yaml:"forbid"`
}

type rowsSpec struct {
	Pos    yamlfile.Pos
	At     word                          `yaml:"at"`
	Scoped yamlfile.Map[[]scopedArgSpec] `yaml:"scoped,required"`
}

type redactSpec struct {
	Name    word `yaml:"name,required"`
	Pattern word `yaml:"pattern,required"`
}

// UnmarshalNode accepts the name of a built-in detector as well as a named pattern.
func (s *redactSpec) UnmarshalNode(n yamlfile.Node) error {
	if !n.IsMapping() {
		return n.Decode(&s.Name)
	}
	type fields redactSpec
	return n.Decode((*fields)(s))
}

// ResultRules is what the policy says of a tool's results. Nil says nothing, and is ready to use.
type ResultRules struct {
	require   []*expression
	rows      []rowRule
	mask      []fieldPath // folded
	detectors []detect.Detector
	scrubber  scrubber
	// spelling has the keys of a result that require and rows.at name.
	spelling *pathTree
}

// ResultRules returns the rules for a tool's results, or nil if there are none.
func (p *Policy) ResultRules(service, tool string) *ResultRules {
	return p.plan(service + "/" + tool).result
}

// resultRules compiles one entry's rules, which are of use only once they are merged.
func (c *compiler) resultRules(s resultSpec) *ResultRules {
	if len(s.Require)+len(s.Rows)+len(s.Mask)+len(s.Redact)+len(s.Forbid) == 0 {
		return nil
	}
	return &ResultRules{
		require:   mapped(s.Require, func(text word) *expression { return c.condition(text, afterResult) }),
		rows:      mapped(s.Rows, c.rowRule),
		mask:      mapped(s.Mask, func(text word) fieldPath { return mapped(c.fieldPath(text), folded) }),
		detectors: mapped(s.Redact, c.detector),
		scrubber:  scrubber{phrases: mapped(s.Forbid, c.phrase)},
	}
}

func (c *compiler) rowRule(s rowsSpec) rowRule {
	if len(s.Scoped) == 0 {
		c.fail(s.Pos, "rows has nothing under scoped; name a dimension and the field of a row that holds it, as in {region: [region]}")
	}
	r := rowRule{scoped: c.scopedArgs(s.Scoped)}
	r.spelling = newPathTree(mapped(r.scoped, func(field scopedArg) read { return wholly(field.path) }))
	if s.At.IsSet() {
		r.at = c.fieldPath(s.At)
	}
	return r
}

func (c *compiler) detector(s redactSpec) detect.Detector {
	if s.Pattern.IsSet() {
		d, err := detect.Pattern(s.Name.Value, s.Pattern.Value)
		if err != nil {
			c.fail(s.Pattern.Pos, "redact: %w", err)
		}
		return d
	}
	d, known := detect.Builtin(s.Name.Value)
	if !known {
		hint := yamlfile.Hint(s.Name.Value, mapped(detect.Builtins(), detect.Detector.Name))
		c.fail(s.Name.Pos, "unknown detector %q (write your own as {name: …, pattern: …}); %s", s.Name.Value, hint)
	}
	return d
}

func (c *compiler) phrase(text word) detect.Phrase {
	p, err := detect.NewPhrase(text.Value)
	if err != nil {
		c.fail(text.Pos, "forbid: %w; remove it", err)
	}
	return p
}

// readsOf returns what require reads of one variable.
func (r *ResultRules) readsOf(variable string) (reads []read) {
	if r == nil {
		return nil
	}
	for _, condition := range r.require {
		reads = append(reads, condition.readsOf(variable)...)
	}
	return reads
}

// mergeResult adds an entry's rules to the plan's. Its named patterns apply to the audit log too.
func (plan *toolPlan) mergeResult(more *ResultRules) {
	if more == nil {
		return
	}
	if plan.result == nil {
		plan.result = new(ResultRules)
	}
	plan.result.add(more)
	plan.redactor = detect.NewRedactor(slices.Concat(detect.Builtins(), plan.result.detectors)...)
}

func (r *ResultRules) add(more *ResultRules) {
	r.require = append(r.require, more.require...)
	r.rows = append(r.rows, more.rows...)
	r.mask = append(r.mask, more.mask...)
	r.detectors = append(r.detectors, more.detectors...)
	r.scrubber.phrases = append(r.scrubber.phrases, more.scrubber.phrases...)
	if len(r.detectors) > 0 {
		r.scrubber.redactor = detect.NewRedactor(r.detectors...)
	}
	lists := mapped(r.rows, func(rule rowRule) read { return wholly(rule.at) })
	r.spelling = newPathTree(append(r.readsOf("result"), lists...))
}
