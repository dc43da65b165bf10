package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Replay decides a logged call again, by the checks of the serving side. It takes the arguments and
// facts from e, not from req. The log does not hold definitions, so it supposes that the service
// advertises the tool as pinned, and that the arguments fit the announced schema. It fails, saying
// why, if the answer depends on something that the log did not keep.
func (p *Policy) Replay(req *Request, e Evidence) (Decision, error) {
	admitted := new(Admitted)
	if d := admitted.open(p, req, p.Suppose(req.Service, "", []Definition{{Name: req.Tool}})); d != nil {
		return d.Decision(), nil
	}
	args, err := parseArguments(e.Args)
	if err != nil {
		return Decision{}, fmt.Errorf("the logged arguments cannot be read: %w", err)
	}
	admitted.vars.args = args
	if d, err := admitted.readmit(e.Gaps); err != nil {
		return Decision{}, err
	} else if d != nil {
		return d.Decision(), nil
	}
	facts, err := admitted.loggedFacts(e)
	if err != nil {
		return Decision{}, err
	}
	return admitted.Decide(facts), nil
}

// readmit runs checks 10 to 12 on logged arguments.
func (a *Admitted) readmit(gaps Gaps) (*Denial, error) {
	if err := gaps.check("args", a.plan.decisive); err != nil {
		return nil, err
	}
	invalid := a.plan.named.checkSpelling(a.vars.args)
	if whole := gaps.check("args", &pathTree{whole: true}) == nil; whole {
		invalid = a.plan.checkArguments(a.vars.args)
	} else if len(a.plan.schemas) > 0 && gaps.Schemas != a.plan.schemasDigest {
		return nil, errors.New("the schema needs all the arguments, and the log kept only some")
	}
	if invalid != nil {
		return a.invalidArguments(invalid), nil
	}
	return a.confine(), nil
}

// check fails if reads, which are of the named variable, touch something that was withheld.
func (g Gaps) check(variable string, reads *pathTree) error {
	for _, text := range g.Withheld {
		if path := strings.Split(text, "."); path[0] == variable && reads.touches(path[1:]) {
			return fmt.Errorf("the log did not keep %s", quoted(strings.TrimSuffix(text, "."+presence)))
		}
	}
	return nil
}

func (a *Admitted) loggedFacts(e Evidence) ([]Fact, error) {
	logged, err := parseArguments(e.Facts)
	if err != nil {
		return nil, fmt.Errorf("the logged facts cannot be read: %w", err)
	}
	facts := a.Facts()
	for i, f := range facts {
		if v := logged.member(f.Name); v != nil {
			facts[i].Result = v.appendJSON(nil)
		} else if slices.Contains(e.Gaps.Withheld, "facts."+f.Name) {
			facts[i].Result = []byte("null") // It was fetched, and check refuses any reading of it.
		} else {
			return nil, fmt.Errorf("the log has no fact %s", f.Name)
		}
	}
	return facts, e.Gaps.check("facts", a.plan.factReads)
}
