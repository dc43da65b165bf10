package transcode

import (
	"bytes"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// fixture is one method of testdata/shop.proto, with protobuf's own view of it.
type fixture struct {
	*Method
	api   *API
	desc  protoreflect.MethodDescriptor
	cut   []byte
	types *dynamicpb.Types
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func load(t testing.TB, name string) *fixture {
	compiler := protocompile.Compiler{
		Resolver:       protocompile.WithStandardImports(&protocompile.SourceResolver{ImportPaths: []string{"testdata"}}),
		SourceInfoMode: protocompile.SourceInfoStandard,
	}
	shop := must(compiler.Compile(t.Context(), "shop.proto"))[0]
	files := must(Merge([][]byte{must(Set(shop))}))
	f := &fixture{api: NewAPI(files), types: dynamicpb.NewTypes(files)}
	f.desc = must(files.FindDescriptorByName(protoreflect.FullName("shop.Shop." + name))).(protoreflect.MethodDescriptor)
	f.cut = must(f.api.Cut(f.desc))
	f.Method = must(Load(f.cut, "shop.Shop."+name))
	return f
}

func (f *fixture) wire(text string) []byte {
	m := dynamicpb.NewMessage(f.desc.Input())
	return must(proto.Marshal(must(m, prototext.UnmarshalOptions{Resolver: f.types}.Unmarshal([]byte(text), m))))
}

func (f *fixture) parse(data []byte) (proto.Message, error) {
	m := dynamicpb.NewMessage(f.desc.Input())
	return m, proto.UnmarshalOptions{Resolver: f.types}.Unmarshal(data, m)
}

func nest(number protowire.Number, data []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), data)
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func TestPolicySeesOneSpellingAndTheServerTheSameMessage(t *testing.T) {
	f := load(t, "Everything")
	schema := compileSchema(must(f.api.Schema(f.desc.Input())))
	for text, want := range map[string]string{
		``:                                     `"text":"","blob":"","mode":"MODE_UNSPECIFIED","numbers":[],`,
		`i64: 9007199254740993`:                `"i64":9007199254740993,`,
		`u64: 18446744073709551615`:            `"u64":18446744073709551615,`,
		`single: nan real: -inf`:               `"single":"NaN","real":"-Infinity"`,
		`single: 0.1 real: -0`:                 `"single":0.1,"real":-0,`,
		`mode: MODE_HARD maybe: 0`:             `"mode":"MODE_FORCE","maybe":0,`,
		`text: "a long \"quoted\" é\n"`:        `"text":"a long \"quoted\" é\n"`,
		`word: ""`:                             `"word":""}`,
		`lines {key: "b"} lines {key: "a"}`:    `{"a":{"sku":"","count":0},"b":{`,
		`blobs {key: -1 value: "x"}`:           `{"-1":"eA=="}`,
		`old {}`:                               `"old":{"part":[],"counts":[]}`,
		`old {Part {name: "p"} limit: 50}`:     `"old":{"limit":50,"part":[{"name":"p"}],`,
		`old {[legacy.note]: "n"}`:             `"[legacy.note]":"n"`,
		`at {seconds: 1} took {nanos: -1000}`:  `"at":"1970-01-01T00:00:01Z","took":"-0.000001s"`,
		`wrapped {} mask {paths: "shop_id"}`:   `"wrapped":0,"mask":{"paths":["shop_id"]}`,
		`value {null_value: NULL_VALUE} any{}`: `"any":{},"value":null`,
		`object {fields {key: "k" value {list_value {values {number_value: 1} values {string_value: "NaN"}}}}}`: `"object":{"k":[1,"NaN"]}`,
		`any {[type.googleapis.com/shop.Payload] {n: 2}}`:                                                       `"any":{"@type":"type.googleapis.com/shop.Payload","n":2}`,
		`any {[type.googleapis.com/google.protobuf.Duration] {seconds: 2}}`:                                     `Duration","value":"2s"}`,
	} {
		data := f.wire(text)
		got := must(f.Request.ToJSON(data))
		if !strings.Contains(string(got), want) {
			t.Errorf("%s: got %s, want it to hold %s", text, got, want)
		}
		if back := must(f.Request.ToWire(got)); !proto.Equal(must(f.parse(back)), must(f.parse(data))) {
			t.Errorf("%s: came back as %v", text, must(f.parse(back)))
		}
		if err := schema.Validate(must(jsonschema.UnmarshalJSON(bytes.NewReader(got)))); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func compileSchema(text []byte) *jsonschema.Schema {
	c := jsonschema.NewCompiler()
	return must(must(c, c.AddResource("urn:schema", must(jsonschema.UnmarshalJSON(bytes.NewReader(text))))).Compile("urn:schema"))
}

func TestRefusesWireThatPolicyCannotRead(t *testing.T) {
	f := load(t, "Everything")
	unknown := []byte{0xf8, 0x7f, 1}
	anyOf := func(url string, payload []byte) []byte {
		return nest(100, append(nest(1, []byte(url)), nest(2, payload)...))
	}
	var deep, deepAny []byte
	for range maxDepth + 1 {
		deep = nest(18, deep)
	}
	for range maxAnyDepth + 1 {
		deepAny = anyOf(typePrefix+"shop.All", deepAny)
	}
	for want, data := range map[string][]byte{
		"shop.All has no field numbered 2047":  unknown,
		"child.line: shop.Line has no field":   nest(18, nest(27, unknown)),
		"lines: shop.Line has no field":        nest(23, nest(2, unknown)),
		"LinesEntry has no field":              nest(23, unknown),
		"any: shop.Payload has no field":       anyOf(typePrefix+"shop.Payload", unknown),
		"google.protobuf.Timestamp has no":     nest(101, unknown),
		"do not define":                        anyOf(typePrefix+"shop.WipeRequest", nil),
		"must start with":                      anyOf("example.org/shop.Payload", nil),
		"i32: wire type 2":                     nest(1, nil),
		"text: the string is not valid UTF-8":  nest(14, []byte{0xff}),
		"old.colour: legacy.Old.Colour has no": nest(29, []byte{0x10, 7}),
		"not a well-formed":                    {0x72, 5, 'a'},
		"has no kind":                          nest(104, nil),
		"cannot hold NaN":                      f.wire(`value {number_value: nan}`),
		"out of range":                         f.wire(`at {nanos: -1}`),
		"more than 128 deep":                   deep,
		"an Any is nested":                     deepAny,
		"fields and elements":                  bytes.Repeat([]byte{8, 1}, maxRecords+1),
		"over 8 MiB":                           nest(22, make([]byte, 1<<20)),
	} {
		_, err := f.Request.ToJSON(data)
		wantError(t, err, want)
	}
}

func TestRefusesSecondSpellings(t *testing.T) {
	_, err := load(t, "Place").Request.ToWire([]byte(`{"shopId":"a"}`))
	wantError(t, err, `write "shop_id"`)
	f := load(t, "Everything")
	for text, want := range map[string]string{
		`{"Text":"a"}`:                 "no field",
		`{"text":"a","t\u0065xt":"b"}`: "given once",
		`{"i64":"5"}`:                  "i64: must be a whole number",
		`{"i32":2147483648}`:           "fits int32",
		`{"u32":-1}`:                   "fits uint32",
		`{"i32":1.5}`:                  "whole number",
		`{"real":"5"}`:                 "without quotes",
		`{"single":1e39}`:              "fits 32 bits",
		`{"value":9007199254740993}`:   "exactly",
		`{"mode":1}`:                   "the name of a value",
		`{"mode":"mode_force"}`:        "the name of a value",
		`{"flag":"true"}`:              "true or false",
		`{"text":null}`:                "must be a string",
		`{"child":null}`:               "must be an object",
		`{"texts":"a"}`:                "must be a list",
		`{"blob":"_-8"}`:               "base64",
		`{"blobs":{"01":""}}`:          "plainly written",
		`{"blobs":{"":""}}`:            "plainly written",
		`{"word":"","big":1}`:          "only one of word and big",
		`{"took":"1m"}`:                `such as "90s"`,
		`{"any":{"n":1}}`:              "must start with",
		`{"@type":"x"}`:                "no field",
		`{"i32":"[REDACTED]"}`:         "whole number",
		`{} {}`:                        "well-formed",
		`{"texts":["a"`:                "well-formed",
		`{"any":{"x":1,"@type":"type.googleapis.com/shop.Payload"}}`: `no field "x"`,
		`{"value":` + strings.Repeat("[", 200):                       "deep",
	} {
		_, err := f.Request.ToWire([]byte(text))
		wantError(t, err, want)
	}
}

func TestCanonicalIsWhatTheServerDecodes(t *testing.T) {
	got := must(load(t, "Place").Request.Canonical([]byte(`{"price":16777217, "mode":"MODE_HARD", "id":1e3, "lines":[{}]}`)))
	const want = `{"shop_id":"","id":1000,"mode":"MODE_FORCE","price":16777216,"lines":[{"sku":"","count":0}],"blob":""}`
	if string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestRedactedValuesThatAreNotTextAreLeftOut(t *testing.T) {
	f := load(t, "Everything")
	got := must(f.Response.RedactedToWire([]byte(strings.ReplaceAll(
		`{"i64":X,"text":X,"blob":X,"child":X,"texts":X,"numbers":[1,X],"blobs":{X:""},"at":X,"value":X,"mode":"MODE_FORCE"}`, "X", `"[REDACTED]"`))))
	want := f.wire(`text: "[REDACTED]" numbers: 1 value {string_value: "[REDACTED]"} mode: MODE_FORCE`)
	if !proto.Equal(must(f.parse(got)), must(f.parse(want))) {
		t.Errorf("got %v", must(f.parse(got)))
	}
}

func TestAWellKnownTypeAtTheTopIsAnObject(t *testing.T) {
	if got := must(load(t, "Old").Response.ToJSON(nest(1, []byte("a")))); string(got) != `{"value":"a"}` {
		t.Errorf("got %s", got)
	}
}

func TestCutTellsNothingOfOtherMethods(t *testing.T) {
	place, everything := load(t, "Place"), load(t, "Everything")
	for _, hidden := range []string{"Wipe", "Everything", "Payload", "legacy", "Places an order"} {
		if bytes.Contains(place.cut, []byte(hidden)) {
			t.Errorf("the cut mentions %s", hidden)
		}
	}
	if bytes.Contains(everything.cut, []byte("Wipe")) || !bytes.Equal(everything.cut, load(t, "Everything").cut) {
		t.Error("the cut of a method with an Any mentions Wipe, or differs from run to run")
	}
	if methods := NewAPI(must(Merge([][]byte{place.cut, everything.cut}))).Methods(); len(methods) != 2 {
		t.Errorf("merged to %d methods", len(methods))
	}
	if schema := must(place.api.Schema(place.desc.Input())); !bytes.Contains(schema, []byte("The shop that sells.")) {
		t.Errorf("no description in %s", schema)
	}
}
