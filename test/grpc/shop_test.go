// Package grpc_test tests plain gRPC through real sidecars.
package grpc_test

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/bufbuild/protocompile"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	rpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/internal/wire"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const shopPolicy = `
version: 1
users:
  - {issuer: "https://login.example", audience: postern, claims: {roles: roles}}
registry:
  shop: {subject: "spiffe://example.org/shop", origin: "https://@shop@", grants: ["shop.*"]}
  clerk: {subject: "spiffe://example.org/clerk", roles: [clerk]}
  portal: {subject: "spiffe://example.org/portal", roles: [clerk], acts_for: {roles: [clerk]}}
  boss: {subject: "spiffe://example.org/boss", roles: [boss]}
roles:
  clerk: {can: ["shop/shop.Orders.*", "shop/shop.Lobby.*"], cannot: [shop/shop.Orders.Wipe]}
  boss: {}
tools:
  shop/shop.Orders.Get: {read_only: true}
  shop/shop.Lobby.Greet: {read_only: true}
  shop/shop.Orders.Redacted: {read_only: true, result: {redact: [email]}}
  shop/shop.Orders.Masked: {read_only: true, result: {mask: [id, shop_id], redact: [email]}}
rules:
  - {id: open, tools: ["shop/shop.Orders.*"], effect: allow}
  - {id: closed-shop, tools: ["shop/shop.Orders.*"], effect: deny, when: 'args.shop_id == "closed"'}
  - {id: rehearse, tools: ["shop/shop.Orders.*"], effect: deny, when: 'args.shop_id == "test" && has(args.dry_run) && !args.dry_run'}
  - {id: large, tools: ["shop/shop.Orders.*"], effect: ask, approvers: [boss], when: 'args.shop_id == "large"'}
`

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var shopFile = sync.OnceValue(func() protoreflect.FileDescriptor {
	compiler := protocompile.Compiler{
		Resolver: &protocompile.SourceResolver{ImportPaths: []string{"testdata"}}, SourceInfoMode: protocompile.SourceInfoStandard,
	}
	return must(compiler.Compile(context.Background(), "shop.proto"))[0]
})

// order makes a shop.Order from protobuf's text format.
func order(text string) *dynamicpb.Message {
	m := dynamicpb.NewMessage(shopFile().Messages().ByName("Order"))
	return must(m, prototext.Unmarshal([]byte(text), m))
}

// visit is one call as the tool server saw it.
type visit struct {
	grpc.ServerStream
	shop     *shop
	headers  metadata.MD
	requests []proto.Message
	// halfClosed says that the caller ended its messages in good order.
	halfClosed, over bool
}

func (v *visit) recv() (proto.Message, error) {
	m := order("")
	err := v.RecvMsg(m)
	v.shop.mu.Lock()
	defer v.shop.mu.Unlock()
	if v.halfClosed = errors.Is(err, io.EOF); err == nil {
		v.requests = append(v.requests, m)
	}
	return m, err
}

// echo answers each message with itself, or Upload with its last.
func echo(v *visit) error {
	path, _ := grpc.Method(v.Context())
	var last proto.Message = order("")
	for {
		m, err := v.recv()
		switch {
		case errors.Is(err, io.EOF) && strings.HasSuffix(path, "Upload"):
			return v.SendMsg(last)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case strings.HasSuffix(path, "Upload"):
			last = m
		default:
			if err := v.SendMsg(m); err != nil {
				return err
			}
		}
	}
}

// shop is a plain gRPC server that knows nothing of Postern, with a sidecar pair before it.
type shop struct {
	*testbed.Bed
	agent, service *testbed.Sidecar
	server         *grpc.Server
	reflect        func(*grpc.Server, reflection.ServerOptions)

	mu     sync.Mutex
	handle func(*visit) error
	visits []*visit
}

func reflectV1(s *grpc.Server, options reflection.ServerOptions) {
	rpb.RegisterServerReflectionServer(s, reflection.NewServerV1(options))
}

func newShop(t *testing.T) *shop {
	return &shop{Bed: testbed.New(t, shopPolicy), reflect: reflectV1, handle: echo}
}

// start starts the server and both sidecars, with more settings for the upstream.
func (s *shop) start(t *testing.T, upstream fleet.Settings) *shop {
	s.serve(t)
	upstream["grpc"] = s.Address("server")
	spec := fleet.Service("shop", upstream)
	spec.Serve["forward_headers"] = []string{"x-trace", "x-trace-bin", "x-api-key"}
	spec.More = fleet.Settings{"jwks": fleet.Settings{"https://login.example": s.CA.JWKSFile()}}
	s.service, s.agent = s.Start(spec), s.Agent("clerk")
	return s
}

func openShop(t *testing.T) *shop { return newShop(t).start(t, fleet.Settings{}) }

func (s *shop) serve(t *testing.T) {
	s.server = grpc.NewServer()
	for i := range shopFile().Services().Len() {
		service := shopFile().Services().Get(i)
		desc := &grpc.ServiceDesc{ServiceName: string(service.FullName())}
		for j := range service.Methods().Len() {
			name := string(service.Methods().Get(j).Name())
			desc.Streams = append(desc.Streams, grpc.StreamDesc{StreamName: name, Handler: s.visit, ClientStreams: true, ServerStreams: true})
		}
		s.server.RegisterService(desc, nil)
	}
	files := new(protoregistry.Files)
	testbed.Must(t, files.RegisterFile(shopFile()))
	s.reflect(s.server, reflection.ServerOptions{Services: s.server, DescriptorResolver: files})
	go s.server.Serve(must(net.Listen("tcp", s.Address("server")))) //nolint:errcheck // ends with Stop
	t.Cleanup(s.server.Stop)
}

func (s *shop) visit(_ any, stream grpc.ServerStream) error {
	v := &visit{ServerStream: stream, shop: s}
	v.headers, _ = metadata.FromIncomingContext(stream.Context())
	s.mu.Lock()
	s.visits = append(s.visits, v)
	handle := s.handle
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		v.over = true
	}()
	return handle(v)
}

// does forgets the visits so far, and has handle take the next ones.
func (s *shop) does(handle func(*visit) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handle, s.visits = handle, nil
}

// saw waits for the visits to end, and requires exactly n of them.
func (s *shop) saw(t *testing.T, n int) (visits []*visit) {
	t.Helper()
	testbed.Eventually(t, "the tool server's calls have ended", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		visits = slices.Clone(s.visits)
		return !slices.ContainsFunc(visits, func(v *visit) bool { return !v.over })
	})
	if len(visits) != n {
		t.Fatalf("the tool server saw %d calls, want %d", len(visits), n)
	}
	return visits
}

// direct connects to the tool server with no sidecar in between.
func (s *shop) direct(t *testing.T) *grpc.ClientConn {
	conn := must(wire.DialLocal(s.Address("server")))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// answer is all that a client can see of a call.
type answer struct {
	headers, trailers metadata.MD
	responses         []proto.Message
	err               error
}

func (a answer) denial() error { return wire.ParseStatus(a.err) }

func open(ctx context.Context, conn *grpc.ClientConn, method string, options ...grpc.CallOption) grpc.ClientStream {
	if !strings.Contains(method, "/") {
		method = "/shop.Orders/" + method
	}
	return must(conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method, options...))
}

func finish(stream grpc.ClientStream, requests ...proto.Message) (a answer) {
	for _, m := range requests {
		_ = stream.SendMsg(m) // a failure shows in RecvMsg
	}
	_ = stream.CloseSend()
	for m := order(""); ; m = order("") {
		if a.err = stream.RecvMsg(m); a.err != nil {
			break
		}
		a.responses = append(a.responses, m)
	}
	if errors.Is(a.err, io.EOF) {
		a.err = nil
	}
	a.headers, _ = stream.Header()
	a.trailers = stream.Trailer()
	return a
}

// call makes one call through the pair, with headers given as names and values.
func (s *shop) call(t *testing.T, method string, request proto.Message, headers ...string) answer {
	return finish(open(metadata.AppendToOutgoingContext(t.Context(), headers...), s.agent.Conn, method), request)
}

func (a answer) is(t *testing.T, want ...proto.Message) {
	t.Helper()
	if a.err != nil || !slices.EqualFunc(a.responses, want, proto.Equal) {
		t.Fatalf("got %.300v, %v; want %.300v", a.responses, a.err, want)
	}
}
