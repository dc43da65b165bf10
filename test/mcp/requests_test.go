package mcp

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/mcpwire"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/audit"
)

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return b.String()
}

// denials counts those in both logs, whether written one by one or summed up.
func (r *rig) denials() (n int) {
	for _, s := range []*testbed.Sidecar{r.agent, r.shop} {
		for _, record := range s.Records(audit.KindDecision) {
			if record.Decision == "deny" {
				n++
			}
		}
		for _, record := range s.Records(audit.KindSummary) {
			n += int(record.Count)
		}
	}
	return n
}

func TestRefusedRequests(t *testing.T) {
	t.Parallel()
	shop := newShop(mcpwire.LastHandshake)
	r := before(t, shop)
	allowed, south := calling("echo", "{}"), calling("orders", `{"shop":"south"}`)
	stateless := request("tools/call", `"name":"echo",`+statelessMeta)
	cases := map[string]struct {
		body    string
		headers []string
		status  int
		says    string
	}{
		"batch":             {"[" + allowed + "," + calling("wipe", "{}") + "]", nil, 400, "batches"},
		"name twice":        {request("tools/call", `"name":"echo","name":"wipe"`), nil, 400, "repeated"},
		"name and Name":     {request("tools/call", `"name":"echo","Name":"wipe"`), nil, 400, "only in case"},
		"long s":            {request("tools/call", `"name":"echo","argumentſ":{}`), nil, 400, "only in case"},
		"method and Method": {`{"Method":"ping",` + allowed[1:], nil, 400, "Method"},
		"shop twice":        {calling("orders", `{"shop":"north","sh\u006fp":"south"}`), nil, 200, "INVALID_ARGUMENTS"},
		"shop and Shop":     {calling("orders", `{"shop":"north","Shop":"south"}`), nil, 200, "INVALID_ARGUMENTS"},
		"Shop alone":        {calling("orders", `{"Shop":"south"}`), nil, 200, "INVALID_ARGUMENTS"},
		"invalid UTF-8":     {calling("echo", "{\"a\":\"\xff\"}"), nil, 200, "INVALID_ARGUMENTS"},
		"arguments a list":  {calling("echo", `[]`), nil, 200, "INVALID_ARGUMENTS"},
		"nested deeply":     {calling("echo", `{"a":`+strings.Repeat("[", 200)+strings.Repeat("]", 200)+`}`), nil, 200, "INVALID_ARGUMENTS"},
		"two messages":      {allowed + south, nil, 400, "not valid JSON"},
		"text/plain":        {allowed, []string{"Content-Type", "text/plain"}, 415, "application/json"},
		"no content type":   {allowed, []string{"Content-Type", ""}, 415, "application/json"},
		"no id":             {strings.Replace(allowed, `"id":1,`, "", 1), nil, 400, "needs an"},
		"null id":           {strings.Replace(allowed, `"id":1`, `"id":null`, 1), nil, 400, "needs an"},
		"chunked":           {south, nil, 200, "OUT_OF_SCOPE"},
		"compressed":        {gzipped(south), []string{"Content-Encoding", "gzip"}, 415, "not compressed"},
		"padded":            {strings.Repeat(" ", call.MaxMessage) + south, nil, 413, "8 MiB"},
		"another Mcp-Name":  {calling("wipe", "{}"), []string{"Mcp-Name", "echo"}, 400, "-32020"},
		"no Mcp-Name":       {stateless, []string{"Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", "tools/call"}, 400, "-32020"},
		"no revision":       {stateless, []string{"Mcp-Name", "echo", "Mcp-Method", "tools/call"}, 400, "-32020"},
		"no _meta":          {allowed, []string{"Mcp-Protocol-Version", "2026-07-28"}, 400, "-32602"},
		"future revision":   {allowed, []string{"Mcp-Protocol-Version", "2099-01-01"}, 400, "-32022"},
		"a web page":        {allowed, []string{"Origin", "http://localhost:1"}, 403, "Origin"},
		"a rebound name":    {allowed, []string{"Host", "localhost.example.com"}, 403, "Host"},
		"misspelt header":   {allowed, []string{"Postern-Readonly", "true"}, 400, "postern-readonly"},
		"misspelt _meta":    {request("tools/call", `"name":"echo","_meta":{"postern/read-only":true}`), nil, 400, "spelled like"},
		"_meta widens":      {request("tools/call", `"name":"echo","_meta":{"postern-task":""}`), []string{"Postern-Task", "t"}, 400, "contradicts"},
		"_meta narrows":     {request("tools/call", `"name":"show","_meta":{"postern-read-only":true}`), nil, 200, "Unknown tool"},
		"another service":   {allowed, []string{"Postern-Service", "bank"}, 400, "another service"},
		"prompt as a tool":  {calling("prompt:greet", `{"who":"x"}`), nil, 200, "not called as tools"},
	}
	for name, c := range cases {
		if got := post(t, r.url, c.body, c.headers...); got.status != c.status || !strings.Contains(got.body, c.says) {
			t.Errorf("%s: got %d %s, want %d with %s", name, got.status, got.body, c.status, c.says)
		}
	}
	for _, method := range []string{"tools/Call", "completion/complete", "resources/subscribe", "logging/setLevel", "tasks/get"} {
		contains(t, post(t, r.url, request(method, `"name":"echo"`)).body, "-32601")
	}
	if got := post(t, r.url, `{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}`); got.status != http.StatusAccepted {
		t.Errorf("a notification got %+v", got)
	}
	shop.saw(t, 0)
	contains(t, post(t, r.url, allowed).body, "postern-receipt")
	testbed.Must(t, r.agent.Stop()) // which writes the summaries
	testbed.Must(t, r.shop.Stop())
	if n := r.denials(); n < len(cases) {
		t.Errorf("%d refusals left %d records", len(cases), n)
	}
}

func TestDigitsArriveUnchanged(t *testing.T) {
	t.Parallel()
	r := before(t, newShop(mcpwire.LastHandshake))
	args := `{"n":9007199254740993,"f":0.10000000000000000001,"e":1E2}`
	got := post(t, r.url, strings.Replace(calling("echo", args), `"id":1`, `"id":9007199254740993`, 1))
	contains(t, got.body, `"id":9007199254740993,`, `"structuredContent":`+args)
	contains(t, post(t, r.url, request("tools/list", "")).body, `"maximum":9007199254740995`)
	contains(t, post(t, r.url, request("tools/call", `"name":"leak","_meta":{"progressToken":9007199254740993}`)).body, `"progressToken":9007199254740993`)
}

type told struct {
	Headers http.Header    `json:"headers"`
	Meta    map[string]any `json:"meta"`
	Session string         `json:"session"`
}

func who(t *testing.T, url, meta string, headers ...string) told {
	t.Helper()
	var answer struct {
		Result struct {
			Told told `json:"structuredContent"`
		} `json:"result"`
	}
	got := post(t, url, request("tools/call", `"name":"who","_meta":{`+meta+`}`), headers...)
	if err := json.Unmarshal([]byte(got.body), &answer); err != nil || answer.Result.Told.Session == "" {
		t.Fatalf("got %+v, %v", got, err)
	}
	return answer.Result.Told
}

func TestTheServerSeesOnlyTheVerifiedCaller(t *testing.T) {
	t.Parallel()
	r := before(t, newShop(mcpwire.LastHandshake))
	first := who(t, r.url, `"postern-caller":"boss","x":"boss"`, "postern-caller", "boss", "POSTERN_CALLER", "boss", "Postern.Caller", "boss",
		"Authorization", "boss", "Mcp-Param-Shop", "boss", "X-Other", "boss")
	text, _ := json.Marshal(first)
	if strings.Contains(string(text), "boss") || strings.Join(first.Headers["Postern-Caller"], ",") != "agent" {
		t.Errorf("the server was told %s", text)
	}
	_, otherURL := r.door("other")
	if who(t, otherURL, "", "Mcp-Session-Id", first.Session).Session == first.Session || who(t, r.url, "").Session != first.Session {
		t.Error("callers do not have one session each")
	}
}

func TestATemplateIsNoWayRoundAGrant(t *testing.T) {
	t.Parallel()
	shop := newShop(mcpwire.LastHandshake)
	r := before(t, shop)
	for _, c := range [][2]string{
		{"file:///docs/{+path}", `{"uri":"file:///docs/payroll","variables":{"path":"payroll"}}`},
		{"file:///docs/{+path}", `{"uri":"file:///docs/hr/ann","variables":{"path":"hr/ann"}}`},
		{"file:///docs/{+path}", `{"uri":"file:///docs/../x","variables":{"path":"../x"}}`},
		{"file:///docs/{+path}", `{"uri":"stock://south","variables":{"shop":"south"}}`},
		{"stock://{shop}", `{"uri":"stock://south","variables":{"shop":"north"}}`},
		{"file:///docs/menu", `{"uri":"file:///docs/payroll"}`},
	} {
		if result, err := r.agent.Call("shop/resource:"+c[0], c[1]); err == nil {
			t.Errorf("%s gave %s", c, result.Content)
		}
	}
	shop.saw(t, 0)
	_, err := r.agent.Call("shop/resource:stock://{shop}", `{"uri":"stock://north","variables":{"shop":"north"}}`)
	testbed.Must(t, err)
}

func TestTraceContextCrossesInMeta(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(newShop(mcpwire.LastHandshake))
	t.Cleanup(server.Close)
	r := &rig{Bed: testbed.New(t, policy), t: t}
	r.Start(fleet.Spec{Name: "shop", Serve: fleet.Settings{"upstreams": []fleet.Settings{{"mcp": server.URL}}, "forward_headers": []string{"traceparent"}}})
	_, url := r.door("agent")
	const trace = "00-4bf92f3577b34da6a3ce929d0e0e4736-"
	got := who(t, url, `"traceparent":"`+trace+`00f067aa0ba902b7-01"`)
	contains(t, got.Headers.Get("Traceparent"), trace)
	contains(t, fmt.Sprint(got.Meta["traceparent"]), trace)
}

func TestAWrongPathIsToldTheRightOne(t *testing.T) {
	t.Parallel()
	r := before(t, newShop(mcpwire.LastHandshake))
	host, _, _ := strings.Cut(r.url, "/mcp")
	contains(t, post(t, host+"/sse", request("tools/list", "")).body, "served at /mcp")
}
