// Package call is the vocabulary of the pipeline. Every door decodes into a
// Call and every upstream encodes from one; gates sit between them, and all
// of them are Handlers.
package call

import (
	"context"
	"strings"
	"time"

	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/authn"
)

// MaxMessage is the most bytes that one request or result may take on any leg.
const MaxMessage = 8 << 20

// Handler lists and runs tools. Its errors are a *Denial or a *Failure; any
// other error is a fault of the sidecar, whose text callers do not see.
type Handler interface {
	// List returns the tools that c's caller, service and options may see. With
	// no service it may return tools together with an Incomplete error.
	List(ctx context.Context, c *Call) ([]*Tool, error)
	// Call runs c at most once.
	Call(ctx context.Context, c *Call) (*Result, error)
}

// Gate is what a door is given.
type Gate interface {
	Handler
	// Find returns the tool that c names, for a door that needs its definition
	// to decode a call. With no service it takes the only tool of that name.
	// It tells no more than an announcement would, and records a denial.
	Find(ctx context.Context, c *Call) (*Tool, error)
	// Refuse records that a door could not decode c, and returns the denial.
	Refuse(c *Call, why error) error
}

// Call is one request on its way from a door to a tool server.
type Call struct {
	// ID is the same in both sidecars' audit logs. The first gate sets it.
	ID string
	// Service and Tool name the tool. Tool is the bare name.
	Service, Tool string
	// Args is a JSON object exactly as the caller wrote it.
	Args []byte
	Options
	// Approval names a pending call to resume, in place of Tool and Args.
	Approval string
	// Headers are the caller's own, by lower-case name. Gates cut them down
	// to the service's allow-list.
	Headers Headers

	// More is set for a client stream, whose messages all come from it and
	// none from Args. It returns io.EOF after the last. One goroutine may call
	// it, and may still be waiting in it when the call ends.
	More func() ([]byte, error)
	// Emit, if set, takes the events that come before the result. It blocks
	// while the caller is slow, and must not be called concurrently or after
	// the call has returned.
	Emit func(Event) error

	// Peer is the verified caller. Only a door on the mTLS port sets it.
	Peer *authn.Peer
	// Verified is set by the inbound gate, for the upstream.
	Verified *Verified
}

// Options is what a caller says about a call. None of it adds authority.
type Options struct {
	// UserToken reaches an upstream only so that it can be exchanged for
	// another. It is never stored, logged or sent to a tool server.
	UserToken     string
	Session       string
	Intent        string
	Confidence    float64
	Task          string
	Key           string
	CorrelationID string
	Wait          time.Duration
	ReadOnly      bool
	DontAsk       bool
}

// SplitName splits "service/tool". A name without a slash has no service.
func SplitName(name string) (service, tool string) {
	if service, tool, ok := strings.Cut(name, "/"); ok {
		return service, tool
	}
	return "", name
}

// Result is what a tool returned.
type Result struct {
	// Structured is JSON text, or nil. A server stream has none: its messages are events.
	Structured []byte
	// Content is MCP content blocks, each a JSON object.
	Content [][]byte
	// IsError says that the tool ran and reports a failure.
	IsError bool
	// Degraded says that the tool is down and this is its last good result.
	Degraded bool
	Receipt  audit.Receipt
	Trailers Headers
}

// Event comes before a call's result. Exactly one field is set.
type Event struct {
	Progress *Progress
	// Headers are the tool server's response headers.
	Headers Headers
	// Message is one message of a server stream, as JSON.
	Message []byte
}

// Progress reports on a running call. Total is zero if unknown.
type Progress struct {
	Done, Total float64
	Message     string
}
