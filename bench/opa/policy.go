package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/metrics"
	"github.com/open-policy-agent/opa/v1/rego"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
)

//go:embed authz.rego
var module string

type object = map[string]any

type policy struct{ query rego.PreparedEvalQuery }

// prepare keeps the data as parsed values, which spares each decision their conversion.
func prepare(moreRules string, agents, roles object) (policy, error) {
	store := inmem.NewFromObjectWithOpts(object{"agents": agents, "roles": roles}, inmem.OptReturnASTValuesOnRead(true))
	query, err := rego.New(rego.Query("data.authz.allow"), rego.Module("authz.rego", module+moreRules), rego.Store(store)).
		PrepareForEval(context.Background())
	return policy{query}, err
}

func (p policy) allows(ctx context.Context, input ast.Value) (bool, error) {
	results, err := p.query.Eval(ctx, rego.EvalParsedInput(input), rego.EvalMetrics(metrics.NoOp()))
	return results.Allowed(), err
}

func agent(role, shop string) object {
	return object{"roles": []any{role}, "shops": object{shop: true}}
}

func role(service string) object { return object{"services": object{service: true}} }

// fleet mirrors the policy of BenchmarkDecision in pkg/policy, with rules in the form that OPA indexes.
func fleet(n int) (policy, error) {
	var rules strings.Builder
	agents, roles := object{}, object{}
	for i := range n {
		name := fmt.Sprint("role", i%100)
		agents[fmt.Sprint("spiffe://td/agent", i)], roles[name] = agent(name, "shop-A"), role("svc")
		fmt.Fprintf(&rules, "deny if { input.tool == \"t%d\"; input.args.amount > %d }\n", i, 1000+i)
		fmt.Fprintf(&rules, "deny if { input.tool == \"t%d\"; input.args.currency != \"EUR\" }\n", i)
	}
	return prepare(rules.String(), agents, roles)
}

func fleetCall(amount int) ast.Value {
	args := object{"shop": "shop-A", "order": "O-17", "amount": amount, "currency": "EUR"}
	return ast.MustInterfaceToValue(object{"subject": "spiffe://td/agent0", "service": "svc", "tool": "t0", "args": args})
}

func timeDecision(agents, span string) error {
	n, badCount := strconv.Atoi(agents)
	length, badSpan := time.ParseDuration(span)
	p, err := fleet(n)
	if err := errors.Join(badCount, badSpan, err); err != nil {
		return err
	}
	if allowed, err := p.allows(context.Background(), fleetCall(1001)); allowed || err != nil {
		return errors.Join(errors.New("too large an amount was not denied"), err)
	}
	input, began, decisions := fleetCall(420), time.Now(), 0
	for ; decisions == 0 || time.Since(began) < length; decisions++ {
		if allowed, err := p.allows(context.Background(), input); !allowed {
			return errors.Join(errors.New("a good call was not allowed"), err)
		}
	}
	fmt.Println(time.Since(began).Nanoseconds() / int64(decisions))
	return nil
}
