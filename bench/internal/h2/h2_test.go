package h2

import (
	"errors"
	"net"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func listen(t *testing.T) net.Listener {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { l.Close() })
	return l
}

// echoes sends texts at once, of which some outgrow the windows of flow control.
func echoes(t *testing.T, send func(*wrapperspb.StringValue) (*wrapperspb.StringValue, error)) {
	var calls sync.WaitGroup
	for i := range 32 {
		calls.Go(func() {
			text := strings.Repeat(string(rune('A'+i)), i*i*1000)
			if got, err := send(wrapperspb.String(text)); err != nil || got.GetValue() != text {
				t.Errorf("sent %d bytes, and got %d with %v", len(text), len(got.GetValue()), err)
			}
		})
	}
	calls.Wait()
}

func TestClientAgainstGRPC(t *testing.T) {
	l, server := listen(t), grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		var m wrapperspb.StringValue
		if method, _ := grpc.MethodFromServerStream(stream); method != "/t.T/Echo" {
			return status.Error(codes.PermissionDenied, "no")
		}
		return errors.Join(stream.RecvMsg(&m), stream.SendMsg(&m))
	}))
	go func() { _ = server.Serve(l) }()
	client := NewClient(must(net.Dial("tcp", l.Addr().String())))
	echoes(t, func(m *wrapperspb.StringValue) (*wrapperspb.StringValue, error) {
		answer, err := client.Call("/t.T/Echo", must(proto.Marshal(m)))
		return m, errors.Join(err, proto.Unmarshal(answer, m))
	})
	if _, err := client.Call("/t.T/Other", nil); !errors.Is(err, Status{Code: "7", Message: "no"}) {
		t.Errorf("a refused call returned %v", err)
	}
	server.Stop()
	if _, err := client.Call("/t.T/Echo", nil); err == nil {
		t.Error("a call passed without a server")
	}
}

func TestServerAgainstGRPC(t *testing.T) {
	l := listen(t)
	go func() {
		_ = Serve(l, map[string]Handler{"/t.T/Echo": func(m []byte) ([]byte, error) { return m, nil }})
	}()
	client := must(grpc.NewClient(l.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer client.Close()
	echoes(t, func(m *wrapperspb.StringValue) (*wrapperspb.StringValue, error) {
		answer := &wrapperspb.StringValue{}
		return answer, client.Invoke(t.Context(), "/t.T/Echo", m, answer)
	})
	if err := client.Invoke(t.Context(), "/t.T/Other", wrapperspb.String(""), wrapperspb.String("")); status.Code(err) != codes.Unimplemented {
		t.Errorf("an unknown method returned %v", err)
	}
}
