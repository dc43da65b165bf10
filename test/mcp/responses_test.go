package mcp

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/mcpwire"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/toolserver"
)

// plainServer is a stateless server with no SDK, whose lists a test writes.
func plainServer(list func(w http.ResponseWriter, id, cursor string)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var m mcpwire.Message
		_ = json.UnmarshalRead(r.Body, &m)
		w.Header().Set("Content-Type", mcpwire.TypeJSON)
		switch params := mcpwire.Members(m.Params); m.Method {
		case "tools/list":
			list(w, string(m.ID), params.Text("cursor"))
		case "tools/call":
			fmt.Fprint(w, response(string(m.ID), `{"content":[],"structuredContent":`+string(params["arguments"])+`}`))
		default:
			fmt.Fprint(w, response(string(m.ID), `{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}`))
		}
	}
}

func response(id, result string) string {
	return `{"jsonrpc":"2.0","id":` + id + `,"result":` + result + `}`
}

func TestListsAreFilteredHoweverTheyCome(t *testing.T) {
	t.Parallel()
	var asked atomic.Int32
	var unusual atomic.Bool
	r := before(t, plainServer(func(w http.ResponseWriter, id, cursor string) {
		switch {
		case unusual.Load():
			asked.Add(1)
			w.Header().Set("Content-Type", "text/plain")
			fmt.Fprint(w, response(id, `{"tools":[{"name":"hidden4"}]}`))
		case cursor == "":
			w.Header().Set("Content-Type", "Text/Event-Stream; charset=utf-8")
			fmt.Fprint(w, "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/message\",\"params\":{\"data\":\"hidden0\"}}\n\n")
			fmt.Fprintf(w, "data: %s\n\n", response(id, `{"tools":[{"name":"echo"},{"name":"hidden1"}],"nextCursor":"2","cacheScope":"public"}`))
		case cursor == "2":
			w.WriteHeader(http.StatusCreated)
			fmt.Fprint(w, response(id, `{"tools":[{"name":"hidden2"},{"name":"hidden3"}],"nextCursor":"3"}`))
		default:
			fmt.Fprint(w, response(id, `{"tools":[{"name":"show"}],"ttlMs":60000}`))
		}
	}))
	check := func() {
		t.Helper()
		got := post(t, r.url, request("tools/list", statelessMeta), "Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", "tools/list")
		contains(t, got.body, `"name":"echo"`, `"name":"show"`, `"cacheScope":"private"`, `"ttlMs":0`)
		if strings.Contains(got.body, "hidden") || !strings.Contains(got.header.Get("Cache-Control"), "private") {
			t.Errorf("got %+v", got)
		}
	}
	check()
	unusual.Store(true)
	testbed.Eventually(t, "the server is listed again", func() bool { return asked.Load() > 1 })
	check()
}

func TestASecretIsGoneFromEveryCopy(t *testing.T) {
	t.Parallel()
	r := before(t, newShop(mcpwire.Stateless))
	all := post(t, r.url, request("tools/call", `"name":"leak","_meta":{"progressToken":1}`)).body + post(t, r.url, calling("leak_error", "{}")).body
	contains(t, all, "using [REDACTED:token]", "text [REDACTED:token]", `"key":"[REDACTED:token]"`, "refused [REDACTED:token]")
	testbed.Must(t, r.Close())
	testbed.Must(t, filepath.WalkDir(r.Dir, func(path string, _ fs.DirEntry, err error) error {
		text, _ := os.ReadFile(path) // a directory has none
		all += string(text)
		return err
	}))
	if strings.Contains(all, secret) {
		t.Error("the secret is in an answer, a log or the store")
	}
}

func TestADeadlineReachesTheServer(t *testing.T) {
	t.Parallel()
	for _, revision := range eras {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			shop := newShop(revision)
			contains(t, post(t, before(t, shop).url, calling("slow", "{}")).body, `"isError":true`)
			_ = receive(t, shop.ended)
			shop.saw(t, 1)
		})
	}
}

func TestClientsOutliveRestarts(t *testing.T) {
	t.Parallel()
	var shop atomic.Pointer[shopServer]
	shop.Store(newShop(mcpwire.LastHandshake))
	r := before(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { shop.Load().ServeHTTP(w, r) }))
	first := who(t, r.url, "").Session
	shop.Store(newShop(mcpwire.LastHandshake))
	testbed.Eventually(t, "calls recover", func() bool { return !strings.Contains(post(t, r.url, calling("echo", "{}")).body, "isError") })
	if second := who(t, r.url, "").Session; second == first || second != who(t, r.url, "").Session {
		t.Error("there is not one new session")
	}
	shop.Load().saw(t, 3)

	client := connect(t, overHTTP(r.url), mcpwire.LastHandshake, nil)
	testbed.Must(t, r.agent.Stop())
	testbed.Must(t, r.agent.Start())
	contains(t, textOf(callTool(t, client, "echo", `{"a":1}`)), `{"a":1}`)
}

func TestToolsOfAnotherProtocol(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(b *testbed.Bed) fleet.Settings {
		list := toolserver.Tool{Name: "show", Run: func(context.Context, *toolserver.Call) (any, error) { return []int{1, 2}, nil }}
		return b.Tools(append(testbed.Echo("echo"), list)...).Upstream()
	})
	contains(t, post(t, r.url, request("tools/list", "")).body, `{"inputSchema":{"type":"object"},"name":"show"}`)
	for revision, structured := range map[string]bool{mcpwire.Stateless: true, mcpwire.LastHandshake: false} {
		result := callTool(t, connect(t, overHTTP(r.url), revision, nil), "show", "{}")
		if textOf(result) != "[1,2]" || (result.StructuredContent != nil) != structured {
			t.Errorf("%s: got %+v", revision, result)
		}
	}
}

func TestAPrefixLeavesPromptsAndResourcesWhatTheyAre(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(newShop(mcpwire.Stateless))
	t.Cleanup(server.Close)
	r := newRig(t, func(*testbed.Bed) fleet.Settings { return fleet.Settings{"mcp": server.URL, "prefix": "show_"} })
	client := connect(t, overHTTP(r.url), mcpwire.Stateless, nil)
	if names := toolNames(t, client); slices.ContainsFunc(names, func(n string) bool { return strings.Contains(n, ":") }) || names[0] != "show_echo" {
		t.Errorf("listed %v", names)
	}
	_, err := client.GetPrompt(t.Context(), &sdk.GetPromptParams{Name: "show_greet", Arguments: map[string]string{"who": "Ann"}})
	testbed.Must(t, err)
	_, err = client.ReadResource(t.Context(), &sdk.ReadResourceParams{URI: "stock://north"})
	testbed.Must(t, err)
}
