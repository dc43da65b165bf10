package tool

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// rpcRequest has what the MCP and A2A servers read of a request.
type rpcRequest struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Params struct {
		Arguments jsontext.Value `json:"arguments"`
		Message   struct {
			Parts []struct {
				Data jsontext.Value `json:"data"`
			} `json:"parts"`
		} `json:"message"`
	} `json:"params"`
}

// rpcHandler serves a function that returns a request's result, or "" for an unknown method.
func rpcHandler(answer func(*rpcRequest) string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request rpcRequest
		if err := json.UnmarshalRead(r.Body, &request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		if request.ID == nil {
			w.WriteHeader(http.StatusAccepted)
			return
		}
		outcome := `"error":{"code":-32601,"message":"no such method"}`
		if result := answer(&request); result != "" {
			outcome = `"result":` + result
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,%s}`, []byte(request.ID), outcome)
	}
}

// poster sends JSON-RPC requests over kept HTTP/1.1 connections, without the goroutines of http.Transport.
type poster struct {
	address, head string

	mu   sync.Mutex
	idle []*httpConn
}

type httpConn struct {
	net.Conn
	reader *bufio.Reader
}

func newPoster(to Target, versionHeader string) *poster {
	head := "POST " + to.Path + " HTTP/1.1\r\nHost: " + to.Address + "\r\n" + versionHeader +
		"\r\nContent-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
	if to.Token != "" {
		head += "Authorization: Bearer " + to.Token + "\r\n"
	}
	if to.Session != "" {
		head += "Mcp-Session-Id: " + to.Session + "\r\n"
	}
	return &poster{address: to.Address, head: head}
}

// call decodes the response into v. Unless right then holds, the error quotes the response.
func (p *poster) call(id, method, params string, v any, right func() bool) error {
	c, err := p.take()
	if err != nil {
		return err
	}
	body := `{"jsonrpc":"2.0","id":"` + id + `","method":"` + method + `","params":` + params + `}`
	r, err := c.exchange(fmt.Appendf(nil, "%sContent-Length: %d\r\n\r\n%s", p.head, len(body), body))
	if p.release(c, err == nil && !r.last); err != nil {
		return err
	}
	if json.Unmarshal(r.text, v) != nil || !right() {
		return fmt.Errorf("wrong answer: HTTP %d %.1000s", r.status, r.text)
	}
	return nil
}

// reply is an HTTP response. If it is the last, the server closes the connection.
type reply struct {
	status int
	text   []byte
	last   bool
}

func (c *httpConn) exchange(request []byte) (reply, error) {
	if err := c.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		return reply{}, err
	}
	if _, err := c.Write(request); err != nil {
		return reply{}, err
	}
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, text, response.Close}, err
}

func (p *poster) take() (*httpConn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		c := p.idle[last]
		p.idle = p.idle[:last]
		return c, nil
	}
	socket, err := net.Dial("tcp", p.address)
	return &httpConn{socket, bufio.NewReader(socket)}, err
}

func (p *poster) release(c *httpConn, reusable bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if reusable {
		p.idle = append(p.idle, c)
	} else {
		c.Close()
	}
}

func (p *poster) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		c.Close()
	}
}
