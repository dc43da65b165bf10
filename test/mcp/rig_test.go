// Package mcp tests MCP clients and servers through a real pair of sidecars.
package mcp

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/mcpwire"
	"github.com/postern/postern/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const (
	secret = "tok_4f9a77c1"
	policy = `
version: 1
registry:
  shop: {subject: "spiffe://example.org/shop", origin: "https://@shop@", grants: ["*"]}
  agent: {subject: "spiffe://example.org/agent", roles: [clerk], scope: {shop: [north]}}
  other: {subject: "spiffe://example.org/other", roles: [clerk], scope: {shop: [north]}}
  boss: {subject: "spiffe://example.org/boss", roles: [boss], scope: {shop: "*"}}
roles:
  boss: {}
  clerk:
    can: [shop/*]
    cannot: [shop/hidden*, "shop/prompt:hidden", "shop/resource:file:///docs/payroll", "shop/resource:file:///docs/hr/*"]
tools:
  shop/echo: {read_only: true}
  shop/orders: {read_only: true, scoped_args: {shop: [shop]}}
  shop/slow: {timeout: 2s}
  "shop/prompt:*": {read_only: true}
  "shop/resource:*": {read_only: true}
  "shop/resource:stock://*": {scoped_args: {shop: [variables.shop]}}
  shop/*:
    result: {redact: [{name: token, pattern: "tok_[0-9a-f]+"}]}
rules:
  - {id: routine, tools: [shop/show*, shop/leak*, shop/hang, shop/slow, shop/who], effect: allow}
  - {id: no-wipe, tools: [shop/wipe], effect: deny, message: Wiping is forbidden}
  - {id: payments, tools: [shop/pay], effect: ask, approvers: [boss]}
`
)

var eras = []string{mcpwire.Stateless, mcpwire.LastHandshake}

// rig is an agent's sidecar with an MCP door, and a service's in front of one tool server.
type rig struct {
	*testbed.Bed
	t           testing.TB
	agent, shop *testbed.Sidecar
	url         string
}

func newRig(t testing.TB, upstream func(*testbed.Bed) fleet.Settings) *rig {
	r := &rig{Bed: testbed.New(t, policy), t: t}
	r.shop = r.Start(fleet.Service("shop", upstream(r.Bed)))
	r.agent, r.url = r.door("agent")
	return r
}

// door starts an agent's sidecar, and returns the URL of the shop at its door.
func (r *rig) door(name string) (*testbed.Sidecar, string) {
	address := r.Address(name + "/mcp")
	return r.Start(fleet.Spec{Name: name, Agent: fleet.Settings{"mcp": address}}), "http://" + address + "/mcp/shop"
}

// before puts a rig in front of an MCP server, which outlives the sidecars.
func before(t testing.TB, h http.Handler) *rig {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return newRig(t, func(*testbed.Bed) fleet.Settings { return fleet.Settings{"mcp": server.URL} })
}

// shopServer is the official SDK's server, and remembers what reaches it.
type shopServer struct {
	*sdk.Server
	http.Handler
	ended chan error // of "hang" and "slow"

	mu   sync.Mutex
	seen []string
}

func newShop(revision string) *shopServer {
	s := &shopServer{Server: sdk.NewServer(&sdk.Implementation{Name: "shop"}, &sdk.ServerOptions{PageSize: 4}), ended: make(chan error, 8)}
	s.Handler = sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return s.Server },
		&sdk.StreamableHTTPOptions{Stateless: revision == mcpwire.Stateless, PropagateRequestCancellation: true})
	s.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, r sdk.Request) (sdk.Result, error) {
			s.note(method)
			return next(ctx, method, r)
		}
	})
	s.addTools()
	s.addOthers()
	return s
}

// note leaves out what the sidecar sends on its own account.
func (s *shopServer) note(method string) {
	own := []string{"initialize", "server/discover", "ping", "subscriptions/listen", "notifications/initialized", "notifications/cancelled"}
	if !strings.HasSuffix(method, "/list") && !slices.Contains(own, method) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.seen = append(s.seen, method)
	}
}

func (s *shopServer) saw(t testing.TB, n int) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.seen) != n {
		t.Fatalf("the tool server saw %v, want %d requests", s.seen, n)
	}
}

func (s *shopServer) tool(name string, run sdk.ToolHandler) {
	schema := jsontext.Value(`{"type":"object","properties":{"shop":{"type":"string"},"n":{"maximum":9007199254740995}}}`)
	s.AddTool(&sdk.Tool{Name: name, Title: "The " + name, Annotations: &sdk.ToolAnnotations{ReadOnlyHint: true}, InputSchema: schema}, run)
}

func echo(_ context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
	return &sdk.CallToolResult{StructuredContent: r.Params.Arguments}, nil
}

func saying(text string) *sdk.CallToolResult {
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: text}}}
}

func report(ctx context.Context, r *sdk.CallToolRequest, message string) {
	if token := r.Params.GetProgressToken(); token != nil {
		_ = r.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: token, Progress: 1, Total: 2, Message: message})
	}
}

var everyContent = []sdk.Content{
	&sdk.TextContent{Text: "line\n<two>", Annotations: &sdk.Annotations{Priority: 0.5}},
	&sdk.ImageContent{MIMEType: "image/png", Data: []byte{0, 1, 255}},
	&sdk.AudioContent{MIMEType: "audio/wav", Data: []byte{2}},
	&sdk.ResourceLink{URI: "file:///docs/menu", Name: "menu"},
	&sdk.EmbeddedResource{Resource: &sdk.ResourceContents{URI: "file:///x", Blob: []byte{3}}},
}

func (s *shopServer) addTools() {
	for _, name := range []string{"echo", "orders", "wipe", "pay", "unruled", "hidden"} {
		s.tool(name, echo)
	}
	s.tool("show", func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return &sdk.CallToolResult{Content: everyContent}, nil
	})
	s.tool("who", func(_ context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return &sdk.CallToolResult{StructuredContent: map[string]any{"headers": r.Extra.Header, "meta": r.Params.Meta, "session": r.Session.ID()}}, nil
	})
	s.tool("leak", func(ctx context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		report(ctx, r, "using "+secret)
		result := saying("text " + secret)
		result.StructuredContent, result.Meta = map[string]string{"key": secret}, sdk.Meta{"debug": secret}
		return result, nil
	})
	s.tool("leak_error", func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return nil, mcpwire.Errorf(1, "refused %s", secret)
	})
	for _, name := range []string{"hang", "slow"} {
		s.tool(name, func(ctx context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			report(ctx, r, "half")
			<-ctx.Done()
			s.ended <- ctx.Err()
			return nil, ctx.Err()
		})
	}
}

func (s *shopServer) addOthers() {
	for _, name := range []string{"greet", "hidden"} {
		s.AddPrompt(&sdk.Prompt{Name: name, Arguments: []*sdk.PromptArgument{{Name: "who", Required: true}}},
			func(_ context.Context, r *sdk.GetPromptRequest) (*sdk.GetPromptResult, error) {
				message := &sdk.PromptMessage{Role: "user", Content: &sdk.TextContent{Text: "Greet " + r.Params.Arguments["who"] + " " + secret}}
				return &sdk.GetPromptResult{Description: "with " + secret, Messages: []*sdk.PromptMessage{message}}, nil
			})
	}
	read := func(_ context.Context, r *sdk.ReadResourceRequest) (*sdk.ReadResourceResult, error) {
		return &sdk.ReadResourceResult{Contents: []*sdk.ResourceContents{{URI: r.Params.URI, MIMEType: "text/plain", Text: r.Params.URI + " " + secret}}}, nil
	}
	for _, uri := range []string{"file:///docs/menu", "file:///docs/payroll"} {
		s.AddResource(&sdk.Resource{URI: uri, Name: "doc"}, read)
	}
	for _, template := range []string{"file:///docs/{+path}", "file:///docs/hr/{name}", "stock://{shop}"} {
		s.AddResourceTemplate(&sdk.ResourceTemplate{URITemplate: template, Name: "docs"}, read)
	}
}

// connect returns the official SDK's client, in one revision.
func connect(t testing.TB, transport sdk.Transport, revision string, options *sdk.ClientOptions) *sdk.ClientSession {
	t.Helper()
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, options).Connect(t.Context(), transport, &sdk.ClientSessionOptions{ProtocolVersion: revision})
	testbed.Must(t, err)
	t.Cleanup(func() { _ = session.Close() })
	if got := session.InitializeResult().ProtocolVersion; got != revision {
		t.Fatalf("agreed on %s, want %s", got, revision)
	}
	return session
}

func overHTTP(url string) sdk.Transport { return &sdk.StreamableClientTransport{Endpoint: url} }

func (r *rig) overStdio(args ...string) sdk.Transport {
	return &sdk.CommandTransport{Command: r.Command(append([]string{"mcp", "--addr", r.agent.Addr}, args...)...)}
}

// eachClient runs a test with a fresh pair for both transports in both eras.
// The tool server is of the other era than the client.
func eachClient(t *testing.T, test func(t *testing.T, r *rig, shop *shopServer, dial func(*sdk.ClientOptions) *sdk.ClientSession)) {
	t.Parallel()
	for i, revision := range eras {
		for _, transport := range []string{"http", "stdio"} {
			t.Run(transport+" "+revision, func(t *testing.T) {
				t.Parallel()
				shop := newShop(eras[1-i])
				r := before(t, shop)
				test(t, r, shop, func(options *sdk.ClientOptions) *sdk.ClientSession {
					if transport == "http" {
						return connect(t, overHTTP(r.url), revision, options)
					}
					return connect(t, r.overStdio("shop"), revision, options)
				})
			})
		}
	}
}

func callTool(t testing.TB, client *sdk.ClientSession, name, args string) *sdk.CallToolResult {
	t.Helper()
	result, err := client.CallTool(t.Context(), &sdk.CallToolParams{Name: name, Arguments: jsontext.Value(args)})
	testbed.Must(t, err)
	return result
}

func textOf(r *sdk.CallToolResult) string { return r.Content[0].(*sdk.TextContent).Text }

func toolNames(t testing.TB, client *sdk.ClientSession) (names []string) {
	t.Helper()
	for tool, err := range client.Tools(t.Context(), nil) {
		testbed.Must(t, err)
		names = append(names, tool.Name)
	}
	return names
}

// reply is an HTTP response as it came.
type reply struct {
	status int
	header http.Header
	body   string
}

// post sends a body as it is, in chunks. headers are names and values; an empty value removes a header.
func post(t testing.TB, url, body string, headers ...string) reply {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, io.MultiReader(strings.NewReader(body)))
	testbed.Must(t, err)
	req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	for pair := range slices.Chunk(headers, 2) {
		switch name, value := pair[0], pair[1]; name {
		case "Host":
			req.Host = value
		case "Content-Type", "Accept":
			req.Header[name] = strings.Fields(value)
		default:
			req.Header[name] = append(req.Header[name], value)
		}
	}
	resp, err := http.DefaultClient.Do(req)
	testbed.Must(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	testbed.Must(t, err)
	return reply{resp.StatusCode, resp.Header, string(text)}
}

func request(method, params string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":{` + params + `}}`
}

func calling(tool, args string) string {
	return request("tools/call", `"name":"`+tool+`","arguments":`+args)
}

const statelessMeta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %s in %.600s", part, text)
		}
	}
}
