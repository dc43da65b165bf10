package policy

import "strings"

// checkCannot warns of a prohibition that is probably misspelled, and so forbids nothing.
func (l *linter) checkCannot(r *role) {
	for _, pattern := range r.cannot.patterns() {
		if len(l.granted.within(pattern)) == 0 {
			l.warn(l.defined[definedName{"role", r.name}], "the role %s has %s in cannot, but no such tool is granted; check the spelling", r.name, pattern)
		}
	}
}

// checkExceptions warns of a glob that .gitignore would apply in every directory.
func (l *linter) checkExceptions(d Dimension) {
	for _, glob := range d.except {
		if d.IsPath && !strings.Contains(glob, "/") && strings.ContainsAny(glob, ".*") {
			l.warn(l.defined[definedName{"dimension", d.Name}],
				"except: %s matches only at the top of relative paths; write **/%[1]s for every directory", glob)
		}
	}
}

// checkScopedPaths warns of a glob where only a literal path can stand.
func (l *linter) checkScopedPaths(e *Entry) {
	for name, values := range e.Scope {
		for _, text := range values {
			if l.Dimension(name).IsPath && text != Everything && strings.Contains(text, "*") {
				l.warn(l.defined[definedName{"registry entry", e.Name}], "the scope %q is taken literally, not as a glob; name a directory, which covers all below it", text)
			}
		}
	}
}

// checkSensitive warns of a path that is probably misspelled, and so hides nothing.
func (l *linter) checkSensitive(t *toolEntry) {
	for _, r := range t.sensitive {
		if l.plan(t.pattern).refuses(r.path) {
			l.warn(t.pos, "%s has %s in sensitive, but its schema does not allow that argument; check the spelling", t.pattern, r.path)
		}
	}
}
