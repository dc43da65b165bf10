package yamlfile

import (
	"encoding"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
)

// Decode stores the value in what into points to. Its error is an [Errors] with every fault found.
func (n Node) Decode(into any) error {
	return Join(n.decode(reflect.ValueOf(into).Elem()))
}

func (n Node) decode(v reflect.Value) error {
	switch target := v.Addr().Interface().(type) {
	case Unmarshaler:
		return target.UnmarshalNode(n)
	case encoding.TextUnmarshaler:
		return n.decodeScalar("text", func(text string) error { return target.UnmarshalText([]byte(text)) })
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return n.decode(v.Elem())
	case reflect.Struct:
		return n.decodeStruct(v)
	case reflect.Slice:
		return n.decodeSlice(v)
	case reflect.Map:
		return n.decodeMap(v)
	case reflect.String:
		text, err := n.Text()
		v.SetString(text)
		return err
	case reflect.Bool:
		return n.decodeScalar("true or false", func(text string) error { return setBool(v, text) })
	case reflect.Int, reflect.Int32, reflect.Int64:
		return n.decodeScalar("a whole number", func(text string) error { return setInt(v, text) })
	case reflect.Float64:
		return n.decodeScalar("a number", func(text string) error { return setFloat(v, text) })
	}
	panic("yamlfile: cannot decode into " + v.Type().String())
}

func (n Node) decodeScalar(want string, set func(text string) error) error {
	text, err := n.scalar(want)
	if err != nil {
		return err
	}
	if err := set(text); err != nil {
		return n.Errorf("%w", err)
	}
	return nil
}

func setBool(v reflect.Value, text string) error {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		v.SetBool(true)
	case "false", "no", "off":
		v.SetBool(false)
	default:
		return fmt.Errorf("%q is neither true nor false; write one of those", clip(text))
	}
	return nil
}

func setInt(v reflect.Value, text string) error {
	number, err := strconv.ParseInt(text, 10, v.Type().Bits())
	if err != nil || hasLeadingZero(text) {
		return fmt.Errorf("%q is not a whole number in range; write plain digits with no leading zero, such as 12", clip(text))
	}
	v.SetInt(number)
	return nil
}

func setFloat(v reflect.Value, text string) error {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) || hasLeadingZero(text) {
		return fmt.Errorf("%q is not a number; write one such as 0.75", clip(text))
	}
	v.SetFloat(number)
	return nil
}

// hasLeadingZero reports whether text is like 012, which versions of YAML read as 10 or as 12.
func hasLeadingZero(text string) bool {
	digits := strings.TrimLeft(text, "+-")
	return len(digits) > 1 && digits[0] == '0' && '0' <= digits[1] && digits[1] <= '9'
}

func (n Node) decodeSlice(v reflect.Value) error {
	if !n.IsList() && !n.IsNull() {
		return n.mismatch("a list, such as [a, b]")
	}
	v.Set(reflect.MakeSlice(v.Type(), len(n.raw.Content), len(n.raw.Content)))
	var errs faults
	for i := range n.raw.Content {
		errs.add(n.item(i).decode(v.Index(i)))
	}
	return Join(errs...)
}

func (n Node) decodeMap(v reflect.Value) error {
	v.Set(reflect.MakeMapWithSize(v.Type(), len(n.raw.Content)/2))
	return n.eachEntry(func(entry Node) error {
		value := reflect.New(v.Type().Elem()).Elem()
		err := entry.decode(value)
		v.SetMapIndex(reflect.ValueOf(entry.key).Convert(v.Type().Key()), value)
		return err
	})
}

// eachEntry calls visit for each entry of a mapping, and gathers the errors.
func (n Node) eachEntry(visit func(Node) error) error {
	if !n.IsMapping() && !n.IsNull() {
		return n.mismatch("a mapping, as key: value with a space after the colon")
	}
	var errs faults
	for _, entry := range n.entries() {
		errs.add(visit(entry))
	}
	return Join(errs...)
}

type faults []error

func (f *faults) add(err error) {
	if err != nil {
		*f = append(*f, err)
	}
}
