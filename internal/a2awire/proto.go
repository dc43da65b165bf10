package a2awire

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"

	a2apb "github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// FromProto returns a message of the gRPC binding as JSON, without its unknown fields.
func FromProto(m proto.Message) ([]byte, error) {
	text, err := protojson.Marshal(m)
	if err != nil {
		return nil, err
	}
	value := jsontext.Value(text)
	err = value.Compact()
	return value, err
}

// ToProto is the reverse of FromProto. It fails rather than change a number.
func ToProto(text []byte, into proto.Message) error {
	if err := CheckNumbers(text); err != nil {
		return err
	}
	return protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(text, into)
}

// CheckNumbers fails if JSON text has a number that a double does not tell
// from its neighbours. A2A's gRPC binding has no other kind of number.
func CheckNumbers(text []byte) error {
	for dec := jsontext.NewDecoder(bytes.NewBuffer(text)); dec.PeekKind() != 0; {
		token, err := dec.ReadToken()
		if err != nil {
			return err
		}
		if token.Kind() == '0' && !fitsDouble(token.String()) {
			return fmt.Errorf("A2A's gRPC binding cannot carry the number at %.200q exactly; use a string, or the JSON-RPC binding", dec.StackPointer())
		}
	}
	return nil
}

// fitsDouble is false from 2^53, where whole numbers start to share a double,
// up to 1e21, where they are no longer written out in full.
func fitsDouble(number string) bool {
	f, err := strconv.ParseFloat(number, 64)
	if size := math.Abs(f); err != nil || 1<<53 <= size && size < 1e21 {
		return false
	}
	return digits(number) == digits(strconv.FormatFloat(f, 'e', -1, 64))
}

// digits returns the significant digits of a number.
func digits(number string) string {
	mantissa, _, _ := strings.Cut(strings.ToLower(number), "e")
	return strings.Trim(strings.Replace(mantissa, ".", "", 1), "-0")
}

// Messages returns an empty request and response of a method of the gRPC binding.
func Messages(method string) (request, response proto.Message) {
	service := (&a2apb.Task{}).ProtoReflect().Descriptor().ParentFile().Services().Get(0)
	m := service.Methods().ByName(protoreflect.Name(method))
	return newMessage(m.Input()), newMessage(m.Output())
}

func newMessage(d protoreflect.MessageDescriptor) proto.Message {
	linked, _ := protoregistry.GlobalTypes.FindMessageByName(d.FullName()) // the SDK registers its own
	return linked.New().Interface()
}
