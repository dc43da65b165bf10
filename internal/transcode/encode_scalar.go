package transcode

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// scalar encodes the next value without a tag, and reports whether it is zero.
func (e *encoder) scalar(f *field) (zero bool, err error) {
	value, err := e.in.ReadValue()
	if err != nil {
		return false, errSyntax
	}
	if f.wire == protowire.BytesType {
		return len(value) == len(`""`), e.text(f, value)
	}
	bits, err := parseBits(f, value)
	e.appendBits(f, bits)
	return bits == 0, err
}

func (e *encoder) text(f *field, value jsontext.Value) error {
	if value.Kind() != '"' {
		return errors.New("must be a string")
	}
	text := unquote(value)
	if f.kind == protoreflect.StringKind {
		e.out = protowire.AppendBytes(e.out, text)
		return nil
	}
	return e.delimited(func() (err error) {
		if e.out, err = base64.StdEncoding.AppendDecode(e.out, text); err != nil {
			return errors.New("must be standard base64, with padding")
		}
		return nil
	})
}

func (e *encoder) appendBits(f *field, bits uint64) {
	switch f.wire {
	case protowire.Fixed32Type:
		e.out = protowire.AppendFixed32(e.out, uint32(bits))
	case protowire.Fixed64Type:
		e.out = protowire.AppendFixed64(e.out, bits)
	default:
		e.out = protowire.AppendVarint(e.out, bits)
	}
}

// key encodes a map's key, which must be spelled as the decoder spells it.
func (e *encoder) key(f *field, key []byte) error {
	e.out = protowire.AppendTag(e.out, f.number, f.wire)
	if f.kind == protoreflect.StringKind {
		e.out = protowire.AppendBytes(e.out, key)
		return nil
	}
	bits, err := parseBits(f, key)
	if err != nil || f.kind != protoreflect.BoolKind && !bytes.Equal(key, appendInteger(nil, f.kind, bits)) {
		return fmt.Errorf("a key is not a plainly written %s", f.kind)
	}
	e.appendBits(f, bits)
	return nil
}

// parseBits gives the wire value of anything but a string, bytes or a message.
func parseBits(f *field, value []byte) (uint64, error) {
	switch f.kind {
	case protoreflect.BoolKind:
		if string(value) != "true" && string(value) != "false" {
			return 0, errors.New("must be true or false")
		}
		return protowire.EncodeBool(value[0] == 't'), nil
	case protoreflect.EnumKind:
		return parseEnum(f, value)
	case protoreflect.FloatKind:
		v, err := parseFloat(value, 32)
		return uint64(math.Float32bits(float32(v))), err
	case protoreflect.DoubleKind:
		v, err := parseFloat(value, 64)
		return math.Float64bits(v), err
	case protoreflect.Sint32Kind, protoreflect.Sint64Kind:
		v, err := parseInteger(f.kind, value)
		return protowire.EncodeZigZag(int64(v)), err
	}
	return parseInteger(f.kind, value)
}

func parseInteger(kind protoreflect.Kind, value []byte) (v uint64, err error) {
	if bytes.ContainsAny(value, ".eE") { // 5.0 and 1e3 are whole numbers too
		if f, err := strconv.ParseFloat(string(value), 64); err == nil && f == math.Trunc(f) && math.Abs(f) < 1<<53 {
			value = strconv.AppendInt(nil, int64(f), 10)
		}
	}
	if bits, signed := integer(kind); signed {
		var n int64
		n, err = strconv.ParseInt(string(value), 10, bits)
		v = uint64(n)
	} else {
		v, err = strconv.ParseUint(string(value), 10, bits)
	}
	if err != nil {
		return 0, fmt.Errorf("must be a whole number, without quotes, that fits %s", kind)
	}
	return v, nil
}

func parseFloat(value []byte, bits int) (float64, error) {
	switch string(value) {
	case `"NaN"`:
		return math.Float64frombits(0x7ff8 << 48), nil
	case `"Infinity"`:
		return math.Inf(1), nil
	case `"-Infinity"`:
		return math.Inf(-1), nil
	}
	v, err := strconv.ParseFloat(string(value), bits)
	if err != nil {
		return 0, fmt.Errorf("must be a number, without quotes, that fits %d bits", bits)
	}
	if bits == 64 && math.Abs(v) >= 1<<53 && losesDigits(value, v) {
		return 0, errors.New("a double cannot hold this whole number exactly")
	}
	return v, nil
}

// losesDigits reports whether value is written as an integer, perhaps an ID,
// that is neither v nor the shortest spelling of v.
func losesDigits(value []byte, v float64) bool {
	return !bytes.ContainsAny(value, ".eE") &&
		string(value) != strconv.FormatFloat(v, 'f', 0, 64) && string(value) != strconv.FormatFloat(v, 'f', -1, 64)
}

func parseEnum(f *field, value []byte) (uint64, error) {
	switch {
	case f.isNull():
		if string(value) == "null" {
			return 0, nil
		}
		return 0, errors.New("must be null")
	case value[0] == '"':
		if named := f.enum.Values().ByName(protoreflect.Name(unquote(value))); named != nil {
			return uint64(named.Number()), nil
		}
	case !f.enum.IsClosed():
		if n, err := parseInteger(f.kind, value); err == nil && f.enum.Values().ByNumber(protoreflect.EnumNumber(n)) == nil {
			return n, nil
		}
	}
	return 0, fmt.Errorf("must be the name of a value of %s", f.enum.FullName())
}
