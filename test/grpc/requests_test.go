package grpc_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/internal/transcode"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
)

// raw is an order followed by these bytes on the wire.
func raw(text, more string) proto.Message {
	m := order(text)
	m.SetUnknown([]byte(more))
	return m
}

type otherCodec struct{ encoding.CodecV2 }

func (otherCodec) Name() string { return "json" }

func denials(sidecars ...*testbed.Sidecar) (n int) {
	for _, s := range sidecars {
		for _, r := range s.Records(audit.KindDecision) {
			if r.Reason != "" {
				n++
			}
		}
	}
	return n
}

func TestRefusedRequestsNeverReachTheServer(t *testing.T) {
	fine, closed := order(`shop_id: "a"`), order(`shop_id: "closed"`)
	one := func(m proto.Message) []proto.Message { return []proto.Message{m} }
	cases := []struct {
		name, method string
		requests     []proto.Message
		option       grpc.CallOption
		reason       policy.Reason // none where gRPC itself answers
	}{
		{"a denied argument", "Get", one(closed), nil, policy.RuleDenied},
		{"compressed", "Get", one(closed), grpc.UseCompressor("gzip"), policy.RuleDenied},
		{"over many frames", "Get", one(order(`shop_id: "closed" note: "` + strings.Repeat("x", 200_000) + `"`)), nil, policy.RuleDenied},
		{"after an allowed value of the field", "Get", one(raw(`shop_id: "a"`, "\x0a\x06closed")), nil, policy.RuleDenied},
		{"a default that a rule denies", "Get", one(order(`shop_id: "test"`)), nil, policy.RuleDenied},
		{"padded past the limit", "Get", one(raw(`shop_id: "closed"`, strings.Repeat("\x20\x01", 5<<20))), grpc.UseCompressor("gzip"), ""},
		{"an unknown field", "Get", one(raw(``, "\x78\x01")), nil, policy.InvalidArguments},
		{"a nested unknown field", "Get", one(raw(``, "\x2a\x02\x78\x01")), nil, policy.InvalidArguments},
		{"a truncated message", "Get", one(raw(``, "\x0a\x06clo")), nil, policy.InvalidArguments},
		{"a unary call's second message", "Get", []proto.Message{fine, fine}, nil, policy.InvalidArguments},
		{"a server stream's second message", "Watch", []proto.Message{fine, closed}, nil, policy.InvalidArguments},
		{"no message", "Get", nil, nil, policy.InvalidArguments},
		{"another content type", "Get", one(fine), grpc.ForceCodecV2(otherCodec{transcode.GRPCCodec()}), policy.InvalidArguments},
		{"no leading slash", "shop.Orders/Get", one(fine), nil, policy.InvalidArguments},
		{"no inner slash", "/shop.Orders.Get", one(fine), nil, policy.InvalidArguments},
		{"a doubled slash", "//shop.Orders/Get", one(fine), nil, policy.InvalidArguments},
		{"a doubled inner slash", "/shop.Orders//Get", one(fine), nil, policy.InvalidArguments},
		{"a percent escape", "/shop.Orders/G%65t", one(fine), nil, policy.InvalidArguments},
		{"a slash for a dot", "/shop/Orders.Get", one(fine), nil, policy.InvalidArguments},
		{"another case", "/shop.Orders/get", one(fine), nil, policy.NotAdvertised},
		{"a hidden method", "Wipe", one(order(``)), nil, policy.ToolNotFound},
	}
	s := openShop(t)
	for port, conn := range map[string]*grpc.ClientConn{"agent": s.agent.Conn, "mTLS": s.Direct("clerk", s.service).Conn} {
		for _, c := range cases {
			t.Run(port+"/"+c.name, func(t *testing.T) {
				before := denials(s.agent, s.service)
				options := slices.DeleteFunc([]grpc.CallOption{c.option}, func(o grpc.CallOption) bool { return o == nil })
				a := finish(open(t.Context(), conn, c.method, options...), c.requests...)
				if a.err == nil || testbed.Reason(a.denial()) != c.reason {
					t.Fatalf("got %v, want %s", a.err, c.reason)
				}
				testbed.Eventually(t, "the denial is recorded", func() bool { return denials(s.agent, s.service) > before })
			})
		}
	}
	s.saw(t, 0)
	hidden, missing := s.call(t, "Wipe", order(``)).err, s.call(t, "/shop.Nothing/Get", order(``)).err
	if status.Code(hidden) != codes.Unimplemented || hidden.Error() != missing.Error() {
		t.Errorf("a hidden method gives %v, and a missing one %v", hidden, missing)
	}
}

func TestEveryMessageOfAStreamIsChecked(t *testing.T) {
	s, first := openShop(t), order(`shop_id: "a"`)
	for reason, second := range map[policy.Reason]proto.Message{
		policy.RuleDenied: order(`shop_id: "closed"`), policy.CannotAsk: order(`shop_id: "large"`), policy.InvalidArguments: raw(``, "\x78\x01"),
	} {
		for _, conn := range []*grpc.ClientConn{s.agent.Conn, s.Direct("clerk", s.service).Conn} {
			s.does(echo)
			stream := open(t.Context(), conn, "Chat")
			testbed.Must(t, stream.SendMsg(first))
			testbed.Must(t, stream.RecvMsg(order(``)))
			testbed.Denied(t, finish(stream, second, first).denial(), reason)
			if v := s.saw(t, 1)[0]; len(v.requests) != 1 || v.halfClosed {
				t.Errorf("%s: the server got %v; in good order: %v", reason, v.requests, v.halfClosed)
			}
		}
	}
}

func TestTheServerSeesOnlyVerifiedAndAllowedHeaders(t *testing.T) {
	s := openShop(t)
	s.call(t, "Get", order(``), "postern-caller", "boss", "postern_caller", "boss", "postern.caller", "boss", "authorization", "boss",
		"x-other", "boss", "x-trace", "1", "x-trace", "2", "x-trace-bin", "\x00\xff", "postern-session", "s1").is(t, order(``))
	h := s.saw(t, 1)[0].headers
	if got := fmt.Sprintf("%q", [][]string{h["postern-caller"], h["postern-session"], h["x-trace"], h["x-trace-bin"]}); got != `[["clerk"] ["s1"] ["1" "2"] ["\x00\xff"]]` ||
		strings.Contains(fmt.Sprint(h), "boss") {
		t.Errorf("the server got %v", h)
	}
}

func TestCallToolIsJudgedOnWhatTheServerDecodes(t *testing.T) {
	s := openShop(t)
	for args, reason := range map[string]policy.Reason{
		`{"shop_id":"test"}`:                 policy.RuleDenied,
		`{"shopId":"closed"}`:                policy.InvalidArguments,
		`{"Shop_id":"closed"}`:               policy.InvalidArguments,
		`{"shop_id":"a","shop_id":"closed"}`: policy.InvalidArguments,
		`{"id":"5"}`:                         policy.InvalidArguments,
	} {
		_, err := s.agent.Call("shop/shop.Orders.Get", args)
		testbed.Denied(t, err, reason)
	}
	for _, stream := range []string{"Watch", "Upload", "Chat"} {
		_, err := s.agent.Call("shop/shop.Orders."+stream, `{}`)
		testbed.Denied(t, err, policy.InvalidArguments)
	}
	s.saw(t, 0)
	result, err := s.agent.Call("shop/shop.Orders.Get", `{"id":9007199254740993}`)
	testbed.Must(t, err)
	if got := string(result.Structured); got != `{"shop_id":"","id":9007199254740993,"note":"","dry_run":false,"blob":""}` {
		t.Errorf("got %s", got)
	}
}
