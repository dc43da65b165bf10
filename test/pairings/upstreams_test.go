package pairings_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/bufbuild/protocompile"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	rpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/postern/postern/internal/a2atest"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/toolserver"
)

// An upstream starts a tool server that echoes its arguments, and returns its item of `serve.upstreams`.
type upstream func(*testing.T, *testbed.Bed, *visits) fleet.Settings

var upstreams = map[string]upstream{toolService: serveToolService, plainGRPC: servePlain, "MCP": serveMCP, "A2A": serveA2A}

// visit is a call as a tool server saw it. The scope is that of the dimension "shop".
type visit struct{ tool, args, caller, user, scope string }

type visits struct {
	mu   sync.Mutex
	seen []visit
}

func (v *visits) add(seen visit) {
	v.mu.Lock()
	defer v.mu.Unlock()
	seen.tool = strings.TrimPrefix(seen.tool, prefix)
	v.seen = append(v.seen, seen)
}

// addWithHeaders is for servers that learn the verified caller from headers.
func (v *visits) addWithHeaders(tool, args string, values func(name string) []string) {
	header := func(name string) string { return must(url.PathUnescape(strings.Join(values(name), ","))) }
	scope := decode[map[string][]string]([]byte(header("postern-scope")))
	v.add(visit{tool, args, header("postern-caller"), header("postern-user"), strings.Join(scope["shop"], ",")})
}

// take returns the visits since it was last called.
func (v *visits) take() (seen []visit) {
	v.mu.Lock()
	defer v.mu.Unlock()
	seen, v.seen = v.seen, nil
	return seen
}

var orders = sync.OnceValue(func() protoreflect.ServiceDescriptor {
	compiler := protocompile.Compiler{Resolver: &protocompile.SourceResolver{ImportPaths: []string{"testdata"}}}
	return must(compiler.Compile(context.Background(), "orders.proto"))[0].Services().Get(0)
})

func toolNames() (names []string) {
	for i := range orders().Methods().Len() {
		names = append(names, string(orders().Methods().Get(i).FullName()))
	}
	return names
}

func newOrder() *dynamicpb.Message { return dynamicpb.NewMessage(orders().Methods().Get(0).Input()) }

func orderJSON(m *dynamicpb.Message) string {
	field := func(name protoreflect.Name) protoreflect.Value { return m.Get(m.Descriptor().Fields().ByName(name)) }
	return order(field("shop").String(), field("id").Int(), field("note").String())
}

func serveToolService(_ *testing.T, bed *testbed.Bed, v *visits) fleet.Settings {
	tools := testbed.Echo(toolNames()...)
	for i, echo := range tools {
		tools[i].Run = func(ctx context.Context, c *toolserver.Call) (any, error) {
			seen := visit{tool: c.GetTool(), args: c.GetArgumentsJson(), caller: c.GetVerified().GetCaller(), user: c.GetVerified().GetUserId()}
			for _, dimension := range c.GetVerified().GetScope() {
				seen.scope += strings.Join(dimension.GetValues(), ",")
			}
			v.add(seen)
			return echo.Run(ctx, c)
		}
	}
	return bed.Tools(tools...).Upstream()
}

func servePlain(t *testing.T, bed *testbed.Bed, v *visits) fleet.Settings {
	server, service := grpc.NewServer(), &grpc.ServiceDesc{ServiceName: string(orders().FullName())}
	for _, name := range toolNames() {
		echo := func(_ any, ctx context.Context, read func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			m := newOrder()
			err := read(m)
			headers, _ := metadata.FromIncomingContext(ctx)
			v.addWithHeaders(name, orderJSON(m)+string(m.GetUnknown()), headers.Get)
			return m, err
		}
		service.Methods = append(service.Methods, grpc.MethodDesc{MethodName: strings.TrimPrefix(name, prefix), Handler: echo})
	}
	server.RegisterService(service, nil)
	files := new(protoregistry.Files)
	testbed.Must(t, files.RegisterFile(orders().ParentFile()))
	rpb.RegisterServerReflectionServer(server, reflection.NewServerV1(reflection.ServerOptions{Services: server, DescriptorResolver: files}))
	go server.Serve(must(net.Listen("tcp", bed.Address("tools")))) //nolint:errcheck // ends with Stop
	t.Cleanup(server.Stop)
	return fleet.Settings{"grpc": "@tools@"}
}

func serveMCP(t *testing.T, _ *testbed.Bed, v *visits) fleet.Settings {
	server := mcp.NewServer(&mcp.Implementation{Name: "shop"}, nil)
	for _, name := range toolNames() {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: jsontext.Value(`{"type":"object"}`)},
			func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				args := r.Params.Arguments
				v.addWithHeaders(name, string(args), r.Extra.Header.Values)
				return &mcp.CallToolResult{StructuredContent: args, Content: []mcp.Content{&mcp.TextContent{Text: string(args)}}}, nil
			})
	}
	return fleet.Settings{"mcp": serveHTTP(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))}
}

// a2aMessage keeps its data as text, where the SDK would round the numbers.
type a2aMessage struct {
	Metadata map[string]string `json:"metadata"`
	Parts    []struct {
		Data jsontext.Value `json:"data"`
	} `json:"parts"`
}

func serveA2A(t *testing.T, _ *testbed.Bed, v *visits) fleet.Settings {
	mux := http.NewServeMux()
	mux.Handle("GET "+a2asrv.WellKnownAgentCardPath, a2asrv.NewStaticAgentCardHandler(a2atest.Card(toolNames()...)))
	mux.HandleFunc("POST /rpc", func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			ID     jsontext.Value `json:"id"`
			Params struct {
				Message a2aMessage `json:"message"`
			} `json:"params"`
		}
		if err := json.UnmarshalRead(r.Body, &request); err != nil || len(request.Params.Message.Parts) != 1 {
			t.Errorf("the agent got %v, %v; want a message with one part", request, err)
			return
		}
		m := request.Params.Message
		v.addWithHeaders(m.Metadata["skill"], string(m.Parts[0].Data), r.Header.Values)
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"message":{"messageId":"m","role":"ROLE_AGENT","parts":[{"data":%s}]}}}`, request.ID, m.Parts[0].Data)
	})
	return fleet.Settings{"a2a": serveHTTP(t, mux)}
}

func serveHTTP(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return server.URL
}
