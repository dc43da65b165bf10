package policy

import (
	"errors"
	"fmt"
	"strings"

	"github.com/postern/postern/internal/yamlfile"
)

// Fact is a call that the gate must make to the same service before a decision. The gate sets
// Result or Err.
type Fact struct {
	Name string
	// Tool is the bare name of a read-only tool, and Args its arguments as JSON.
	Tool string
	Args []byte
	// Result is the tool's structured result as JSON.
	Result []byte
	Err    error
	// Unanswered says that Err is no answer of the tool, so that other arguments would not help.
	Unanswered bool
}

type fact struct {
	name string
	tool word
	args []factArg
}

type factArg struct {
	name  string
	value *expression
}

func (c *compiler) fact(e yamlfile.Entry[factSpec]) *fact {
	args := mapped(e.Value.Args, func(arg yamlfile.Entry[word]) factArg {
		return factArg{arg.Key, c.expression(arg.Value, beforeFacts)}
	})
	return &fact{name: e.Key, tool: e.Value.Tool, args: args}
}

// checkFacts checks that facts come from read-only tools, and that expressions name only facts that exist.
func (c *compiler) checkFacts() {
	providers := map[string][]string{}
	for _, t := range c.policy.tools {
		for _, f := range t.facts {
			providers[f.name] = append(providers[f.name], t.pattern)
			c.checkFactTool(t.pattern, f.tool)
		}
	}
	for _, t := range c.policy.tools {
		c.checkFactNames(t.risk.readsOf("facts"), []string{t.pattern}, providers, t.pos)
	}
	for _, r := range c.policy.rules {
		c.checkFactNames(append(r.when.readsOf("facts"), r.message.readsOf("facts")...), r.tools, providers, r.pos)
	}
}

func (c *compiler) checkFactTool(pattern string, tool word) {
	service, _, oneService := strings.Cut(pattern, "/")
	switch {
	case !oneService:
		c.fail(tool.Pos, "facts come from one service, but %q spans several; write SERVICE/*", pattern)
	case !c.policy.Settings(service, tool.Value).ReadOnly:
		c.fail(tool.Pos, "facts need the bare name of a read-only tool of %s; if %q only reads, set read_only: true under tools: %[1]s/%[2]s", service, tool.Value)
	}
}

func (c *compiler) checkFactNames(reads []read, tools []string, providers map[string][]string, at yamlfile.Pos) {
	reported := map[string]bool{each: true}
	for _, r := range reads {
		if len(r.path) == 0 || reported[r.path[0]] {
			continue
		}
		name := r.path[0]
		reported[name] = true
		if providers[name] == nil {
			unknown(c, "fact", word{Value: name, Pos: at}, providers)
		} else if !anyOverlap(providers[name], tools) {
			c.fail(at, "the fact %q is not fetched for %s; add it to the facts of that tool", name, strings.Join(tools, ", "))
		}
	}
}

// arguments evaluates the arguments of a fact's call.
func (f *fact) arguments(vars *variables) ([]byte, error) {
	args := &value{kind: objectKind}
	for _, arg := range f.args {
		v, err := arg.value.json(vars)
		if err != nil {
			return nil, fmt.Errorf("argument %s: %w", arg.name, err)
		}
		v.key = arg.name
		args.items = append(args.items, v)
	}
	return args.appendJSON(nil), nil
}

// Facts returns the calls to make before Decide. They do not depend on each other. One whose
// arguments cannot be computed is left out, and Decide counts it as failed.
func (a *Admitted) Facts() []Fact {
	var facts []Fact
	for _, f := range a.plan.facts {
		if args, err := f.arguments(&a.vars); err == nil {
			facts = append(facts, Fact{Name: f.name, Tool: f.tool.Value, Args: args})
		}
	}
	return facts
}

// parseFacts returns an object of the facts that were fetched, and the first failure among the rest.
func (a *Admitted) parseFacts(fetched []Fact) (facts *value, failure error) {
	if len(a.plan.facts) == 0 {
		return nil, nil
	}
	facts = &value{kind: objectKind}
	for _, f := range a.plan.facts {
		if v, err := f.valueIn(fetched, &a.vars); err == nil {
			v.key = f.name
			facts.items = append(facts.items, v)
		} else if failure == nil {
			for _, arg := range f.args { // A tool's error may quote what it was given.
				err = a.discreet(arg.value, err)
			}
			failure = fmt.Errorf("fact %s: %w", f.name, err)
		}
	}
	return facts, failure
}

func (f *fact) valueIn(fetched []Fact, vars *variables) (*value, error) {
	for _, got := range fetched {
		if got.Name == f.name && got.Err != nil {
			return nil, got.Err
		} else if got.Name == f.name {
			return parseJSON(got.Result)
		}
	}
	if _, err := f.arguments(vars); err != nil {
		return nil, err
	}
	return nil, errors.New("it was not fetched")
}
