package mcp

import (
	"context"
	"strings"
	"testing"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
	"github.com/postern/postern/pkg/policy"
)

type listGate struct {
	Gate
	tools []*call.Tool
	err   error
}

func (g listGate) List(context.Context, *call.Call) ([]*call.Tool, error) { return g.tools, g.err }

func listed(t *testing.T, gate Gate, params string) mcpwire.Object {
	t.Helper()
	var out strings.Builder
	in := strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{` + params + `}}`)
	if err := ServeStdio(t.Context(), gate, nil, in, &out); err != nil || strings.Count(out.String(), "\n") != 1 {
		t.Fatalf("got %q, %v; want one line", out.String(), err)
	}
	return mcpwire.Members(mcpwire.Members([]byte(out.String()))["result"])
}

func TestListsFitWhatClientsInsistOn(t *testing.T) {
	tool := func(name, input, output, extra string) *call.Tool {
		d := policy.Definition{Name: name, InputSchema: []byte(input), OutputSchema: []byte(output), Extra: []byte(extra)}
		return &call.Tool{Service: "s", Definition: d}
	}
	stream := tool("stream", "", "", "")
	stream.Method = &call.Method{ServerStreams: true}
	gate := listGate{err: call.Incomplete{"bank": call.Unsentf("it is down")}, tools: []*call.Tool{
		tool("a", "true", `{"type":"array"}`, `{"name":"other","description":"other","execution":{},"title":"A"}`),
		stream,
		tool("b", "{\n\"required\": [\"n\"]}", `{"type":"object"}`, "[]"),
	}}
	const b = `{"inputSchema":{"required":["n"],"type":"object"},"name":"s__b","outputSchema":{"type":"object"}}`
	stateless := `"_meta":{"` + mcpwire.MetaRevision + `":"2026-07-28","` + mcpwire.MetaCapabilities + `":{}}`
	for params, outputOfA := range map[string]string{"": "", stateless: `"outputSchema":{"type":"array"},`} {
		got, want := listed(t, gate, params), `[{"inputSchema":{"type":"object"},"name":"s__a",`+outputOfA+`"title":"A"},`+b+`]`
		if string(got["tools"]) != want || string(got["_meta"]) != `{"postern-problems":{"bank":"it is down"}}` {
			t.Errorf("got %s, want %s", got.Sorted(), want)
		}
	}
}
