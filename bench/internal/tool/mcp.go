package tool

import (
	"net"
	"net/http"
	"strconv"

	"github.com/postern/postern/bench/internal/order"
)

// revision is one that every contestant speaks. The server keeps no sessions.
const revision = "2025-11-25"

func serveMCP(listener net.Listener) error {
	mux := http.NewServeMux()
	mux.Handle("POST /mcp", rpcHandler(answerMCP))
	return http.Serve(listener, mux)
}

func answerMCP(r *rpcRequest) string {
	switch r.Method {
	case "initialize":
		return `{"protocolVersion":"` + revision + `","capabilities":{"tools":{}},"serverInfo":{"name":"shop","version":"1"}}`
	case "ping":
		return `{}`
	case "tools/list":
		return `{"tools":[{"name":"read","description":"Returns the order.","inputSchema":` + order.Schema + `}]}`
	case "tools/call":
		args := string(r.Params.Arguments)
		return `{"content":[{"type":"text","text":` + strconv.Quote(args) + `}],"structuredContent":` + args + `}`
	}
	return ""
}

func dialMCP(to Target) (Client, error) {
	p := newPoster(to, "MCP-Protocol-Version: "+revision)
	return Client{Close: p.close, Send: func(o order.Order) error {
		var response struct {
			Result struct {
				Order   order.Order `json:"structuredContent"`
				IsError bool        `json:"isError"`
			} `json:"result"`
		}
		return p.call(o.ID, "tools/call", `{"name":"`+to.Tool+`","arguments":`+o.JSON()+`}`, &response,
			func() bool { return response.Result.Order == o && !response.Result.IsError })
	}}, nil
}
