package transcode

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// scalar writes the value that b holds. No bytes at all are the zero value.
func (d *decoder) scalar(f *field, b []byte) error {
	switch f.kind {
	case protoreflect.StringKind:
		return d.text(b)
	case protoreflect.BytesKind:
		d.out = append(base64.StdEncoding.AppendEncode(append(d.out, '"'), b), '"')
	case protoreflect.BoolKind:
		d.out = strconv.AppendBool(d.out, bitsOf(f, b) != 0)
	case protoreflect.EnumKind:
		return d.enum(f, protoreflect.EnumNumber(bitsOf(f, b)))
	case protoreflect.FloatKind:
		d.out = appendFloat(d.out, float64(math.Float32frombits(uint32(bitsOf(f, b)))), 32)
	case protoreflect.DoubleKind:
		d.out = appendFloat(d.out, math.Float64frombits(bitsOf(f, b)), 64)
	default:
		d.out = appendInteger(d.out, f.kind, bitsOf(f, b))
	}
	return nil
}

func bitsOf(f *field, b []byte) uint64 {
	switch {
	case len(b) == 0:
		return 0
	case f.wire == protowire.Fixed32Type:
		return uint64(binary.LittleEndian.Uint32(b))
	case f.wire == protowire.Fixed64Type:
		return binary.LittleEndian.Uint64(b)
	}
	v, _ := protowire.ConsumeVarint(b)
	return v
}

func appendInteger(out []byte, kind protoreflect.Kind, v uint64) []byte {
	bits, signed := integer(kind)
	if bits == 32 {
		v = uint64(uint32(v))
	}
	switch {
	case !signed:
		return strconv.AppendUint(out, v, 10)
	case kind == protoreflect.Sint32Kind || kind == protoreflect.Sint64Kind:
		return strconv.AppendInt(out, protowire.DecodeZigZag(v), 10)
	case bits == 32:
		return strconv.AppendInt(out, int64(int32(v)), 10)
	}
	return strconv.AppendInt(out, int64(v), 10)
}

func appendFloat(out []byte, v float64, bits int) []byte {
	switch {
	case math.IsNaN(v):
		return append(out, `"NaN"`...)
	case math.IsInf(v, 1):
		return append(out, `"Infinity"`...)
	case math.IsInf(v, -1):
		return append(out, `"-Infinity"`...)
	}
	return jsontext.AppendFloat(out, v, bits)
}

func (d *decoder) enum(f *field, n protoreflect.EnumNumber) error {
	value := f.enum.Values().ByNumber(n)
	switch {
	case value != nil && f.isNull():
		d.out = append(d.out, "null"...)
	case value != nil:
		d.out = append(append(append(d.out, '"'), value.Name()...), '"')
	case f.enum.IsClosed() || f.isNull():
		return fmt.Errorf("%s has no value of that number", f.enum.FullName())
	default:
		d.out = strconv.AppendInt(d.out, int64(n), 10)
	}
	return nil
}

func (d *decoder) text(b []byte) (err error) {
	if needsNoEscape(b) {
		d.out = append(append(append(d.out, '"'), b...), '"')
	} else if d.out, err = jsontext.AppendQuote(d.out, b); err != nil {
		return errors.New("the string is not valid UTF-8")
	}
	return nil
}

// needsNoEscape reports whether b is ASCII without controls, quotes or
// backslashes. It reads eight bytes at a time.
func needsNoEscape(b []byte) bool {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; len(b) >= 8; b = b[8:] {
		w := binary.LittleEndian.Uint64(b)
		if (w|(w-ones*' ')|((w^(ones*'"'))-ones)|((w^(ones*'\\'))-ones))&highs != 0 {
			return false
		}
	}
	for _, c := range b {
		if c < ' ' || c > 0x7f || c == '"' || c == '\\' {
			return false
		}
	}
	return true
}
