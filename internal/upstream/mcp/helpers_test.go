package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
)

const roleVariable = "POSTERN_TEST_ROLE"

// TestMain lets the test binary be a stdio server, a process that ignores
// requests to stop, or the parent of such a server.
func TestMain(m *testing.M) {
	switch role := os.Getenv(roleVariable); role {
	case "":
		os.Exit(m.Run())
	case "stubborn":
		signal.Ignore(syscall.SIGTERM)
		time.Sleep(5 * time.Minute)
	case "parent":
		u, _ := New(childConfig(mcpwire.LastHandshake))
		result, _ := u.Call(context.Background(), as("ann", "spawn", "{}"))
		fmt.Println(text(result))
		time.Sleep(5 * time.Minute)
	default:
		fmt.Println("a banner, which is not JSON")
		_ = sdkServer(role).Run(context.Background(), &sdk.StdioTransport{})
	}
}

func childConfig(revision string) Config {
	binary, _ := os.Executable()
	return Config{Command: []string{binary}, Env: map[string]string{roleVariable: revision, "GORACE": "atexit_sleep_ms=0"}}
}

// sdkServer is the official SDK's server, held to one revision.
func sdkServer(revision string) *sdk.Server {
	s := sdk.NewServer(&sdk.Implementation{Name: "test"}, &sdk.ServerOptions{PageSize: 3, SupportedProtocolVersions: []string{revision}})
	add := func(name string, run func(ctx context.Context, r *sdk.CallToolRequest) any) {
		schema := jsontext.Value(`{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"},"n":{"maximum":9007199254740993}}}`)
		s.AddTool(&sdk.Tool{Name: name, Title: "The " + name, InputSchema: schema}, func(ctx context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: fmt.Sprint(run(ctx, r))}}, StructuredContent: r.Params.Arguments}, nil
		})
	}
	cancelled := make(chan string, 1)
	add("echo", func(context.Context, *sdk.CallToolRequest) any { return "ok" })
	add("session", func(_ context.Context, r *sdk.CallToolRequest) any { return fmt.Sprint(os.Getpid(), r.Session.ID()) })
	add("env", func(context.Context, *sdk.CallToolRequest) any { return os.Environ() })
	add("crash", func(context.Context, *sdk.CallToolRequest) any { os.Exit(3); return nil })
	add("huge", func(context.Context, *sdk.CallToolRequest) any { return strings.Repeat("x", call.MaxMessage) })
	add("cancelled", func(context.Context, *sdk.CallToolRequest) any { return <-cancelled })
	add("grow", func(context.Context, *sdk.CallToolRequest) any {
		add("grown", func(context.Context, *sdk.CallToolRequest) any { return nil })
		return nil
	})
	add("who", func(_ context.Context, r *sdk.CallToolRequest) any {
		if r.Extra != nil && r.Extra.Header != nil {
			return r.Extra.Header.Get("postern-caller")
		}
		return r.Params.Meta["postern-caller"]
	})
	add("roots", func(ctx context.Context, r *sdk.CallToolRequest) any {
		_, err := r.Session.ListRoots(ctx, nil) //nolint:staticcheck // servers still ask
		return err
	})
	add("hang", func(ctx context.Context, r *sdk.CallToolRequest) any {
		_ = r.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: r.Params.GetProgressToken(), Progress: 1, Total: 2, Message: "half"})
		<-ctx.Done()
		cancelled <- "yes"
		return nil
	})
	add("spawn", func(context.Context, *sdk.CallToolRequest) any {
		cmd := exec.Command(os.Args[0])
		cmd.Env = []string{roleVariable + "=stubborn"}
		_ = cmd.Start()
		return fmt.Sprint(os.Getpid(), cmd.Process.Pid)
	})
	return s
}

func sdkHandler(revision string) http.Handler {
	server := sdkServer(revision)
	return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server },
		&sdk.StreamableHTTPOptions{Stateless: revision == mcpwire.Stateless, PropagateRequestCancellation: true})
}

func serve(t *testing.T, h http.Handler) Config {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return Config{URL: server.URL}
}

// eachTransport runs a test against the SDK's server on both transports, in these revisions.
func eachTransport(t *testing.T, revisions []string, test func(t *testing.T, cfg Config)) {
	for _, revision := range revisions {
		t.Run("http "+revision, func(t *testing.T) { t.Parallel(); test(t, serve(t, sdkHandler(revision))) })
		t.Run("stdio "+revision, func(t *testing.T) { t.Parallel(); test(t, childConfig(revision)) })
	}
}

var bothEras = []string{mcpwire.Stateless, mcpwire.LastHandshake}

func open(t *testing.T, cfg Config) *Upstream {
	t.Helper()
	u, err := New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = u.Close() })
	return u
}

func as(caller, tool, args string) *call.Call {
	return &call.Call{Tool: tool, Args: []byte(args), Verified: &call.Verified{Caller: caller, Subject: "spiffe://example.org/" + caller}}
}

func text(r *call.Result) string { return mcpwire.Members(r.Content[0]).Text("text") }

func ask(t *testing.T, u *Upstream, caller, tool string) string {
	t.Helper()
	result, err := u.Call(t.Context(), as(caller, tool, "{}"))
	if err != nil {
		t.Fatalf("%s: %v", tool, err)
	}
	return text(result)
}

func names(t *testing.T, u *Upstream) (names []string) {
	t.Helper()
	tools, err := u.List(t.Context(), &call.Call{})
	if err != nil {
		t.Fatal(err)
	}
	for _, tool := range tools {
		names = append(names, tool.Name)
	}
	return names
}

// fate says what an error claims to know about its call.
func fate(err error) string {
	f, ok := errors.AsType[*call.Failure](err)
	switch {
	case !ok || f.NotSent && f.Answered:
		return fmt.Sprintf("not a sound failure: %v", err)
	case f.NotSent:
		return "not sent"
	case f.Answered:
		return "answered"
	}
	return "unknown"
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for limit := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// scripted is a server with sessions whose answers to some methods a test writes.
type scripted struct {
	answers map[string]answerer
	mu      sync.Mutex
	methods []string
}

type answerer func(w http.ResponseWriter, r *http.Request, m mcpwire.Message)

// says answers with a body in which $ID is the request's ID.
func says(status int, mediaType, body string) answerer {
	return func(w http.ResponseWriter, _ *http.Request, m mcpwire.Message) {
		w.Header().Set("Content-Type", mediaType)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, strings.ReplaceAll(body, "$ID", string(m.ID)))
	}
}

func gives(result string) answerer {
	return says(200, mcpwire.TypeJSON, `{"jsonrpc":"2.0","id":$ID,"result":`+result+`}`)
}

func (s *scripted) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m := mcpwire.Message{Method: r.Method}
	_ = json.UnmarshalRead(r.Body, &m)
	s.mu.Lock()
	s.methods = append(s.methods, m.Method)
	s.mu.Unlock()
	switch answer := s.answers[m.Method]; {
	case answer != nil:
		answer(w, r, m)
	case m.Method == "initialize":
		w.Header().Set(mcpwire.HeaderSession, "one")
		gives(`{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"prompts":{},"resources":{}}}`)(w, r, m)
	case m.ID == nil:
		w.WriteHeader(http.StatusAccepted)
	default:
		says(200, mcpwire.TypeJSON, `{"jsonrpc":"2.0","id":$ID,"error":{"code":-32601,"message":"no"}}`)(w, r, m)
	}
}

func (s *scripted) saw(method string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(s.methods), func(m string) bool { return m != method }))
}
