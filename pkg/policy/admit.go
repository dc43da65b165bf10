package policy

import (
	"bytes"
	"errors"
	"fmt"
)

// Access is a call that has passed checks 1 to 9, none of which reads its arguments. Its exported
// fields include Caller, Service and User.
type Access struct {
	standing
	Settings Settings
	// Scope is the effective scope.
	Scope Scope

	plan            *toolPlan
	announced       *announcedTool
	dontAsk, hasKey bool
	trace           *Trace
	vars            variables
}

// Admitted is a call that has passed checks 1 to 11 and has a key if it needs one. It must not
// run until Decide allows it. It is for one goroutine until Decide has returned.
type Admitted struct{ Access }

// Reach runs checks 1 to 9 on the serving side. A stream asks it once, then Access.Admit for each message.
func (p *Policy) Reach(req *Request, a *Announcement) (*Access, *Denial) {
	access := new(Access)
	if d := access.open(p, req, a); d != nil {
		return nil, d
	}
	return access, nil
}

// Admit runs checks 1 to 11 on the serving side, and the part of 12 about keys.
func (p *Policy) Admit(req *Request, a *Announcement) (*Admitted, *Denial) {
	admitted := new(Admitted)
	if d := admitted.open(p, req, a); d != nil {
		return nil, d
	}
	return admitted.take(req.Args)
}

// Admit runs checks 10 and 11, and the part of 12 about keys, on one set of arguments.
func (a *Access) Admit(args []byte) (*Admitted, *Denial) { return (&Admitted{*a}).take(args) }

func (a *Access) open(p *Policy, req *Request, announcement *Announcement) (d *Denial) {
	if d := a.stand(p, req); d != nil {
		return d
	}
	tool := req.fullName()
	a.plan = p.plan(tool)
	if a.announced, d = a.reach(req, req.Tool, tool, a.plan, announcement, req.Trace); d != nil {
		return d
	}
	a.Settings, a.Scope = a.plan.Settings, a.effectiveScope(a.plan.ReadOnly)
	a.dontAsk, a.hasKey, a.trace = req.DontAsk || a.Caller.DontAsk, req.HasKey, req.Trace
	a.vars = variables{
		tool: tool, callerName: a.Caller.Name, subject: req.Caller.Subject, roles: a.Caller.Roles,
		user: a.User, scope: a.Scope, contract: req.Contract, now: req.Now,
	}
	return nil
}

func (a *Admitted) take(args []byte) (*Admitted, *Denial) {
	if d := a.trace.check(10, a.readArguments(args)); d != nil {
		return nil, d
	}
	if d := a.confine(); d != nil {
		return nil, d
	}
	return a, nil
}

// confine runs check 11, and the part of 12 about keys.
func (a *Admitted) confine() (d *Denial) {
	if d := a.trace.check(11, a.eachScoped(func(string, string) {})); d != nil {
		return d
	}
	if a.plan.RequireKey && !a.hasKey {
		d = Deny(KeyRequired, "This tool needs an idempotency key. Call again with a new key, and use the same key for any retry.")
	}
	return a.trace.check(12, d)
}

// parseArguments parses a JSON object. No text at all counts as an empty one.
func parseArguments(text []byte) (*value, error) {
	if len(bytes.TrimLeft(text, " \t\r\n")) == 0 {
		return emptyObject, nil
	}
	args, err := parseJSON(text)
	if err == nil && args.kind != objectKind {
		return nil, errors.New("they must be a JSON object")
	}
	return args, err
}

// readArguments is check 10.
func (a *Admitted) readArguments(text []byte) *Denial {
	announced, err := a.announced.schema()
	if err != nil {
		return Deny(InvalidArguments, "The schema that the service announces for this tool is not valid, so no arguments can be checked. Tell the service's owner.").
			Because("%s", clipped(err.Error(), 600))
	}
	if a.vars.args, err = parseArguments(text); err == nil {
		err = a.plan.checkArguments(a.vars.args)
	}
	if err == nil && announced != nil {
		err = announced.check(a.vars.args)
	}
	return a.invalidArguments(err)
}

func (a *Admitted) invalidArguments(err error) *Denial {
	if err == nil {
		return nil
	}
	return Deny(InvalidArguments, "The arguments are not valid: %v. Correct them and call again.", err).Because("%s", redacted(a.plan.redactor, err.Error()))
}

func (plan *toolPlan) checkArguments(args *value) error {
	if err := plan.named.checkSpelling(args); err != nil {
		return err
	}
	for _, s := range plan.schemas {
		if err := s.check(args); err != nil {
			return err
		}
	}
	return nil
}

// eachScoped is check 11. It gives found the clean form of each scoped value.
func (a *Admitted) eachScoped(found func(dimension, text string)) *Denial {
	for _, arg := range a.plan.scoped {
		if err := arg.check(a.vars.args, a.Scope[arg.dimension.Name], found); err != nil {
			why := fmt.Sprintf("%q must name a %s that you may use, but %v", arg.path, arg.dimension.Name, err)
			return Deny(OutOfScope, "The argument %s. Use a value within your scope.", why).Because("%s", why)
		}
	}
	return nil
}

var (
	errMissing = errors.New("it is missing or empty")
	errShape   = errors.New("the arguments do not have that shape")
)

func (arg scopedArg) check(args *value, scope valueSet, found func(dimension, text string)) (err error) {
	complete := arg.path.walk(args, func(v *value) bool {
		if v == nil {
			if !arg.optional {
				err = errMissing
			}
			return arg.optional
		}
		var text string
		if text, err = arg.dimension.admit(scope, v); err == nil {
			found(arg.dimension.Name, text)
		}
		return err == nil
	})
	if !complete && err == nil {
		return errShape
	}
	return err
}

// ScopedValues returns the values that the call names for each scoped dimension, clean and sorted.
// If optional arguments name none, the tool may work on the whole effective scope, so that is
// returned, which may be Everything.
func (a *Admitted) ScopedValues() Scope {
	if len(a.plan.scoped) == 0 {
		return nil
	}
	values := Scope{}
	_ = a.eachScoped(func(dimension, text string) { values[dimension] = append(values[dimension], text) }) // It has passed before.
	for name, list := range values {
		values[name] = sortedSet(list)
	}
	for _, arg := range a.plan.scoped {
		if name := arg.dimension.Name; values[name] == nil && len(a.Scope[name]) > 0 {
			values[name] = a.Scope[name]
		}
	}
	return values
}

// CanonicalArgs returns the arguments as JSON in which the order of keys, spacing and escapes make
// no difference. Digits do.
func (a *Admitted) CanonicalArgs() []byte { return a.vars.args.canonical() }
