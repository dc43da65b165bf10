package tool

import (
	"fmt"
	"net"
	"net/http"

	"github.com/postern/postern/bench/internal/order"
)

const card = `{"name":"shop","description":"Returns orders.","version":"1","capabilities":{},` +
	`"supportedInterfaces":[{"url":"http://%s/a2a","protocolBinding":"JSONRPC","protocolVersion":"1.0"}],` +
	`"defaultInputModes":["application/json"],"defaultOutputModes":["application/json"],` +
	`"skills":[{"id":"read","name":"Read","description":"Returns the order.","tags":["orders"]}]}`

func serveA2A(listener net.Listener) error {
	mux := http.NewServeMux()
	mux.Handle("POST /a2a", rpcHandler(answerA2A))
	mux.HandleFunc("GET /.well-known/agent-card.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, card, listener.Addr())
	})
	return http.Serve(listener, mux)
}

// answerA2A replies with a message, and so starts no task.
func answerA2A(r *rpcRequest) string {
	parts := r.Params.Message.Parts
	if r.Method != "SendMessage" || len(parts) != 1 {
		return ""
	}
	return `{"message":{"messageId":"reply","role":"ROLE_AGENT","parts":[{"data":` + string(parts[0].Data) + `}]}}`
}

func dialA2A(to Target) (Client, error) {
	p := newPoster(to, "A2A-Version: 1.0")
	return Client{Close: p.close, Send: func(o order.Order) error {
		var response struct {
			Result struct {
				Message struct {
					Parts []struct {
						Order order.Order `json:"data"`
					} `json:"parts"`
				} `json:"message"`
			} `json:"result"`
		}
		params := `{"message":{"messageId":"` + o.ID + `","role":"ROLE_USER","metadata":{"skill":"` + to.Tool + `"},"parts":[{"data":` + o.JSON() + `}]}}`
		return p.call(o.ID, "SendMessage", params, &response, func() bool {
			parts := response.Result.Message.Parts
			return len(parts) > 0 && parts[len(parts)-1].Order == o
		})
	}}, nil
}
