// Package mcpwire is what the MCP door and the MCP upstream share: JSON-RPC
// messages, their framing, and the way that prompts and resources are named as
// tools. Values stay JSON text, so that no digit and no unknown field is lost.
package mcpwire

import (
	"fmt"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	// Stateless is the revision without a handshake, whose requests describe themselves.
	Stateless = "2026-07-28"
	// LastHandshake is the newest revision that starts with initialize.
	LastHandshake = "2025-11-25"
)

// Revisions lists every supported revision, newest first.
var Revisions = []string{Stateless, LastHandshake, "2025-06-18", "2025-03-26", "2024-11-05"}

// HasHandshake reports whether revision is supported and starts with initialize.
func HasHandshake(revision string) bool { return slices.Contains(Revisions[1:], revision) }

// Keys of _meta that the protocol defines.
const (
	MetaRevision     = "io.modelcontextprotocol/protocolVersion"
	MetaCapabilities = "io.modelcontextprotocol/clientCapabilities"
	MetaServer       = "io.modelcontextprotocol/serverInfo"
	MetaSubscription = "io.modelcontextprotocol/subscriptionId"
	MetaProgress     = "progressToken"
)

// TraceKeys name W3C trace context, both as headers and in _meta.
var TraceKeys = []string{"traceparent", "tracestate"}

// Codes of JSON-RPC errors.
const (
	CodeParse          = -32700
	CodeInvalidRequest = -32600
	CodeNoMethod       = -32601
	CodeInvalidParams  = -32602
	CodeInternal       = -32603
	CodeHeaderMismatch = -32020
	CodeBadRevision    = -32022
	// CodeNoResource became CodeInvalidParams in the stateless revision.
	CodeNoResource = -32002
)

// Message is a request, notification or response as it was received.
type Message struct {
	JSONRPC string         `json:"jsonrpc"`
	ID      jsontext.Value `json:"id"`
	Method  string         `json:"method"`
	Params  jsontext.Value `json:"params"`
	Result  jsontext.Value `json:"result"`
	Error   *Error         `json:"error"`
}

// Error is a JSON-RPC error.
type Error struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    any    `json:"data,omitzero"`
}

// Errorf returns an Error whose message is formatted as by fmt.Sprintf.
func Errorf(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// Lenient reads what strict decoding refuses. It serves only to find out whom
// to tell about the refusal.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Outgoing is a message to be sent. A nil ID makes it a notification.
type Outgoing struct {
	ID     jsontext.Value `json:"id,omitzero"`
	Method string         `json:"method,omitzero"`
	Params any            `json:"params,omitzero"`
	Result any            `json:"result,omitzero"`
	Error  *Error         `json:"error,omitzero"`
}

// Encode returns the message as one line, with its line feed. It fails if
// JSON text within the message is invalid.
func (m Outgoing) Encode() ([]byte, error) {
	text, err := json.Marshal(&struct {
		JSONRPC string `json:"jsonrpc"`
		Outgoing
	}{"2.0", m}, jsontext.AllowInvalidUTF8(true))
	return append(text, '\n'), err
}

// Object is a JSON object whose members are not decoded.
type Object map[string]jsontext.Value

// Members returns those of a JSON object, and none for any other text.
func Members(text []byte) Object {
	var object Object
	if json.Unmarshal(text, &object) != nil || object == nil {
		return Object{}
	}
	return object
}

// Sorted encodes an object of valid members the same way each time, as pins and
// a model's prompt cache need.
func (o Object) Sorted() jsontext.Value {
	text, _ := json.Marshal(o, json.Deterministic(true))
	return text
}

// Text returns the member of that name if it is a string, or else "".
func (o Object) Text(name string) string {
	if o[name].Kind() != '"' {
		return ""
	}
	return Scalar(o[name])
}

// Scalar returns the content of a JSON string, or any other value as it is written.
func Scalar(v jsontext.Value) string {
	if text, err := jsontext.AppendUnquote(nil, v); err == nil {
		return string(text)
	}
	return string(v)
}

// Quote returns s as a JSON string.
func Quote(s string) jsontext.Value {
	quoted, _ := jsontext.AppendQuote(nil, s) // invalid UTF-8 is replaced
	return quoted
}

// Progress is the parameters of notifications/progress.
type Progress struct {
	Token   jsontext.Value `json:"progressToken"`
	Done    float64        `json:"progress"`
	Total   float64        `json:"total,omitzero"`
	Message string         `json:"message,omitzero"`
}

// Implementation is how the sidecar introduces itself to clients and servers.
var Implementation = sync.OnceValue(func() jsontext.Value {
	version := "unknown"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		version = info.Main.Version
	}
	return jsontext.Value(`{"name":"postern","version":` + string(Quote(version)) + `}`)
})
