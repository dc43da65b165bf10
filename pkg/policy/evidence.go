package policy

import (
	"slices"
	"strings"
	"sync"

	"github.com/postern/postern/pkg/policy/detect"
)

// Bounds on what the audit log keeps of a call's arguments, and again of its facts.
const (
	maxKeptText = 256
	maxKeptSize = 2048
	maxPaths    = 32
)

// Evidence is what the audit log keeps of a call's data: the arguments that the decision reads or
// that are in record, and the facts that it reads. All of it is capped and redacted, and has no
// sensitive argument.
type Evidence struct {
	// Args and Facts are JSON objects, or nil if they would be empty.
	Args, Facts []byte
	// Gaps says what is missing from them. Replay needs it.
	Gaps Gaps
	// Complete is set if Args is all the arguments, unchanged.
	Complete bool
}

// Gaps is what an Evidence does not show. The zero value means nothing.
type Gaps struct {
	// Withheld are the paths, each starting with args or facts, of what was left out or changed.
	// A last step of ? means that only the presence of the value was kept.
	Withheld []string `json:"withheld,omitempty"`
	// Schemas identifies the policy's schemas that the whole arguments are known to fit.
	Schemas string `json:"schemas,omitempty"`
}

var builtinRedactor = sync.OnceValue(func() *detect.Redactor { return detect.NewRedactor(detect.Builtins()...) })

// redacted makes text that may quote a call's data fit for the audit log.
func redacted(redactor *detect.Redactor, text string) string {
	return clipped(redactor.Redact(clipped(text, 16*maxKeptSize)), maxKeptSize)
}

// Evidence returns what to log of the call. After Decide it has the facts too.
func (a *Admitted) Evidence() Evidence {
	e := a.plan.evidence(a.vars.args, a.vars.facts)
	if !e.Complete {
		e.Gaps.Schemas = a.plan.schemasDigest
	}
	return e
}

// Evidence returns what to log of a call that was not admitted.
func (p *Policy) Evidence(req *Request) Evidence {
	plan := p.plan(req.fullName())
	args, err := parseArguments(req.Args)
	if err != nil || plan.named.checkSpelling(args) != nil { // A sensitive key in another case would be kept.
		return Evidence{Gaps: Gaps{Withheld: []string{"args"}}}
	}
	return plan.evidence(args, nil)
}

func (plan *toolPlan) evidence(args, facts *value) Evidence {
	k := keeper{redactor: plan.redactor}
	e := Evidence{Args: k.keep("args", args, plan.kept, plan.sensitive)}
	e.Complete = len(k.withheld.paths) == 0
	if facts != nil {
		e.Facts = k.keep("facts", facts, plan.factReads, nil)
	}
	if e.Gaps.Withheld = k.withheld.sorted(); k.withheld.overflowed {
		e.Gaps.Withheld = []string{"args", "facts"}
	}
	return e
}

// keeper writes the part of a value that the audit log keeps.
type keeper struct {
	redactor *detect.Redactor
	out      []byte
	withheld pathList
}

func (k *keeper) keep(name string, v *value, reads, sensitive *pathTree) []byte {
	here := append(make(fieldPath, 0, 8), name)
	picked := reads.pick(v, here, k.withhold)
	if len(picked.items) == 0 {
		return nil
	}
	k.out = make([]byte, 0, 128)
	k.write(picked, here, sensitive)
	return k.out
}

// withhold notes a path. A key may be data too, so one that is not a plain name is noted as *.
func (k *keeper) withhold(p fieldPath) {
	if k.withheld.overflowed {
		return
	}
	for i, step := range p[1:] {
		if step != each && (len(step) > 64 || strings.Contains(step, ".") || k.redactor.Redact(step) != step) {
			p = slices.Clone(p)
			p[i+1] = each
		}
	}
	k.withheld.add(p)
}

func (k *keeper) write(v *value, here fieldPath, sensitive *pathTree) {
	switch {
	case sensitive.hides(v):
		k.out = appendQuoted(k.out, detect.Masked)
		k.withhold(here)
	case v.kind == listKind:
		k.out = append(k.out, '[')
		k.writeItems(v, here, sensitive)
		k.out = append(k.out, ']')
	case v.kind == objectKind:
		k.out = append(k.out, '{')
		k.writeItems(v, here, sensitive)
		k.out = append(k.out, '}')
	default:
		k.writeScalar(v, here)
	}
}

// hides reports whether v is sensitive, or has another shape than the sensitive paths through it expect.
func (t *pathTree) hides(v *value) bool {
	if t == nil {
		return false
	}
	return t.whole || v.kind == stringKind || v.kind == numberKind || (v.kind == listKind && len(t.fields) > 0)
}

func (k *keeper) writeItems(v *value, here fieldPath, sensitive *pathTree) {
	for i, item := range v.items {
		if len(k.out) > maxKeptSize || (v.kind == objectKind && k.scrub("", item.key) != item.key) {
			k.withhold(here)
			return
		}
		if i > 0 {
			k.out = append(k.out, ',')
		}
		if v.kind == objectKind {
			k.out = append(appendQuoted(k.out, item.key), ':')
		}
		k.write(item, append(here, stepTo(v, item)), sensitive.at(v, item))
	}
}

func (k *keeper) writeScalar(v *value, here fieldPath) {
	if text := k.scrub(lastName(here), v.text); text != v.text {
		k.out = appendQuoted(k.out, text)
		k.withhold(here)
		return
	}
	k.out = v.appendJSON(k.out)
}

// scrub redacts before it cuts, so that no secret is cut into something that detectors miss.
func (k *keeper) scrub(label, text string) string {
	return clipped(k.redactor.RedactField(label, clipped(text, 16*maxKeptSize)), maxKeptText)
}

func lastName(p fieldPath) string {
	for _, step := range slices.Backward(p) {
		if step != each {
			return step
		}
	}
	return ""
}

// pathList collects distinct paths, up to maxPaths.
type pathList struct {
	paths      []string
	overflowed bool
}

func (l *pathList) add(p fieldPath) {
	if l.overflowed {
		return
	}
	if l.paths == nil {
		l.paths = make([]string, 0, 8)
	}
	if text := p.String(); !slices.Contains(l.paths, text) {
		l.paths = append(l.paths, text)
	}
	if l.overflowed = len(l.paths) > maxPaths; l.overflowed {
		l.paths[maxPaths] = "…"
	}
}

func (l *pathList) sorted() []string { return sortedSet(l.paths) }
