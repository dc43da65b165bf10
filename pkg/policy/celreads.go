package policy

import (
	"maps"
	"slices"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

// source is a place that the value of a sub-expression may come from. Its path starts with a variable.
type source struct {
	path fieldPath
	// wrapped counts the lists and maps that the expression has built around that place.
	wrapped int
}

// sourcesOf maps the variables of the enclosing loops to their sources.
type sourcesOf map[string][]source

// analysis finds every place that an expression may read. It errs towards too many.
type analysis struct {
	reads []read
	// searched are the sub-expressions that a loop or the operator in runs over.
	searched map[ast.Expr][]source
	// entered are the places from which a field or element is selected.
	entered map[string]bool
	// costly is set if the time to evaluate may grow faster than the input.
	costly bool
}

func analyze(e ast.Expr) *analysis {
	a := &analysis{searched: map[ast.Expr][]source{}, entered: map[string]bool{}}
	a.note(a.trace(e, nil), true)
	return a
}

func (a *analysis) note(sources []source, whole bool) {
	for _, s := range sources {
		a.reads = append(a.reads, read{s.path, whole})
	}
}

// trace returns the sources of e, and notes what e reads on the way.
func (a *analysis) trace(e ast.Expr, locals sourcesOf) []source {
	switch e.Kind() {
	case ast.IdentKind:
		if sources, isLocal := locals[e.AsIdent()]; isLocal {
			return sources
		}
		return []source{{path: fieldPath{globalName(e.AsIdent())}}}
	case ast.SelectKind:
		selected := a.enter(a.trace(e.AsSelect().Operand(), locals), e.AsSelect().FieldName())
		if e.AsSelect().IsTestOnly() {
			return nil
		}
		return selected
	case ast.ListKind:
		return wrap(a.traceAll(e.AsList().Elements(), locals))
	case ast.MapKind:
		return a.traceMap(e.AsMap(), locals)
	case ast.CallKind:
		return a.traceCall(e.AsCall(), locals)
	case ast.ComprehensionKind:
		return a.traceLoop(e.AsComprehension(), locals)
	default:
		return nil
	}
}

// globalName drops the leading dot with which CEL can name a variable that a loop hides.
func globalName(name string) string {
	if name[0] == '.' {
		return name[1:]
	}
	return name
}

func (a *analysis) traceAll(list []ast.Expr, locals sourcesOf) (sources []source) {
	for _, e := range list {
		sources = append(sources, a.trace(e, locals)...)
	}
	return sources
}

func (a *analysis) traceMap(m ast.MapExpr, locals sourcesOf) (sources []source) {
	for _, entry := range m.Entries() {
		a.note(a.trace(entry.AsMapEntry().Key(), locals), true)
		sources = append(sources, a.trace(entry.AsMapEntry().Value(), locals)...)
	}
	return wrap(sources)
}

func wrap(sources []source) []source {
	return mapped(sources, func(s source) source { return source{s.path, s.wrapped + 1} })
}

// enter selects a field or element from sources.
func (a *analysis) enter(sources []source, step string) []source {
	for _, s := range sources {
		if s.wrapped == 0 {
			a.entered[s.path.String()] = true
		}
	}
	return a.descend(sources, step)
}

func (a *analysis) descend(sources []source, step string) []source {
	below := mapped(sources, func(s source) source {
		if s.wrapped > 0 {
			return source{s.path, s.wrapped - 1}
		}
		return source{path: s.path.then(step)}
	})
	a.note(below, false)
	return below
}

func (a *analysis) traceCall(call ast.CallExpr, locals sourcesOf) []source {
	args := call.Args()
	switch call.FunctionName() {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		a.note(a.trace(args[1], locals), true)
		return a.enter(a.trace(args[0], locals), stepOf(args[1]))
	case operators.Conditional:
		a.note(a.trace(args[0], locals), true)
		return a.traceAll(args[1:], locals)
	case operators.In:
		a.note(a.trace(args[0], locals), true)
		a.traceSearch(args[1], stepOf(args[0]), locals)
		return nil
	}
	if call.IsMemberFunction() {
		args = append([]ast.Expr{call.Target()}, args...)
	}
	a.costly = a.costly || (slices.Contains(costlyFunctions, call.FunctionName()) && !all(args[1:], isLiteral))
	sources := a.traceAll(args, locals)
	a.note(sources, true)
	if call.FunctionName() == "first" || call.FunctionName() == "last" {
		return a.descend(sources, each)
	}
	if slices.Contains(passingFunctions, call.FunctionName()) {
		return sources
	}
	return nil
}

var (
	// passingFunctions may return lists or objects from their operands.
	passingFunctions = []string{operators.Add, "dyn", "or", "orValue", "value", "of", "ofNonZeroValue", "unwrap", "unwrapOpt"}
	// costlyFunctions may take time in the product of their operands' sizes.
	costlyFunctions = []string{"matches", "replace", "indexOf", "lastIndexOf", "join"}
)

func isLiteral(e ast.Expr) bool { return e.Kind() == ast.LiteralKind }

// stepOf returns the field that an index names, or each if it is not a literal string.
func stepOf(index ast.Expr) string {
	if isLiteral(index) {
		if name, ok := index.AsLiteral().(types.String); ok {
			return string(name)
		}
	}
	return each
}

// traceSearch notes what the operator in reads of its container: one key, or the elements.
func (a *analysis) traceSearch(container ast.Expr, key string, locals sourcesOf) {
	sources := a.trace(container, locals)
	a.searched[container] = sources
	a.descend(sources, key)
	a.note(slices.DeleteFunc(slices.Clone(sources), isVariable), true)
}

func isVariable(s source) bool { return len(s.path) == 1 && s.wrapped == 0 }

func (a *analysis) traceLoop(loop ast.ComprehensionExpr, outer sourcesOf) []source {
	a.costly = true
	over := a.trace(loop.IterRange(), outer)
	a.searched[loop.IterRange()] = over
	locals := sourcesOf{}
	maps.Copy(locals, outer)
	locals[loop.AccuVar()] = a.trace(loop.AccuInit(), outer)
	locals[loop.IterVar()] = a.descend(over, each)
	a.note(a.trace(loop.LoopCondition(), locals), true)
	locals[loop.AccuVar()] = a.trace(loop.LoopStep(), locals)
	return a.trace(loop.Result(), locals)
}

// expectsList reports whether a search over these sources runs over an argument that nothing in the
// expression treats as an object.
func (a *analysis) expectsList(sources []source) bool {
	return slices.ContainsFunc(sources, func(s source) bool {
		return s.path[0] == "args" && s.wrapped == 0 && !isVariable(s) && !a.entered[s.path.String()]
	})
}
