package policy

import (
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

// This file replaces CEL's binary operators. Its own answer false when types differ, which lets
// ["prod"] slip past a rule about "prod", and round integers to doubles to compare the two.

// maxSteps bounds the elements that these operators may look at in one evaluation.
const maxSteps = 4_000_000

// meterName is how an operator finds the meter among the variables. No expression can spell it.
const meterName = "@meter"

// meter counts the work of operators on lists, maps and strings, which CEL's cost limit cannot see.
type meter struct{ steps int }

func (m *meter) spend(steps int) {
	if m.steps += steps; m.steps > maxSteps {
		// This is how CEL's own limit ends an evaluation; Program.Eval returns it as an error.
		panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded, Message: "cost limit exceeded"})
	}
}

type binaryFunc func(a, b ref.Val, m *meter) ref.Val

// strictOperators is a CEL decorator that puts this file's operators in place.
func strictOperators(node interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	call, ok := node.(interpreter.InterpretableCall)
	if ok && call.Function() == overloads.Size {
		return &operator{id: node.ID(), left: call.Args()[0], right: interpreter.NewConstValue(0, types.NullValue), apply: meteredSize}, nil
	}
	if !ok || len(call.Args()) != 2 {
		return node, nil
	}
	left, right := call.Args()[0], call.Args()[1]
	same := equal
	if hasLiteralNull(left) || hasLiteralNull(right) {
		same = equalOrNull
	}
	if apply := operatorFor(call.Function(), same); apply != nil {
		return &operator{id: node.ID(), left: left, right: right, apply: apply}, nil
	}
	return node, nil
}

// operatorFor returns the replacement of an operator, or nil. Same is the equality that it uses.
func operatorFor(function string, same binaryFunc) binaryFunc {
	switch function {
	case operators.Equals:
		return same
	case operators.NotEquals:
		return func(a, b ref.Val, m *meter) ref.Val { return negated(same(a, b, m)) }
	case operators.In:
		return func(a, b ref.Val, m *meter) ref.Val { return among(a, b, same, m) }
	case operators.Less:
		return ordering(func(order int) bool { return order < 0 })
	case operators.LessEquals:
		return ordering(func(order int) bool { return order <= 0 })
	case operators.Greater:
		return ordering(func(order int) bool { return order > 0 })
	case operators.GreaterEquals:
		return ordering(func(order int) bool { return order >= 0 })
	case operators.Add:
		return arithmetic(traits.Adder.Add)
	case operators.Subtract:
		return arithmetic(traits.Subtractor.Subtract)
	case operators.Multiply:
		return arithmetic(traits.Multiplier.Multiply)
	case operators.Divide:
		return arithmetic(traits.Divider.Divide)
	}
	return nil
}

// hasLiteralNull reports whether node is the literal null, or a literal list with null in it.
func hasLiteralNull(node interpreter.InterpretableV2) bool {
	literal, ok := node.(interpreter.InterpretableConst)
	if !ok {
		return false
	}
	if list, ok := literal.Value().(traits.Lister); ok {
		return list.Contains(types.NullValue) == types.True
	}
	return literal.Value() == types.NullValue
}

type operator struct {
	id          int64
	left, right interpreter.InterpretableV2
	apply       binaryFunc
}

func (o *operator) ID() int64 { return o.id }

func (o *operator) Eval(vars interpreter.Activation) ref.Val {
	return interpreter.EvalActivation(vars, o.Exec)
}

func (o *operator) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	a := o.left.Exec(frame)
	if types.IsError(a) {
		return a
	}
	b := o.right.Exec(frame)
	if types.IsError(b) {
		return b
	}
	m, _ := frame.ResolveName(meterName)
	return o.apply(a, b, m.(*meter))
}

// meteredSize is the function size, which has to count a string's characters.
func meteredSize(v, _ ref.Val, m *meter) ref.Val {
	m.spend(textSteps(v))
	if sized, ok := v.(traits.Sizer); ok {
		return sized.Size()
	}
	return types.NewErr("%s has no size", v.Type().TypeName())
}

func mismatch(a, b ref.Val) ref.Val {
	return types.NewErr("cannot compare or combine %s and %s", a.Type().TypeName(), b.Type().TypeName())
}

func negated(v ref.Val) ref.Val {
	if b, ok := v.(types.Bool); ok {
		return !b
	}
	return v
}

func equalOrNull(a, b ref.Val, m *meter) ref.Val {
	if a == types.NullValue || b == types.NullValue {
		return types.Bool(a.Type() == b.Type())
	}
	return equal(a, b, m)
}

func equal(a, b ref.Val, m *meter) ref.Val {
	m.spend(1 + textSteps(a))
	if order, ok := compareNumbers(a, b); ok {
		return types.Bool(order == 0)
	}
	if a.Type().TypeName() != b.Type().TypeName() || a.Type() == types.DoubleType { // A double here is NaN.
		return mismatch(a, b)
	}
	switch x := a.(type) {
	case traits.Lister:
		return equalLists(x, b.(traits.Lister), m)
	case traits.Mapper:
		return equalMaps(x, b.(traits.Mapper), m)
	case *types.Optional:
		if y := b.(*types.Optional); x.HasValue() && y.HasValue() {
			return equal(x.GetValue(), y.GetValue(), m)
		}
	}
	return a.Equal(b)
}

func textSteps(v ref.Val) int {
	text, _ := v.(types.String)
	return len(text) / 64
}

func equalLists(a, b traits.Lister, m *meter) ref.Val {
	size := a.Size().(types.Int)
	result := ref.Val(types.Bool(size == b.Size()))
	for i := types.Int(0); i < size && result == types.True; i++ {
		result = equal(a.Get(i), b.Get(i), m)
	}
	return result
}

func equalMaps(a, b traits.Mapper, m *meter) ref.Val {
	if a.Size() != b.Size() {
		return types.False
	}
	m.spend(int(a.Size().(types.Int)))
	// An error outranks a difference, so that the order of a map's keys does not matter.
	result := types.True
	for keys := a.Iterator(); keys.HasNext() == types.True; {
		key := keys.Next()
		same := ref.Val(types.False)
		if other, found := b.Find(key); found {
			same = equal(a.Get(key), other, m)
		}
		if types.IsError(same) {
			return same
		}
		result = result && same == types.True
	}
	return result
}

// among is the operator in. A match wins; without one, anything that could not be compared is an error.
func among(x, container ref.Val, same binaryFunc, m *meter) ref.Val {
	if object, ok := container.(traits.Mapper); ok {
		if _, isText := x.(types.String); isText && isJSONObject(object) {
			return object.Contains(x)
		}
	}
	iterable, ok := container.(traits.Iterable)
	if !ok {
		return mismatch(x, container)
	}
	result := ref.Val(types.False)
	for items := iterable.Iterator(); items.HasNext() == types.True; {
		switch found := same(x, items.Next(), m); {
		case found == types.True:
			return found
		case found != types.False:
			m.spend(20) // An error is costly to make.
			result = found
		}
	}
	return result
}

func isJSONObject(v ref.Val) bool {
	_, ok := v.(celObject)
	return ok
}

func ordering(holds func(order int) bool) binaryFunc {
	return func(a, b ref.Val, m *meter) ref.Val {
		if order, ok := compareNumbers(a, b); ok {
			return types.Bool(holds(order))
		}
		m.spend(textSteps(a))
		if x, ok := a.(traits.Comparer); ok && a.Type() == b.Type() && a.Type() != types.DoubleType {
			if order, ok := x.Compare(b).(types.Int); ok {
				return types.Bool(holds(int(order)))
			}
		}
		return mismatch(a, b)
	}
}

// arithmetic works in doubles if either operand is one: JSON does not tell 2 from 2.0.
func arithmetic[T any](apply func(T, ref.Val) ref.Val) binaryFunc {
	return func(a, b ref.Val, m *meter) ref.Val {
		x, okA := nearestDouble(a)
		y, okB := nearestDouble(b)
		if okA && okB && (a.Type() == types.DoubleType || b.Type() == types.DoubleType) {
			a, b = types.Double(x), types.Double(y)
		}
		m.spend(textSteps(a) + textSteps(b))
		if operand, ok := a.(T); ok {
			return apply(operand, b)
		}
		return mismatch(a, b)
	}
}
