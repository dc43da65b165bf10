package pairings_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/policy"
)

// A door makes one call in its protocol, and translates the reply.
type door func(t *testing.T, a agent, r request) reply

var doors = map[string]door{toolService: callToolService, plainGRPC: callPlain, "MCP": callMCP, "A2A": callA2A}

// agent is a caller's sidecar, with the URL of its MCP and A2A doors.
type agent struct {
	*testbed.Sidecar
	url string
}

type request struct {
	tool, args string
	headers    map[string]string
}

// answer is the part of a reply that a case foretells.
type answer struct {
	result   string
	reason   policy.Reason
	rule     string
	executed bool
}

type reply struct {
	answer
	approval, receipt string
	// raw is all that the caller got, in any form.
	raw string
}

func grpcRefusal(t *testing.T, err error) reply {
	d, denied := errors.AsType[*call.Denial](err)
	if !denied {
		t.Fatalf("the call failed: %v", err)
	}
	return reply{answer{reason: d.Reason, rule: d.Rule, executed: d.Executed}, d.ApprovalID, d.Receipt.String(), d.Message}
}

func callToolService(t *testing.T, a agent, r request) reply {
	var c call.Call
	testbed.Must(t, c.ReadHeaders(metadata.New(r.headers)))
	result, err := a.CallWith(t.Context(), "shop/"+prefix+r.tool, r.args, c.Options)
	if err != nil {
		return grpcRefusal(t, err)
	}
	return reply{answer: answer{result: string(result.Structured)}, receipt: result.Receipt.String(), raw: fmt.Sprintf("%s", result.Content)}
}

// callPlain cannot spell a key twice or in another case. Protobuf's way to show
// a server what the policy cannot read is an unknown field, so it sends that.
func callPlain(t *testing.T, a agent, r request) reply {
	in, out := newOrder(), newOrder()
	if protojson.Unmarshal([]byte(r.args), in) != nil {
		in.SetUnknown(protowire.AppendString(protowire.AppendTag(nil, 15, protowire.BytesType), r.args))
	}
	r.headers["postern-service"] = "shop" // as the other doors name it
	var trailers metadata.MD
	ctx := metadata.NewOutgoingContext(t.Context(), metadata.New(r.headers))
	if err := a.Conn.Invoke(ctx, "/shop.Orders/"+r.tool, in, out, grpc.Trailer(&trailers)); err != nil {
		return grpcRefusal(t, wire.ParseStatus(err))
	}
	return reply{answer: answer{result: orderJSON(out)}, receipt: strings.Join(trailers.Get("postern-receipt"), ""), raw: fmt.Sprint(out, trailers)}
}

// post speaks JSON-RPC by hand, since the SDKs' clients round large numbers.
func post(t *testing.T, url, method, params string, headers map[string]string) (body []byte, _ http.Header) {
	text := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params)
	r := must(http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(text)))
	r.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	for name, value := range headers {
		r.Header.Set(name, value)
	}
	response, err := http.DefaultClient.Do(r)
	testbed.Must(t, err)
	defer response.Body.Close()
	return must(io.ReadAll(response.Body)), response.Header
}

type mcpMeta struct {
	Reason   policy.Reason `json:"postern-reason"`
	Rule     string        `json:"postern-rule"`
	Executed bool          `json:"postern-executed"`
	Approval string        `json:"postern-approval"`
	Receipt  string        `json:"postern-receipt"`
}

func callMCP(t *testing.T, a agent, r request) reply {
	body, _ := post(t, a.url+"/mcp/shop", "tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s}`, prefix+r.tool, r.args), r.headers)
	response := decode[struct {
		Result struct {
			Structured jsontext.Value `json:"structuredContent"`
			Meta       mcpMeta        `json:"_meta"`
		} `json:"result"`
		Error struct {
			Message string `json:"message"`
		} `json:"error"`
	}](body)
	m := response.Result.Meta
	if strings.HasPrefix(response.Error.Message, "Unknown tool") { // MCP's own words for it
		m.Reason = policy.ToolNotFound
	}
	return reply{answer{string(response.Result.Structured), m.Reason, m.Rule, m.Executed}, m.Approval, m.Receipt, string(body)}
}

func callA2A(t *testing.T, a agent, r request) reply {
	r.headers["A2A-Version"] = "1.0"
	params := fmt.Sprintf(`{"message":{"messageId":%q,"role":"ROLE_USER","metadata":{"skill":%q},"parts":[{"data":%s}]}}`, rand.Text(), prefix+r.tool, r.args)
	body, headers := post(t, a.url+"/a2a/shop", "SendMessage", params, r.headers)
	response := decode[struct {
		Result struct {
			Message a2aMessage `json:"message"`
		} `json:"result"`
		Error struct {
			Data []struct {
				Metadata map[string]string `json:"metadata"`
			} `json:"data"`
		} `json:"error"`
	}](body)
	got := reply{receipt: headers.Get("postern-receipt"), raw: string(body)}
	for _, part := range response.Result.Message.Parts {
		got.result += string(part.Data)
	}
	for _, detail := range response.Error.Data {
		if m := detail.Metadata; m["reason"] != "" {
			got.answer = answer{reason: policy.Reason(m["reason"]), rule: m["rule"], executed: m["executed"] == "true"}
			got.approval, got.receipt = m["approval_id"], m["receipt"]
		}
	}
	return got
}
