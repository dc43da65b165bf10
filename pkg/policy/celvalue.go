package policy

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// toCEL presents parsed and decoded JSON to CEL, converting each part only when it is read.
type toCEL struct{}

func (a toCEL) NativeToValue(native any) ref.Val {
	switch n := native.(type) {
	case ref.Val:
		return n
	case *value:
		return n.cel()
	case json.Number:
		return celNumber(string(n))
	case float64:
		return celNumber(strconv.FormatFloat(n, 'g', -1, 64))
	case []any:
		return types.NewDynamicList(a, n)
	case map[string]any:
		return types.NewStringInterfaceMap(a, n)
	default:
		return types.DefaultTypeAdapter.NativeToValue(native)
	}
}

func (v *value) cel() ref.Val {
	switch v.kind {
	case boolKind:
		return types.Bool(v.text == "true")
	case numberKind:
		return celNumber(v.text)
	case stringKind:
		return types.String(v.text)
	case listKind:
		return types.NewList(toCEL{}, v.items)
	case objectKind:
		return celObject{v}
	default:
		return types.NullValue
	}
}

// celObject is a JSON object as a CEL map.
type celObject struct{ object *value }

var _ traits.Mapper = celObject{}

func (o celObject) Find(key ref.Val) (ref.Val, bool) {
	name, ok := key.(types.String)
	if !ok {
		return types.NewErr("the keys of an object are strings, not %s", key.Type().TypeName()), false
	}
	if m := o.object.member(string(name)); m != nil {
		return m.cel(), true
	}
	return nil, false
}

func (o celObject) Get(key ref.Val) ref.Val {
	if v, _ := o.Find(key); v != nil {
		return v
	}
	return types.NewErr("no such key: %v", key)
}

func (o celObject) Contains(key ref.Val) ref.Val {
	v, found := o.Find(key)
	if types.IsError(v) {
		return v
	}
	return types.Bool(found)
}

// keys are sorted, since the order of members must not change a decision.
func (o celObject) keys() traits.Lister { return types.NewStringList(toCEL{}, o.object.keys()) }

func (o celObject) Iterator() traits.Iterator { return o.keys().Iterator() }

func (o celObject) Size() ref.Val               { return types.Int(len(o.object.items)) }
func (o celObject) Type() ref.Type              { return types.MapType }
func (o celObject) Value() any                  { return o.object }
func (o celObject) Equal(other ref.Val) ref.Val { return equal(o, other, new(meter)) }

func (o celObject) ConvertToNative(to reflect.Type) (any, error) {
	return toCEL{}.NativeToValue(o.object.native()).ConvertToNative(to)
}

func (o celObject) ConvertToType(to ref.Type) ref.Val {
	switch to {
	case types.MapType:
		return o
	case types.TypeType:
		return types.MapType
	}
	return types.NewErr("cannot convert an object to %s", to.TypeName())
}

// fromCEL returns the result of an expression as JSON.
func fromCEL(v ref.Val) (*value, error) {
	switch n := v.(type) {
	case types.Null:
		return &value{}, nil
	case types.Bool:
		return &value{kind: boolKind, text: strconv.FormatBool(bool(n))}, nil
	case types.Int, types.Uint, types.Double:
		if f, _ := nearestDouble(n); math.IsNaN(f) || math.IsInf(f, 0) {
			return nil, fmt.Errorf("JSON cannot hold %v", f)
		}
		return &value{kind: numberKind, text: fmt.Sprint(n.Value())}, nil
	case longNumber:
		return &value{kind: numberKind, text: n.text}, nil
	case types.Bytes:
		return &value{kind: stringKind, text: base64.StdEncoding.EncodeToString(n)}, nil
	case traits.Iterable:
		return containerFromCEL(n)
	}
	if text, ok := v.ConvertToType(types.StringType).(types.String); ok {
		return &value{kind: stringKind, text: string(text)}, nil
	}
	return nil, fmt.Errorf("JSON cannot hold a %s", v.Type().TypeName())
}

func containerFromCEL(container traits.Iterable) (*value, error) {
	out := &value{kind: listKind}
	object, isObject := container.(traits.Mapper)
	for it := container.Iterator(); it.HasNext() == types.True; {
		next, key := it.Next(), ""
		if isObject {
			next, key = object.Get(next), fmt.Sprint(next.Value())
		}
		item, err := fromCEL(next)
		if err != nil {
			return nil, err
		}
		item.key = key
		out.items = append(out.items, item)
	}
	if isObject {
		out.kind = objectKind
		slices.SortFunc(out.items, compareKeys)
	}
	return out, nil
}
