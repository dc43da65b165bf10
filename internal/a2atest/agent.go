// Package a2atest is an agent, made with the official SDK, that remembers what it was asked.
package a2atest

import (
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	a2agrpc "github.com/a2aproject/a2a-go/v2/a2agrpc/v1"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/a2aproject/a2a-go/v2/a2asrv/push"
	"google.golang.org/grpc"
)

// Agent serves both bindings on loopback. Its tasks have no owners.
type Agent struct {
	a2asrv.PassthroughCallInterceptor
	// URL serves the card and JSON-RPC, and GRPC the other binding.
	URL, GRPC string
	// Mux takes more routes beside those.
	Mux *http.ServeMux

	t        testing.TB
	card     atomic.Pointer[[]byte]
	mu       sync.Mutex
	requests []Request
}

// Request is one that reached the agent.
type Request struct {
	Method  string
	Params  any
	Headers *a2asrv.ServiceParams
}

// Card returns a card with these skills. Its hosts do not exist: a sidecar must not need them.
func Card(skills ...string) *a2a.AgentCard {
	card := &a2a.AgentCard{
		Name: "Helper", Description: "Helps with orders", Version: "7",
		Capabilities: a2a.AgentCapabilities{Streaming: true, PushNotifications: true, ExtendedAgentCard: true},
		SupportedInterfaces: []*a2a.AgentInterface{
			a2a.NewAgentInterface("https://helper.invalid/rpc", a2a.TransportProtocolJSONRPC),
			a2a.NewAgentInterface("helper.invalid:443", a2a.TransportProtocolGRPC),
		},
		DefaultInputModes: []string{"text/plain"}, DefaultOutputModes: []string{"text/plain"},
	}
	for _, id := range skills {
		card.Skills = append(card.Skills, a2a.AgentSkill{ID: id, Name: "The " + id, Description: "About " + id, Tags: []string{"orders"}})
	}
	return card
}

// Start serves an agent with these skills until the test ends. Those named in
// this package's constants do as described there; any other echoes its message.
func Start(t testing.TB, skills ...string) *Agent {
	t.Helper()
	a := &Agent{t: t, Mux: http.NewServeMux()}
	a.SetCard(Card(skills...))
	sender := push.NewHTTPPushSender(&push.HTTPSenderConfig{AllowPrivateNetworks: true})
	handler := a2asrv.NewHandler(executor{}, a2asrv.WithCallInterceptors(a), a2asrv.WithExtendedAgentCard(Card(skills...)),
		a2asrv.WithPushNotifications(push.NewInMemoryStore(), sender), a2asrv.WithLogger(slog.New(slog.DiscardHandler)))
	a.Mux.Handle("POST /rpc", a2asrv.NewJSONRPCHandler(handler))
	a.Mux.HandleFunc("GET "+a2asrv.WellKnownAgentCardPath, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(*a.card.Load()) })
	web := httptest.NewServer(a.Mux)
	t.Cleanup(func() { web.CloseClientConnections(); web.Close() })
	a.URL, a.GRPC = web.URL, serveGRPC(t, handler)
	return a
}

func serveGRPC(t testing.TB, handler a2asrv.RequestHandler) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	a2agrpc.NewHandler(handler).RegisterWith(server)
	go server.Serve(listener) //nolint:errcheck // ends with Stop
	t.Cleanup(server.Stop)
	return "http://" + listener.Addr().String()
}

// Upstream returns the item of `serve.upstreams` for the binding "jsonrpc" or "grpc".
func (a *Agent) Upstream(binding string) map[string]any {
	if binding == "grpc" {
		return map[string]any{"a2a": a.GRPC, "binding": binding}
	}
	return map[string]any{"a2a": a.URL}
}

// SetCard changes the card that is served over HTTP.
func (a *Agent) SetCard(card *a2a.AgentCard) {
	text, err := json.Marshal(card)
	if err != nil {
		a.t.Fatal(err)
	}
	a.card.Store(&text)
}

// Before records each request but those for the card.
func (a *Agent) Before(ctx context.Context, c *a2asrv.CallContext, r *a2asrv.Request) (context.Context, any, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, card := r.Payload.(*a2a.GetExtendedAgentCardRequest); !card {
		a.requests = append(a.requests, Request{c.Method(), r.Payload, c.ServiceParams()})
	}
	return ctx, nil, nil
}

// Requests returns those so far.
func (a *Agent) Requests() []Request {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.requests)
}

// Last returns the latest request.
func (a *Agent) Last() Request {
	all := a.Requests()
	return all[len(all)-1]
}
