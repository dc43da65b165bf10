package grpc_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
)

// says answers with headers, n messages and trailers that all hold text, then fails if code is not OK.
func says(text string, n int, code codes.Code) func(*visit) error {
	return func(v *visit) error {
		if _, err := v.recv(); err != nil {
			return err
		}
		v.SetTrailer(metadata.Pairs("x-end", text, "x-end", "2", "x-end-bin", "\x00\xff "+text))
		if n > 0 {
			_ = v.SetHeader(metadata.Pairs("x-start", text))
		}
		for range n {
			_ = v.SendMsg(order(fmt.Sprintf(`shop_id: "a" id: 7 note: %q`, text)))
		}
		if code == codes.OK {
			return nil
		}
		return must(status.New(code, "é%\n "+text).WithDetails(&errdetails.DebugInfo{Detail: text})).Err()
	}
}

func (a answer) String() string {
	return fmt.Sprintf("%q %v %v %q", call.Headers(a.headers).Unreserved(), a.responses, status.Convert(a.err).Proto(), call.Headers(a.trailers).Unreserved())
}

func TestAClientSeesWhatItWouldDirectly(t *testing.T) {
	s := openShop(t)
	big := order(`id: 9007199254740993 note: "é\"" parent {id: -1} blob: "` + strings.Repeat(`\377`, 1<<20) + `"`)
	small := []proto.Message{order(`id: 1`), order(``), order(`id: 3`)}
	for name, c := range map[string]struct {
		method   string
		handle   func(*visit) error
		requests []proto.Message
	}{
		"a large message":             {"Get", echo, []proto.Message{big}},
		"headers and trailers":        {"Get", says("hi", 1, codes.OK), small[:1]},
		"an immediate error":          {"Get", says("hi", 0, codes.Unavailable), small[:1]},
		"a server stream":             {"Watch", says("hi", 3, codes.OK), small[:1]},
		"an empty server stream":      {"Watch", says("hi", 0, codes.OK), small[:1]},
		"an error after two messages": {"Watch", says("hi", 2, codes.DataLoss), small[:1]},
		"a client stream":             {"Upload", echo, small},
		"an empty client stream":      {"Upload", echo, nil},
		"both streams":                {"Chat", echo, small},
		"a server that ends first":    {"Chat", says("hi", 1, codes.Aborted), small},
	} {
		t.Run(name, func(t *testing.T) {
			s.does(c.handle)
			want := finish(open(t.Context(), s.direct(t), c.method), c.requests...).String()
			for _, conn := range []*grpc.ClientConn{s.agent.Conn, s.Direct("clerk", s.service).Conn} {
				got := finish(open(t.Context(), conn, c.method, grpc.UseCompressor("gzip")), c.requests...)
				if got.String() != want {
					t.Errorf("got  %.500s\nwant %.500s", got, want)
				}
				if r, err := audit.ParseReceipt(strings.Join(got.trailers[call.HeaderReceipt], "")); err != nil || r.Service != "shop" {
					t.Errorf("no receipt in %v", got.trailers)
				}
			}
		})
	}
}

func TestResultsAreFilteredInEveryCopy(t *testing.T) {
	s := openShop(t)
	const address = "ann@example.com"
	for _, c := range []struct {
		method string
		n      int
		code   codes.Code
	}{{"Masked", 1, codes.OK}, {"Masked", 0, codes.Aborted}, {"Redacted", 2, codes.Aborted}} {
		s.does(says(address, c.n, c.code))
		if a := s.call(t, c.method, order(``)); strings.Contains(a.String(), address) || len(a.responses) != c.n || status.Code(a.err) != c.code {
			t.Errorf("%s: got %s", c.method, a)
		}
	}
	s.does(says(address, 1, codes.OK))
	s.call(t, "Masked", order(``)).is(t, order(`shop_id: "[REDACTED]" note: "[REDACTED:email]"`))
	if strings.Contains(s.service.Log()+s.agent.Log(), address) {
		t.Error("the address is in a log")
	}
	s.does(func(v *visit) error { return v.SendMsg(raw(``, "\x78\x01")) })
	if a := s.call(t, "Get", order(``)); status.Code(a.err) != codes.Internal || !strings.Contains(a.err.Error(), "no field numbered 15") {
		t.Errorf("a response with an unknown field gave %s", a)
	}
}

func TestDeadlinesAndCancellationReachTheServer(t *testing.T) {
	s := openShop(t)
	for _, method := range []string{"Get", "Watch", "Upload", "Chat"} {
		left := make(chan time.Duration, 1)
		s.does(func(v *visit) error {
			deadline, _ := v.Context().Deadline()
			left <- time.Until(deadline)
			<-v.Context().Done()
			return nil
		})
		ctx, cancel := context.WithTimeout(t.Context(), 25*time.Second)
		go finish(open(ctx, s.agent.Conn, method), order(``))
		if d := <-left; d <= 0 || d > 25*time.Second {
			t.Errorf("%s: the server had %v left", method, d)
		}
		cancel()
		if err := s.saw(t, 1)[0].Context().Err(); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: the server's call ended with %v", method, err)
		}
	}
}

func TestAServerMaySpeakFirstIfNoRuleReadsTheRequests(t *testing.T) {
	s := openShop(t)
	s.does(func(v *visit) error { return errors.Join(v.SendHeader(nil), v.SendMsg(order(`id: 1`)), echo(v)) })
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	stream := open(ctx, s.agent.Conn, "/shop.Lobby/Greet")
	testbed.Must(t, stream.RecvMsg(order(``)))
	finish(stream, order(`id: 2`)).is(t, order(`id: 2`))
}

func TestASlowReaderHoldsTheWriterBack(t *testing.T) {
	const total, size = 1000, 128 << 10 // far more than all the windows on the way
	s, chunk := openShop(t), order(`note: "`+strings.Repeat("x", size)+`"`)
	var sent atomic.Int64
	flood := func(send func(any) error) {
		for sent.Store(0); sent.Load() < total && send(chunk) == nil; {
			sent.Add(1)
		}
	}
	stalls := func(what string) int64 {
		before := int64(-1)
		testbed.Eventually(t, what+" stalls", func() bool {
			before = sent.Load()
			time.Sleep(300 * time.Millisecond)
			return before > 0 && sent.Load() == before
		})
		if before > total/4 {
			t.Errorf("%s sent %d MiB that nobody read", what, before*size>>20)
		}
		return before
	}
	s.does(func(v *visit) error { flood(v.SendMsg); return nil })
	ctx, cancel := context.WithCancel(t.Context())
	stream := open(ctx, s.agent.Conn, "Watch")
	testbed.Must(t, errors.Join(stream.SendMsg(order(``)), stream.CloseSend()))
	for range stalls("the server") + 1 {
		testbed.Must(t, stream.RecvMsg(order(``)))
	}
	cancel()
	s.saw(t, 1)

	s.does(func(v *visit) error { <-v.Context().Done(); return nil })
	ctx, cancel = context.WithCancel(t.Context())
	defer cancel()
	sent.Store(0)
	go flood(open(ctx, s.agent.Conn, "Upload").SendMsg)
	stalls("the client")
}

func TestAStreamEndsWhenItsCallerIsDisabled(t *testing.T) {
	s := openShop(t)
	stream := open(t.Context(), s.agent.Conn, "Chat")
	testbed.Must(t, errors.Join(stream.SendMsg(order(``)), stream.RecvMsg(order(``))))
	s.SetPolicy(strings.Replace(shopPolicy, `/clerk", `, `/clerk", enabled: false, `, 1), s.agent, s.service)
	testbed.Denied(t, answer{err: stream.RecvMsg(order(``))}.denial(), policy.CallerDisabled)
	s.saw(t, 1)
}
