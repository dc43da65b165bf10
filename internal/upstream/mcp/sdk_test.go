package mcp

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
)

func TestEveryRevisionKeepsDigitsAndIdentity(t *testing.T) {
	eachTransport(t, mcpwire.Revisions, func(t *testing.T, cfg Config) {
		u := open(t, cfg)
		tools, err := u.List(t.Context(), &call.Call{})
		if err != nil || len(tools) != 11 {
			t.Fatalf("got %d tools from four pages: %v", len(tools), err)
		}
		if d := tools[0].Definition; !strings.Contains(string(d.InputSchema), "9007199254740993") || string(d.Extra) != `{"title":"The cancelled"}` {
			t.Errorf("schema %s, extra %s", d.InputSchema, d.Extra)
		}
		// The stateless server refuses this unless the region is also in a header.
		result, err := u.Call(t.Context(), as("ann", "echo", "{\"n\":9007199254740993,\n\"f\":1.10,\"region\":\"Zürich\"}"))
		if err != nil || string(result.Structured) != `{"n":9007199254740993,"f":1.10,"region":"Zürich"}` {
			t.Fatalf("got %+v, %v", result, err)
		}
		if who := ask(t, u, "ann", "who"); who != "ann" {
			t.Errorf("the server was told %q", who)
		}
	})
}

func TestProgressAndCancellation(t *testing.T) {
	eachTransport(t, bothEras, func(t *testing.T, cfg Config) {
		u := open(t, cfg)
		ctx, cancel := context.WithCancel(t.Context())
		var got call.Progress
		c := as("ann", "hang", "{}")
		c.Emit = func(e call.Event) error { got = *e.Progress; cancel(); return nil }
		_, err := u.Call(ctx, c)
		if fate(err) != "unknown" || call.AsFailure(err).Code != codes.Canceled || got != (call.Progress{Done: 1, Total: 2, Message: "half"}) {
			t.Fatalf("got %v after %+v", err, got)
		}
		if ask(t, u, "ann", "cancelled") != "yes" {
			t.Error("the tool was not cancelled")
		}
	})
}

func TestChangeNotices(t *testing.T) {
	eachTransport(t, bothEras, func(t *testing.T, cfg Config) {
		var notices atomic.Int32
		cfg.OneCaller, cfg.Changed = true, func() { notices.Add(1) }
		u := open(t, cfg)
		// Each call is a change. One notice may be for the opening of the stream.
		eventually(t, "notices come", func() bool {
			ask(t, u, "ann", "grow")
			time.Sleep(50 * time.Millisecond)
			return notices.Load() >= 3
		})
		if !slices.Contains(names(t, u), "grown") {
			t.Error("the new tool is not listed")
		}
	})
}

func TestRootsAreRefused(t *testing.T) {
	eachTransport(t, []string{mcpwire.LastHandshake}, func(t *testing.T, cfg Config) {
		if got := ask(t, open(t, cfg), "ann", "roots"); !strings.Contains(got, "does not relay") {
			t.Errorf("the server got %q", got)
		}
	})
}

func TestAnOversizedResultFailsAlone(t *testing.T) {
	eachTransport(t, []string{mcpwire.LastHandshake}, func(t *testing.T, cfg Config) {
		u := open(t, cfg)
		before := ask(t, u, "ann", "session")
		if _, err := u.Call(t.Context(), as("ann", "huge", "{}")); fate(err) != "unknown" || call.AsFailure(err).Code != codes.ResourceExhausted {
			t.Fatalf("got %v", err)
		}
		if ask(t, u, "ann", "session") != before {
			t.Error("the session was lost")
		}
	})
}

func TestEachOwnerHasOneSession(t *testing.T) {
	eachTransport(t, []string{mcpwire.LastHandshake}, func(t *testing.T, cfg Config) {
		u := open(t, cfg)
		forUser := as("ann", "session", "{}")
		forUser.Verified.UserID = "u1"
		var seen sync.Map
		var wg sync.WaitGroup
		for range 10 {
			for _, c := range []*call.Call{as("ann", "session", "{}"), as("bob", "session", "{}"), forUser} {
				wg.Go(func() {
					result, err := u.Call(t.Context(), c)
					if err != nil {
						t.Error(err)
					} else if owner, _ := seen.LoadOrStore(text(result), c.Verified.Owner()); owner != c.Verified.Owner() {
						t.Errorf("%s shares a session with %s", c.Verified.Owner(), owner)
					}
				})
			}
		}
		wg.Wait()
		sessions := 0
		for range seen.Range {
			sessions++
		}
		if sessions != 3 {
			t.Errorf("three owners used %d sessions", sessions)
		}
	})
}

func TestSessionsAreBounded(t *testing.T) {
	eachTransport(t, []string{mcpwire.LastHandshake}, func(t *testing.T, cfg Config) {
		u := open(t, cfg)
		u.sessions.limit, u.sessions.gap = 1, 0
		first := ask(t, u, "ann", "session")
		ask(t, u, "bob", "session")
		if ask(t, u, "ann", "session") == first {
			t.Error("the idle session was not evicted")
		}
		var crowded error
		busy := as("ann", "hang", "{}")
		busy.Emit = func(call.Event) error {
			_, crowded = u.Call(t.Context(), as("bob", "echo", "{}"))
			return errors.New("enough")
		}
		_, _ = u.Call(t.Context(), busy)
		if fate(crowded) != "not sent" || call.AsFailure(crowded).Code != codes.ResourceExhausted {
			t.Errorf("with the only session busy: %v", crowded)
		}
	})
}

func TestIdleSessionsEnd(t *testing.T) {
	server := &scripted{answers: map[string]answerer{"tools/call": gives(`{"content":[{"type":"text","text":""}]}`)}}
	u := open(t, serve(t, server))
	u.sessions.idleLimit = 40 * time.Millisecond
	ask(t, u, "ann", "any")
	eventually(t, "the session is deleted", func() bool { return server.saw(http.MethodDelete) == 1 })
	ask(t, u, "ann", "any")
	if n := server.saw("initialize"); n != 3 {
		t.Errorf("%d sessions, want one for listings and two for the caller", n)
	}
}

func TestARestartedServerCostsNoCall(t *testing.T) {
	for _, revision := range bothEras {
		var current atomic.Value
		current.Store(sdkHandler(mcpwire.LastHandshake))
		u := open(t, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { current.Load().(http.Handler).ServeHTTP(w, r) })))
		before := ask(t, u, "ann", "session")
		current.Store(sdkHandler(revision))
		time.Sleep(trustFor)
		if after := ask(t, u, "ann", "session"); after == before || after != ask(t, u, "ann", "session") {
			t.Errorf("%s: the session is not one new one", revision)
		}
		names(t, u)
	}
}
