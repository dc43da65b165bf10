package mcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
)

// link carries one session's messages.
type link interface {
	// exchange sends r once and, unless it is a notification, returns its
	// result. Its errors are a *refusal, a *call.Failure, errSessionEnded or the context's.
	exchange(ctx context.Context, r *request) (jsontext.Value, error)
	// listen takes an earlier revision's notices until their stream ends.
	listen(ctx context.Context, r *request) error
	// health says whether the server still has the session.
	health() health
	// stateful reports whether the server can tell this session's requests from others.
	stateful() bool
	close()
}

type health int

const (
	alive health = iota
	doubtful
	gone
)

// request is a request or, with no id, a notification.
type request struct {
	id       jsontext.Value
	revision string
	method   string
	params   params
	headers  call.Headers
	// mirrors are the values that the stateless revision repeats in headers.
	mirrors map[string]string
	emit    func(call.Event) error
}

// params holds the parameters of every method that is sent.
type params struct {
	Name          string          `json:"name,omitzero"`
	URI           string          `json:"uri,omitzero"`
	Arguments     jsontext.Value  `json:"arguments,omitzero"`
	Cursor        jsontext.Value  `json:"cursor,omitzero"`
	Revision      string          `json:"protocolVersion,omitzero"`
	Capabilities  jsontext.Value  `json:"capabilities,omitzero"`
	Client        jsontext.Value  `json:"clientInfo,omitzero"`
	Notifications map[string]bool `json:"notifications,omitzero"`
	RequestID     jsontext.Value  `json:"requestId,omitzero"`
	Meta          meta            `json:"_meta,omitzero"`
}

type meta struct {
	Revision     string         `json:"io.modelcontextprotocol/protocolVersion,omitzero"`
	Capabilities jsontext.Value `json:"io.modelcontextprotocol/clientCapabilities,omitzero"`
	Client       jsontext.Value `json:"io.modelcontextprotocol/clientInfo,omitzero"`
	Progress     jsontext.Value `json:"progressToken,omitzero"`
	// Headers has all of them on stdio, and trace context over HTTP.
	Headers map[string]string `json:",embed"` //nolint:staticcheck // an option of json v2
}

// noCapabilities keeps a server from asking for roots, sampling or elicitation.
var noCapabilities = jsontext.Value("{}")

// lastID numbers requests. An ID is also the request's progress token.
var lastID atomic.Int64

func nextID() jsontext.Value { return strconv.AppendInt(nil, lastID.Add(1), 10) }

func (r *request) encode() ([]byte, error) {
	if r.revision == mcpwire.Stateless && r.id != nil {
		m := &r.params.Meta
		m.Revision, m.Capabilities, m.Client = r.revision, noCapabilities, mcpwire.Implementation()
	}
	if r.emit != nil {
		r.params.Meta.Progress = r.id
	}
	text, err := mcpwire.Outgoing{ID: r.id, Method: r.method, Params: &r.params}.Encode()
	if err != nil {
		return nil, &call.Failure{Code: codes.InvalidArgument, Message: "the arguments are not valid JSON", NotSent: true}
	}
	return text, nil
}

// cancellation is the notification that r is no longer wanted.
func (r *request) cancellation() *request {
	return &request{revision: r.revision, method: "notifications/cancelled", params: params{RequestID: r.id}, headers: r.headers}
}

// incoming is a message from the server.
type incoming struct {
	mcpwire.Message
	// ambiguous says that a key is repeated, so that only the ID may be used.
	ambiguous bool
}

// parse reads a message. JavaScript cuts strings inside characters, so the
// halves are replaced rather than refused.
func parse(text jsontext.Value) (m *incoming, ok bool) {
	if m = new(incoming); json.Unmarshal(text, &m.Message) == nil {
		return m, true
	}
	*m = incoming{ambiguous: text.Format(jsontext.AllowInvalidUTF8(true)) != nil}
	return m, json.Unmarshal(text, &m.Message, mcpwire.Lenient) == nil
}

// outcome returns what a response says.
func (m *incoming) outcome() (jsontext.Value, error) {
	switch {
	case m.ambiguous:
		return nil, answeredf(codes.Internal, "the MCP server's answer repeats a key")
	case m.Error != nil:
		return nil, &refusal{rpc: m.Error}
	case m.Result.Kind() != '{':
		return nil, answeredf(codes.Internal, "the MCP server's answer has no result")
	}
	return m.Result, nil
}

// progress returns the token and the event of a progress notification, or else a nil event.
func (m *incoming) progress() (string, *call.Progress) {
	var p mcpwire.Progress
	if m.Method != "notifications/progress" || json.Unmarshal(m.Params, &p) != nil {
		return "", nil
	}
	return string(p.Token), &call.Progress{Done: p.Done, Total: p.Total, Message: p.Message}
}

func (m *incoming) saysListChanged() bool {
	return strings.HasPrefix(m.Method, "notifications/") && strings.HasSuffix(m.Method, "/list_changed")
}

// reply answers a request of the server, or is nil for any other message.
// Nothing that a server asks for reaches a caller.
func (m *incoming) reply() []byte {
	if m.Method == "" || !present(m.ID) {
		return nil
	}
	answer := mcpwire.Outgoing{ID: m.ID, Result: struct{}{}}
	if m.Method != "ping" {
		answer.Result, answer.Error = nil, &mcpwire.Error{Code: mcpwire.CodeNoMethod, Message: "Postern does not relay a server's requests to clients"}
	}
	text, _ := answer.Encode() // the ID was decoded from valid JSON
	return text
}

// refusal is the server's own no: a JSON-RPC error, an HTTP status, or both.
type refusal struct {
	rpc    *mcpwire.Error
	status int
}

func (r *refusal) Error() string {
	if r.rpc != nil {
		return r.rpc.Message
	}
	return fmt.Sprintf("the MCP server answered %d %s", r.status, http.StatusText(r.status))
}

func (r *refusal) failure() *call.Failure {
	code := codes.Unknown
	switch {
	case r.status == http.StatusUnauthorized:
		code = codes.Unauthenticated
	case r.status == http.StatusForbidden:
		code = codes.PermissionDenied
	case r.status == http.StatusTooManyRequests:
		code = codes.ResourceExhausted
	case r.rpc == nil:
		code = codes.Unavailable
	case r.rpc.Code == mcpwire.CodeInvalidParams:
		code = codes.InvalidArgument
	case r.rpc.Code == mcpwire.CodeNoMethod:
		code = codes.Unimplemented
	case r.rpc.Code == mcpwire.CodeNoResource:
		code = codes.NotFound
	}
	return answeredf(code, "%s", r.Error())
}

// refused reports whether err is the server's own no.
func refused(err error) bool {
	_, ok := errors.AsType[*refusal](err)
	return ok
}

func noSuchMethod(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.rpc != nil && r.rpc.Code == mcpwire.CodeNoMethod
}
