package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/ext"
)

// maxCost is the limit on one evaluation, in CEL's units: about one for each operation.
const maxCost = 1_000_000

// stage is the point in a call at which an expression runs. Each has the variables of those before it.
type stage int

const (
	beforeFacts stage = iota
	beforeRisk
	beforeRules
	afterResult
)

// lateVariables are those that the first stage does not have.
var lateVariables = map[string]stage{"facts": beforeRisk, "risk": beforeRules, "result": afterResult}

// fixedFields are the fields of the variables that have a fixed shape.
var fixedFields = map[string][]string{
	"caller":   {"name", "subject", "roles"},
	"user":     {"id", "issuer", "roles", "portal", "claims"},
	"contract": {"task", "goal", "issuer", "holder", "tools", "forbidden", "scope", "read_scope"},
}

const listOnly = "@list"

var celEnv = sync.OnceValues(func() (*cel.Env, error) {
	object := cel.MapType(cel.StringType, cel.DynType)
	return cel.NewEnv(
		cel.Variable("args", object), cel.Variable("facts", object), cel.Variable("caller", object),
		cel.Variable("user", cel.DynType), cel.Variable("contract", cel.DynType),
		cel.Variable("risk", cel.DynType), cel.Variable("result", cel.DynType),
		cel.Variable("scope", cel.MapType(cel.StringType, cel.ListType(cel.StringType))),
		cel.Variable("tool", cel.StringType), cel.Variable("now", cel.TimestampType),
		cel.Function(listOnly, cel.Overload("list_only", []*cel.Type{cel.DynType}, cel.DynType, cel.UnaryBinding(requireList))),
		cel.Function("keys", cel.MemberOverload("object_keys", []*cel.Type{cel.DynType}, cel.ListType(cel.DynType), cel.UnaryBinding(keysOf))),
		cel.OptionalTypes(), ext.Strings(),
		cel.CrossTypeNumericComparisons(true), cel.EnableErrorOnBadPresenceTest(true), cel.EnableIdentifierEscapeSyntax(),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
	)
})

func requireList(v ref.Val) ref.Val {
	if v.Type() != types.ListType {
		return types.NewErr("expected a list, not %s (for the keys of an object, write .keys())", v.Type().TypeName())
	}
	return v
}

func keysOf(v ref.Val) ref.Val {
	if object, ok := v.(celObject); ok {
		return object.keys()
	}
	object, ok := v.(traits.Mapper)
	if !ok {
		return types.NewErr("%s has no keys", v.Type().TypeName())
	}
	var keys []ref.Val
	for it := object.Iterator(); it.HasNext() == types.True; {
		keys = append(keys, it.Next())
	}
	return types.NewRefValList(toCEL{}, keys)
}

// expression is compiled CEL.
type expression struct {
	source  string
	program cel.Program
	output  *cel.Type
	// reads are the places that it may read. Each path starts with a variable.
	reads []read
}

// compileExpression compiles CEL that will run at the given stage.
func compileExpression(source string, at stage) (*expression, error) {
	env, err := celEnv()
	if err != nil {
		return nil, err
	}
	parsed, issues := env.Parse(source)
	if issues.Err() != nil {
		return nil, firstIssue(issues)
	}
	found := analyze(parsed.NativeRep().Expr())
	guardLists(parsed.NativeRep(), found)
	checked, issues := env.Check(parsed)
	if issues.Err() != nil {
		return nil, firstIssue(issues)
	}
	if err := checkReads(found.reads, at); err != nil {
		return nil, err
	}
	options := []cel.ProgramOption{cel.CustomDecoratorV2(strictOperators), cel.EvalOptions(cel.OptOptimize)}
	if found.costly {
		options = append(options, cel.CostLimit(maxCost))
	}
	program, err := env.Program(checked, options...)
	return &expression{source: source, program: program, output: checked.OutputType(), reads: found.reads}, err
}

func (e *expression) mayGive(kinds ...*cel.Type) bool {
	return e.output.IsExactType(cel.DynType) || slices.ContainsFunc(kinds, e.output.IsExactType)
}

func firstIssue(issues *cel.Issues) error {
	issue := issues.Errors()[0]
	message := strings.TrimSuffix(issue.Message, " (in container '')")
	if strings.HasPrefix(message, "undeclared reference") {
		message += "; the variables are args, tool, caller, user, scope, contract, facts, risk, now and result"
	}
	return fmt.Errorf("%s (at character %d)", message, max(issue.Location.Column(), 0)+1)
}

// guardLists makes it an error to search an object where the expression expects a list. CEL would
// search its keys instead, so {"0": "prod"} would slip past a rule about ["prod"].
func guardLists(tree *ast.AST, found *analysis) {
	factory, id := ast.NewExprFactory(), ast.MaxID(tree)
	for e, sources := range found.searched {
		if found.expectsList(sources) {
			id++
			inner := factory.NewUnspecifiedExpr(id)
			inner.SetKindCase(e)
			e.SetKindCase(factory.NewCall(e.ID(), listOnly, inner))
		}
	}
}

func checkReads(reads []read, at stage) error {
	for _, r := range reads {
		name := r.path[0]
		if lateVariables[name] > at {
			return fmt.Errorf("%s is not known yet when this is evaluated", name)
		}
		if fields := fixedFields[name]; fields != nil && len(r.path) > 1 && r.path[1] != each && !slices.Contains(fields, r.path[1]) {
			return fmt.Errorf("%s has no field %q; it has %s", name, r.path[1], strings.Join(fields, ", "))
		}
	}
	return nil
}

// readsOf returns what e reads of one variable, by paths that start below it. A nil e reads nothing.
func (e *expression) readsOf(variable string) (reads []read) {
	if e == nil {
		return nil
	}
	for _, r := range e.reads {
		if r.path[0] == variable {
			reads = append(reads, read{r.path[1:], r.whole})
		}
	}
	return reads
}

func (e *expression) evaluate(vars *variables) (ref.Val, error) {
	vars.meter = meter{}
	out, _, err := e.program.Eval(vars)
	return out, err
}

var errNotBoolean = errors.New("the condition is not true or false")

// holds evaluates a condition.
func (e *expression) holds(vars *variables) (bool, error) {
	out, err := e.evaluate(vars)
	if _, isBool := out.(types.Bool); err == nil && !isBool {
		err = errNotBoolean
	}
	return out == types.True, err
}

// json evaluates e and returns its value as JSON.
func (e *expression) json(vars *variables) (*value, error) {
	out, err := e.evaluate(vars)
	if err != nil {
		return nil, err
	}
	return fromCEL(out)
}
