package transcode

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"
)

// randomWire writes fields in any order and any number of times, as no
// ordinary encoder would.
func randomWire(r *rand.Rand, m *message, depth int) (out []byte) {
	for range r.IntN(12 - 3*depth) {
		f := m.fields[r.IntN(len(m.fields))]
		switch {
		case f.message != nil && (depth == 3 || f.message.form == formAny):
		case f.packable() && r.IntN(2) == 0:
			out = append(out, nest(f.number, append(randomValue(r, f, depth), randomValue(r, f, depth)...))...)
		default:
			out = append(protowire.AppendTag(out, f.number, f.wire), randomValue(r, f, depth)...)
		}
	}
	return out
}

func randomValue(r *rand.Rand, f *field, depth int) []byte {
	bits := []uint64{0, 1, math.MaxUint64, r.Uint64(), r.Uint64() >> 40}[r.IntN(5)]
	switch {
	case f.wire == protowire.StartGroupType:
		return protowire.AppendGroup(nil, f.number, randomWire(r, f.message, depth+1))
	case f.message != nil:
		return protowire.AppendBytes(nil, randomWire(r, f.message, depth+1))
	case f.wire == protowire.BytesType:
		return protowire.AppendString(nil, strings.Repeat("a", r.IntN(3)*r.IntN(70))+[]string{"", "\"", "\\", "\x1f", "é", "\x7f"}[r.IntN(6)])
	case f.wire == protowire.Fixed32Type:
		return protowire.AppendFixed32(nil, uint32(bits))
	case f.wire == protowire.Fixed64Type:
		return protowire.AppendFixed64(nil, bits)
	}
	return protowire.AppendVarint(nil, bits)
}

// agrees checks that, if data is accepted, protobuf's own decoder reads the same
// message from it and from its re-encoding.
func (f *fixture) agrees(t *testing.T, data []byte) (accepted bool) {
	text, err := f.Request.ToJSON(data)
	if err != nil {
		return false
	}
	back, err := f.Request.ToWire(text)
	if err != nil || !jsontext.Value(text).IsValid() || !bytes.Equal(text, must(f.Request.ToJSON(back))) {
		t.Fatalf("%x gave %s, which does not come back: %v", data, text, err)
	}
	// The library also reads values that were replaced, and compares an Any by its bytes.
	if want, err := f.parse(data); err == nil && !bytes.Contains(text, []byte(typeKey)) && !proto.Equal(want, must(f.parse(back))) {
		t.Fatalf("%x gave %s, but is %v", data, text, want)
	}
	return true
}

func TestAgreesWithTheProtobufLibrary(t *testing.T) {
	f, r, accepted := load(t, "Everything"), rand.New(rand.NewPCG(1, 2)), 0
	const runs = 5000
	for range runs {
		if f.agrees(t, randomWire(r, f.Request.root, 0)) {
			accepted++
		}
	}
	if accepted < runs/3 {
		t.Errorf("only %d of %d messages were accepted", accepted, runs)
	}
}

func FuzzToWire(f *testing.F) {
	fix := load(f, "Everything")
	f.Add([]byte(`{"any":{"@type":"type.googleapis.com/shop.All","value":[{"a":null}]},"blobs":{"1":"eA=="},"took":"1s","modes":[7]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if data, err := fix.Request.ToWire(text); err == nil {
			fix.agrees(t, data)
		}
	})
}

// BenchmarkRoundTrip goes from the wire to JSON and back, beside protojson.
func BenchmarkRoundTrip(b *testing.B) {
	f := load(b, "Place")
	for name, text := range map[string]string{
		"256B":       fmt.Sprintf(`shop_id: %q id: 7 mode: MODE_FORCE lines {sku: "a" count: 2}`, strings.Repeat("x", 230)),
		"1MiB-text":  fmt.Sprintf(`shop_id: %q`, strings.Repeat("x", 1<<20)),
		"1MiB-bytes": fmt.Sprintf(`blob: %q`, strings.Repeat("x", 1<<20)),
		"1MiB-rows":  strings.Repeat(`lines {sku: "0123456789" count: 2}`, 1<<16),
	} {
		data := f.wire(text)
		b.Run(name+"/direct", func(b *testing.B) {
			for b.Loop() {
				must(f.Request.ToWire(must(f.Request.ToJSON(data))))
			}
		})
		b.Run(name+"/protojson", func(b *testing.B) {
			for b.Loop() {
				text := must(protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(must(f.parse(data))))
				m := dynamicpb.NewMessage(f.desc.Input())
				must(proto.Marshal(must(m, protojson.Unmarshal(text, m))))
			}
		})
	}
}
