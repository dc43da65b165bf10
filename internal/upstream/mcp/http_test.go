package mcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
)

const (
	asJSON   = mcpwire.TypeJSON
	asEvents = mcpwire.TypeEvents
	rpcError = `{"jsonrpc":"2.0","id":$ID,"error":{"code":-32603,"message":"broken"}}`
)

func hangUp(http.ResponseWriter, *http.Request, mcpwire.Message) { panic(http.ErrAbortHandler) }

func TestWhatAFailureKnows(t *testing.T) {
	for name, c := range map[string]struct {
		answer answerer
		want   string
	}{
		"JSON-RPC error":            {says(200, asJSON, rpcError), "answered"},
		"JSON-RPC error with a 500": {says(500, asJSON, rpcError), "answered"},
		"unauthorised":              {says(401, "text/plain", "no"), "answered"},
		"repeated key":              {gives(`{"content":[],"content":[]}`), "answered"},
		"malformed result":          {gives(`{"content":7}`), "answered"},
		"input required":            {gives(`{"resultType":"input_required","requestState":"x"}`), "answered"},
		"task":                      {gives(`{"resultType":"task"}`), "unknown"},
		"JSON-RPC error with a 404": {says(404, asJSON, rpcError), "answered"},
		"gateway timeout":           {says(504, "text/html", "<p>"), "unknown"},
		"accepted":                  {says(202, "", ""), "unknown"},
		"another media type":        {says(200, "text/plain", `{"jsonrpc":"2.0","id":$ID,"result":{}}`), "unknown"},
		"another ID":                {says(200, asJSON, `{"jsonrpc":"2.0","id":0,"result":{}}`), "unknown"},
		"stream cut":                {says(200, asEvents, "data: {\"jsonrpc\""), "unknown"},
		"hang-up":                   {hangUp, "unknown"},
		"redirect": {func(w http.ResponseWriter, r *http.Request, _ mcpwire.Message) {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		}, "answered"},
	} {
		t.Run(name, func(t *testing.T) {
			server := &scripted{answers: map[string]answerer{"tools/call": c.answer}}
			request := as("ann", "pay", "{}")
			request.Headers = call.Headers{"idempotency-key": {"k"}} // with which net/http repeats a request
			_, err := open(t, serve(t, server)).Call(t.Context(), request)
			if fate(err) != c.want || server.saw("tools/call") != 1 {
				t.Errorf("%s (%v) after %d sends, want %s after one", fate(err), err, server.saw("tools/call"), c.want)
			}
		})
	}
}

func TestACallThatAForgottenSessionTurnsAwayGoesToOneNewSession(t *testing.T) {
	for forgotten, want := range map[int]string{1: "ran", 2: "not sent"} {
		server := &scripted{}
		server.answers = map[string]answerer{"tools/call": func(w http.ResponseWriter, r *http.Request, m mcpwire.Message) {
			if server.saw("tools/call") > forgotten {
				gives(`{"content":[]}`)(w, r, m)
				return
			}
			says(404, asJSON, `{"jsonrpc":"2.0","id":null,"error":{"code":-32001,"message":"Session not found"}}`)(w, r, m)
		}}
		got := "ran"
		if _, err := open(t, serve(t, server)).Call(t.Context(), as("ann", "pay", "{}")); err != nil {
			got = fate(err)
		}
		if calls, sessions := server.saw("tools/call"), server.saw("initialize"); got != want || calls != 2 || sessions != 3 { // one is for listings
			t.Errorf("%d forgotten: %s after %d sends and %d sessions, want %s", forgotten, got, calls, sessions, want)
		}
	}
}

func TestFailuresBeforeTheCallAreNotSent(t *testing.T) {
	stopped := httptest.NewServer(&scripted{})
	wasUp := open(t, Config{URL: stopped.URL + "/?key=secret"})
	names(t, wasUp)
	stopped.Close()
	noCredential := serve(t, &scripted{})
	noCredential.Credentials = func(context.Context, *call.Call) (call.Headers, error) { return nil, errors.New("secret") }
	for name, u := range map[string]*Upstream{
		"server stopped": wasUp,
		"no credential":  open(t, noCredential),
		"handshake cut":  open(t, serve(t, &scripted{answers: map[string]answerer{"initialize": hangUp}})),
		"old revision":   open(t, serve(t, &scripted{answers: map[string]answerer{"initialize": gives(`{"protocolVersion":"2020-01-01"}`)}})),
		"no program":     open(t, Config{Command: []string{"/no/such/program"}}),
	} {
		if _, err := u.Call(t.Context(), as("ann", "pay", "{}")); fate(err) != "not sent" || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %s (%v)", name, fate(err), err)
		}
	}
}

func TestCredentialsAreOnEveryRequest(t *testing.T) {
	server := &scripted{answers: map[string]answerer{"tools/call": gives(`{"content":[{"type":"text","text":"\ud83d"}]}`)}}
	cfg := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if got, want := r.Header.Get("Authorization"), "for-"+r.Header.Get("Postern-Caller"); got != want {
			t.Errorf("%s has %q, want %q", r.Method, got, want)
		}
		server.ServeHTTP(w, r)
	}))
	cfg.Credentials = func(_ context.Context, c *call.Call) (call.Headers, error) {
		if c.Verified == nil {
			return call.Headers{"authorization": {"for-"}}, nil
		}
		return call.Headers{"authorization": {"for-" + c.Verified.Caller}}, nil
	}
	if got := ask(t, open(t, cfg), "ann", "any"); got != "\ufffd" {
		t.Errorf("half a character became %q", got)
	}
}

func TestABrokenStreamIsResumedNotRepeated(t *testing.T) {
	ids := make(chan []byte, 1)
	server := &scripted{answers: map[string]answerer{
		"tools/call": func(w http.ResponseWriter, r *http.Request, m mcpwire.Message) {
			ids <- m.ID
			says(200, asEvents, "id: e1\r\nretry: 10\r\ndata:\r\n\r\n")(w, r, m)
		},
		http.MethodGet: func(w http.ResponseWriter, r *http.Request, m mcpwire.Message) {
			event := ": comment\ndata: {\"jsonrpc\":\"2.0\",\"id\":%s,\ndata: \"result\":{\"content\":[{\"text\":%q}]}}\n\n"
			says(200, asEvents, fmt.Sprintf(event, <-ids, r.Header.Get("Last-Event-ID")))(w, r, m)
		},
	}}
	if got := ask(t, open(t, serve(t, server)), "ann", "slow"); got != "e1" || server.saw("tools/call") != 1 {
		t.Errorf("resumed after %q with %d calls", got, server.saw("tools/call"))
	}
}

func TestListing(t *testing.T) {
	tools := func(w http.ResponseWriter, r *http.Request, m mcpwire.Message) {
		gives(map[string]string{
			"":   `{"tools":[{"name":"a"},{"name":"prompt:p"},{"name":"resource:x://y"},{}],"nextCursor":""}`,
			`""`: `{"tools":[{"name":"b"}],"nextCursor":null}`,
		}[string(mcpwire.Members(m.Params)["cursor"])])(w, r, m)
	}
	u := open(t, serve(t, &scripted{answers: map[string]answerer{
		"tools/list":               tools,
		"prompts/list":             gives(`{"prompts":[{"name":"q"}]}`),
		"resources/list":           says(200, asJSON, rpcError),
		"resources/templates/list": gives(`{"resourceTemplates":[{"uriTemplate":"x://{y}"}]}`),
	}}))
	if got := names(t, u); !slices.Equal(got, []string{"a", "b", "prompt:q"}) {
		t.Errorf("got %v", got)
	}

	endless := open(t, serve(t, &scripted{answers: map[string]answerer{"tools/list": gives(`{"tools":[],"nextCursor":"again"}`)}}))
	if _, err := endless.List(t.Context(), &call.Call{}); err == nil || !strings.Contains(err.Error(), "1000 pages") {
		t.Errorf("an endless list gave %v", err)
	}
}
