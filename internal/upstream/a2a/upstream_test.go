package a2a

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"go.uber.org/zap"

	"github.com/postern/postern/internal/a2atest"
	"github.com/postern/postern/internal/a2awire"
	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/store/storetest"
)

func TestMain(m *testing.M) { storetest.Main(m) }

type noRules struct{}

func (noRules) OwnKey() jose.JSONWebKey         { return jose.JSONWebKey{} }
func (noRules) CheckCard(a2awire.Signers) error { return nil }
func (noRules) Sees(string) bool                { return true }
func (noRules) Rules(string) Rules              { return Rules{} }

func open(t *testing.T, s *store.Store, settings config.Upstream) *Upstream {
	t.Helper()
	none := func(context.Context, *call.Call) (call.Headers, error) { return nil, nil }
	u, err := New(settings, Options{Credentials: none, Store: s, Policy: noRules{}, Log: zap.NewNop()})
	if err == nil {
		_, err = u.List(t.Context(), &call.Call{})
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = u.Close() })
	return u
}

func callAs(user string, u *Upstream, tool, args string) (*call.Result, error) {
	verified := &call.Verified{Subject: "spiffe://example.org/bot", UserIssuer: "https://id.example", UserID: user, Sight: noRules{}}
	return u.Call(context.Background(), &call.Call{Tool: tool, Args: []byte(args), Verified: verified})
}

// scripted is an agent whose answers are whatever the test likes.
func scripted(t *testing.T, answer http.HandlerFunc) *httptest.Server {
	mux := http.NewServeMux()
	mux.HandleFunc(a2awire.CardPath, func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(a2atest.Card("s")) })
	mux.Handle("/", answer)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server
}

func says(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func result(text string) http.HandlerFunc {
	return says(200, `{"jsonrpc":"2.0","id":"1","result":`+text+`}`)
}

func wantOutcome(t *testing.T, err error, notSent, answered bool) {
	t.Helper()
	if f, ok := errors.AsType[*call.Failure](err); !ok || f.NotSent != notSent || f.Answered != answered {
		t.Fatalf("got %#v, want NotSent %v and Answered %v", err, notSent, answered)
	}
}

func TestAFailureSaysWhetherTheCallMayHaveRun(t *testing.T) {
	s := storetest.SQLite(t).Open(t, "helper", Schema)
	for name, c := range map[string]struct {
		answer   http.HandlerFunc
		answered bool
	}{
		"its own error":  {says(200, `{"jsonrpc":"2.0","id":"1","error":{"code":-32603,"message":"no"}}`), true},
		"a refusal":      {says(401, "who?"), true},
		"a gateway":      {says(502, "lost it"), false},
		"a redirect":     {says(307, ""), false},
		"a hang-up":      {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, false},
		"not JSON":       {says(200, "<html>"), false},
		"no event":       {result(`{}`), false},
		"two events":     {result(`{"task":{"id":"t"},"message":{}}`), false},
		"a repeated key": {result(`{"task":{"id":"t","id":"u"}}`), false},
		"too much":       {says(200, strings.Repeat(" ", call.MaxMessage+1)), false},
	} {
		t.Run(name, func(t *testing.T) {
			var seen atomic.Int32
			agent := scripted(t, func(w http.ResponseWriter, r *http.Request) { seen.Add(1); c.answer(w, r) })
			_, err := callAs("ann", open(t, s, config.Upstream{A2A: agent.URL}), "s", `{}`)
			if wantOutcome(t, err, false, c.answered); seen.Load() != 1 {
				t.Fatalf("the agent saw %d requests", seen.Load())
			}
		})
	}
}

func TestNothingIsSentToAnAgentThatIsDownOrWithoutTheStore(t *testing.T) {
	s := storetest.SQLite(t).Open(t, "helper", Schema)
	down := scripted(t, http.NotFound)
	u := open(t, s, config.Upstream{A2A: down.URL})
	_ = u.Close()
	down.Close()
	_, err := callAs("ann", u, "s", `{}`)
	wantOutcome(t, err, true, false)

	agent := a2atest.Start(t, "s")
	_, err = callAs("ann", open(t, s, config.Upstream{A2A: down.URL, Binding: config.BindingGRPC, Card: agent.URL + a2awire.CardPath}), "s", `{}`)
	wantOutcome(t, err, true, false)

	_ = s.Close()
	_, err = callAs("ann", open(t, s, config.Upstream{A2A: agent.URL}), "s", `{}`)
	if wantOutcome(t, err, true, false); len(agent.Requests()) != 0 {
		t.Fatal("the agent was asked")
	}
}

func TestNumbersCrossJSONRPCUnchangedAndAreRefusedForGRPC(t *testing.T) {
	const data = `{"id":9007199254740993}`
	s := storetest.SQLite(t).Open(t, "helper", Schema)
	echo := scripted(t, func(w http.ResponseWriter, r *http.Request) {
		var m struct{ Params json.RawMessage }
		_ = json.NewDecoder(r.Body).Decode(&m)
		result(string(m.Params))(w, r)
	})
	if got, err := callAs("ann", open(t, s, config.Upstream{A2A: echo.URL}), "s", data); err != nil || string(got.Structured) != data {
		t.Fatalf("got %+v, %v", got, err)
	}
	agent := a2atest.Start(t, "s")
	_, err := callAs("ann", open(t, s, config.Upstream{A2A: agent.GRPC, Binding: config.BindingGRPC}), "s", data)
	if wantOutcome(t, err, true, false); len(agent.Requests()) != 0 {
		t.Fatal("the agent was asked")
	}
}

func TestATaskKeepsItsOwnerOnEveryReplica(t *testing.T) {
	storetest.Run(t, func(t *testing.T, db *storetest.Database) {
		agent := scripted(t, func(w http.ResponseWriter, r *http.Request) {
			const task = `{"id":"t1","contextId":"c1","status":{"state":"TASK_STATE_WORKING"}}`
			if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), a2awire.GetTask) {
				result(task)(w, r)
				return
			}
			result(`{"task":`+task+`}`)(w, r)
		})
		first := db.Open(t, "helper", Schema)
		if _, err := callAs("ann", open(t, first, config.Upstream{A2A: agent.URL}), "s", `{}`); err != nil {
			t.Fatal(err)
		}
		if !first.Shared() {
			_ = first.Close()
		}
		second := open(t, db.Open(t, "helper", Schema), config.Upstream{A2A: agent.URL})
		if _, err := callAs("bob", second, "s", `{}`); err == nil {
			t.Error("an agent that mixes up its callers gave Ann's task to Bob")
		}
		_, err := callAs("bob", second, "tasks.get", `{"id":"t1"}`)
		wantOutcome(t, err, true, false)
		if got, err := callAs("ann", second, "tasks.list", `{"contextId":"c1"}`); err != nil || !strings.Contains(string(got.Structured), `"t1"`) {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

func TestAPushURLMustBeUnderAPrefixInEveryReading(t *testing.T) {
	for address, want := range map[string]bool{
		"https://hooks.example/a2a": true, "https://HOOKS.example/a2a/x/?k=1": true,
		"https://hooks.example/a2a-other": false, "https://hooks.example/": false, "http://hooks.example/a2a": false,
		"https://hooks.example.invalid/a2a": false, "https://hooks.example:8443/a2a": false, "https://u@hooks.example/a2a": false,
		"https://hooks.example/a2a/../admin": false, "https://hooks.example/a2a/%2e%2e/admin": false, "https://hooks.example/a2a/%252e%252e/admin": false,
		"https://hooks.example/a2a/..;/admin": false, `https://hooks.example/a2a/..\admin`: false, "": false,
	} {
		if under("https://hooks.example/a2a", address) != want {
			t.Errorf("%q: want %v", address, want)
		}
	}
}
