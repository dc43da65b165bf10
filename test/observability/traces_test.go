package observability_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	traces "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/grpc"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"

	"github.com/postern/postern/internal/a2atest"
	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/policy"
	"github.com/postern/postern/pkg/toolserver"
)

const agentSpan, state, secret = "00f067aa0ba902b7", "vendor=private", "s3cret-value"

func parentOf(trace int) string { return fmt.Sprintf("00-%032x-%s-01", trace, agentSpan) }

// traceContext is what a tool server was given.
type traceContext struct{ parent, state string }

func incoming(ctx context.Context) traceContext {
	md, _ := metadata.FromIncomingContext(ctx)
	return traceContext{strings.Join(md["traceparent"], ","), strings.Join(md["tracestate"], ",")}
}

// tracedWorld has a tool server of each kind.
type tracedWorld struct {
	*world
	seen  chan traceContext
	agent *a2atest.Agent
}

func (w *world) startTraced() *tracedWorld {
	tw := &tracedWorld{world: w, seen: make(chan traceContext, 16), agent: a2atest.Start(w.t, "echo")}
	own := w.Tools(toolserver.Tool{Name: "look_grpc", Run: func(ctx context.Context, _ *toolserver.Call) (any, error) {
		tw.seen <- incoming(ctx)
		return map[string]string{"answer": secret}, nil
	}}, toolserver.Tool{Name: "look_fail", Run: func(context.Context, *toolserver.Call) (any, error) {
		return nil, fmt.Errorf("no %s", secret)
	}})
	w.start(nil, own.Upstream(), tw.mcpServer(), tw.agent.Upstream("jsonrpc"))
	return tw
}

func (w *tracedWorld) mcpServer() fleet.Settings {
	server := sdk.NewServer(&sdk.Implementation{Name: "shop"}, nil)
	server.AddTool(&sdk.Tool{Name: "look_mcp", InputSchema: map[string]any{"type": "object"}}, func(_ context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		w.seen <- traceContext{r.Extra.Header.Get("traceparent"), r.Extra.Header.Get("tracestate")}
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: secret}}}, nil
	})
	web := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil))
	w.t.Cleanup(func() { _ = web.Config.Close() })
	return fleet.Settings{"mcp": web.URL}
}

func (w *tracedWorld) atTool(tool string) traceContext {
	if tool == "echo" {
		parent, _ := w.agent.Last().Headers.Get("traceparent")
		state, _ := w.agent.Last().Headers.Get("tracestate")
		return traceContext{strings.Join(parent, ","), strings.Join(state, ",")}
	}
	select {
	case seen := <-w.seen:
		return seen
	default:
		w.t.Fatalf("%s was not called", tool)
		return traceContext{}
	}
}

func (w *world) outgoing(parent, state string) context.Context {
	return metadata.AppendToOutgoingContext(w.t.Context(), "traceparent", parent, "tracestate", state)
}

func (w *world) post(path, body string, headers ...string) {
	request, err := http.NewRequest(http.MethodPost, "http://"+w.Address("ann/http")+path, strings.NewReader(body))
	testbed.Must(w.t, err)
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}, "A2a-Version": {"1.0"}}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := http.DefaultClient.Do(request)
	testbed.Must(w.t, err)
	defer response.Body.Close()
	if text, _ := io.ReadAll(response.Body); !strings.Contains(string(text), `"result"`) {
		w.t.Fatalf("%s answered %s", path, text)
	}
}

// doors each call a tool of the shop, as a child of parent.
var doors = map[string]func(w *world, tool, parent string){
	"ToolService": func(w *world, tool, parent string) {
		_, err := w.ann.CallWith(w.outgoing(parent, state), "shop/"+tool, `{"text":"`+secret+`"}`, call.Options{})
		testbed.Must(w.t, err)
	},
	"MCP": func(w *world, tool, parent string) {
		w.post("/mcp/shop", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"`+tool+`","arguments":{"text":"`+secret+`"}}}`,
			"traceparent", parent, "tracestate", state)
	},
	"MCP _meta": func(w *world, tool, parent string) {
		w.post("/mcp/shop", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"`+tool+`","arguments":{"text":"hi"},
			"_meta":{"traceparent":"`+parent+`","tracestate":"`+state+`"}}}`)
	},
	"A2A": func(w *world, tool, parent string) {
		w.post("/a2a/shop", `{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":{"messageId":"m","role":"ROLE_USER",
			"parts":[{"data":{"text":"`+secret+`"}}],"metadata":{"skill":"`+tool+`"}}}}`, "traceparent", parent, "tracestate", state)
	},
}

// awaitChain waits for these spans, each the child of the one before, and returns the last.
func (c *collector) awaitChain(t *testing.T, trace int, names ...string) (last *traces.Span) {
	t.Helper()
	parent := agentSpan
	for _, name := range names {
		testbed.Eventually(t, fmt.Sprintf("trace %d has %s under %s", trace, name, parent), func() bool {
			spans, _ := c.received()
			return slices.ContainsFunc(spans, func(s *traces.Span) bool {
				last = s
				return s.GetName() == name && hex.EncodeToString(s.GetTraceId()) == fmt.Sprintf("%032x", trace) && hex.EncodeToString(s.GetParentSpanId()) == parent
			})
		})
		parent = hex.EncodeToString(last.GetSpanId())
	}
	return last
}

func (c *collector) reaches(t *testing.T, trace int, got traceContext) {
	t.Helper()
	last := c.awaitChain(t, trace, "postern.outbound", "postern.inbound", "postern.upstream")
	if want := (traceContext{fmt.Sprintf("00-%032x-%x-01", trace, last.GetSpanId()), state}); got != want {
		t.Errorf("the tool got %v, want %v", got, want)
	}
}

func TestOneTraceRunsFromEachDoorToEachUpstream(t *testing.T) {
	w := prepare(t)
	c := w.collect()
	tw, trace := w.startTraced(), 0
	for door, through := range doors {
		for _, tool := range []string{"look_grpc", "look_mcp", "echo"} {
			trace++
			t.Logf("trace %d is %s to %s", trace, door, tool)
			through(w, tool, parentOf(trace))
			c.reaches(t, trace, tw.atTool(tool))
		}
	}
	_, _ = w.ann.CallWith(w.outgoing(parentOf(100), state), "shop/look_fail", `{}`, call.Options{})
	if failed := c.awaitChain(t, 100, "postern.outbound", "postern.inbound", "postern.upstream"); failed.GetStatus().GetCode() != traces.Status_STATUS_CODE_ERROR {
		t.Errorf("the span of a tool's error is %v", failed)
	}
	_, err := w.ann.CallWith(w.outgoing(parentOf(101), state), "shop/erase", `{}`, call.Options{Session: secret, Key: secret})
	testbed.Denied(t, err, policy.RuleDenied)
	if denied := c.awaitChain(t, 101, "postern.outbound", "postern.inbound").String(); !strings.Contains(denied, "RULE_DENIED") || !strings.Contains(denied, "never") {
		t.Errorf("the span of a denial is %s", denied)
	}
	_, _ = w.ann.CallWith(w.outgoing(parentOf(102), state), "shop/resource:file:///"+secret, `{}`, call.Options{UserToken: secret})
	c.awaitChain(t, 102, "postern.outbound")
	if c.traced(secret) || c.traced(state) || !c.traced("shop-sidecar") {
		t.Error("the spans hold a value or a token, or do not name their sender")
	}
}

type plainService struct {
	testpb.UnimplementedTestServiceServer
	seen chan traceContext
}

func (s plainService) EmptyCall(ctx context.Context, empty *testpb.Empty) (*testpb.Empty, error) {
	s.seen <- incoming(ctx)
	return empty, nil
}

func TestATraceCrossesPlainGRPC(t *testing.T) {
	w, seen := prepare(t), make(chan traceContext, 1)
	server := grpc.NewServer()
	testpb.RegisterTestServiceServer(server, plainService{seen: seen})
	reflection.Register(server)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	go server.Serve(listener) //nolint:errcheck // ends with Stop
	t.Cleanup(server.Stop)
	c := w.collect()
	w.start(nil, fleet.Settings{"grpc": listener.Addr().String()})
	_, err = testpb.NewTestServiceClient(w.ann.Conn).EmptyCall(w.outgoing(parentOf(1), state), &testpb.Empty{})
	testbed.Must(t, err)
	c.reaches(t, 1, <-seen)
}

func TestWithTracingOffOnlyWellFormedContextPasses(t *testing.T) {
	w := prepare(t).startTraced()
	for _, test := range []struct{ sent, want traceContext }{
		{traceContext{parentOf(1), state}, traceContext{parentOf(1), state}},
		{traceContext{parentOf(1), "not a list"}, traceContext{parentOf(1), ""}},
		{traceContext{parentOf(1), "a=" + strings.Repeat("x", 250) + ",b=" + strings.Repeat("x", 250) + ",c=" + secret}, traceContext{parentOf(1), ""}},
		{traceContext{secret, state}, traceContext{}},
	} {
		_, err := w.ann.CallWith(w.outgoing(test.sent.parent, test.sent.state), "shop/look_grpc", `{}`, call.Options{})
		testbed.Must(t, err)
		if got := w.atTool("look_grpc"); got != test.want {
			t.Errorf("%v arrived as %v", test.sent, got)
		}
	}
}

func TestTheSamplerIsObeyedAndSpansAreSentAtExit(t *testing.T) {
	w := prepare(t)
	c := w.collect("OTEL_TRACES_SAMPLER=parentbased_always_off")
	w.Env = append(w.Env, "OTEL_BSP_SCHEDULE_DELAY=600000")
	w.start(nil).look(5)
	doors["ToolService"](w, "look", parentOf(1))
	testbed.Must(t, w.Close())
	if spans, _ := c.received(); len(spans) != 3 {
		t.Errorf("want the three spans of the one sampled call, got %v", spans)
	}
}
