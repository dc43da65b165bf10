package call

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Headers maps lower-case names to values, as gRPC metadata does.
type Headers map[string][]string

// The headers that say where a call goes and how it ended.
const (
	HeaderService    = "postern-service"
	HeaderReceipt    = "postern-receipt"
	HeaderDegraded   = "postern-degraded"
	HeaderApprovalID = "postern-approval"
)

// settings holds a parser for each header that a caller may set on a call.
var settings = map[string]func(c *Call, value string) error{
	HeaderService:            text(func(c *Call) *string { return &c.Service }),
	HeaderApprovalID:         text(func(c *Call) *string { return &c.Approval }),
	"postern-user-token":     text(func(c *Call) *string { return &c.UserToken }),
	"postern-session":        text(func(c *Call) *string { return &c.Session }),
	"postern-intent":         text(func(c *Call) *string { return &c.Intent }),
	"postern-task":           text(func(c *Call) *string { return &c.Task }),
	"postern-key":            text(func(c *Call) *string { return &c.Key }),
	"postern-correlation-id": text(func(c *Call) *string { return &c.CorrelationID }),
	"postern-confidence":     func(c *Call, v string) (err error) { c.Confidence, err = strconv.ParseFloat(v, 64); return },
	"postern-wait":           func(c *Call, v string) (err error) { c.Wait, err = time.ParseDuration(v); return },
	"postern-read-only":      func(c *Call, v string) error { return turnOn(&c.ReadOnly, v) },
	"postern-dont-ask":       func(c *Call, v string) error { return turnOn(&c.DontAsk, v) },
}

func text(field func(*Call) *string) func(*Call, string) error {
	return func(c *Call, value string) error {
		*field(c) = value
		return nil
	}
}

// turnOn never turns a restriction off, whatever source set it first.
func turnOn(flag *bool, value string) error {
	on, err := strconv.ParseBool(value)
	*flag = *flag || on
	return err
}

// ReadHeaders takes c's options from the postern-* headers among h, in any
// case, and keeps the headers that are not the sidecar's. A repeated or
// unknown option is an error, since ignoring "postern-readonly" would widen the
// call. Headers that claim a verified identity are dropped.
func (c *Call) ReadHeaders(h map[string][]string) error {
	for name, values := range h {
		name = strings.ToLower(name)
		set, known := settings[name]
		switch {
		case known && len(values) != 1:
			return fmt.Errorf("%s is given %d times", name, len(values))
		case known:
			if set(c, values[0]) != nil {
				return fmt.Errorf("%s has a malformed value", name)
			}
		case ours(name) && !slices.Contains(verifiedHeaders, dashed(name)):
			return fmt.Errorf("%.64q is not a header that Postern knows", name)
		case !Reserved(name):
			if c.Headers == nil {
				c.Headers = Headers{}
			}
			c.Headers[name] = values
		}
	}
	return nil
}

// transportHeaders belong to one hop or carry credentials.
var transportHeaders = []string{
	"accept", "accept-encoding", "authorization", "connection", "content-encoding", "content-length", "content-type",
	"cookie", "expect", "host", "keep-alive", "origin", "proxy-authorization", "set-cookie", "te", "trailer",
	"transfer-encoding", "upgrade", "user-agent",
}

// Reserved reports whether a lower-case header never crosses a sidecar,
// whatever an allow-list says.
func Reserved(name string) bool {
	return ours(name) || strings.HasPrefix(name, ":") || strings.HasPrefix(name, "grpc-") ||
		strings.HasPrefix(name, "mcp-") || slices.Contains(transportHeaders, dashed(name))
}

func ours(name string) bool { return strings.HasPrefix(dashed(name), "postern-") }

// dashed folds the spellings that some servers take for one header.
func dashed(name string) string {
	return strings.ReplaceAll(strings.ReplaceAll(name, "_", "-"), ".", "-")
}

// Only returns the headers that are in allowed and not Reserved.
func (h Headers) Only(allowed []string) Headers {
	return h.filter(func(name string) bool { return slices.Contains(allowed, name) })
}

// Unreserved returns the headers that are not Reserved.
func (h Headers) Unreserved() Headers {
	return h.filter(func(string) bool { return true })
}

func (h Headers) filter(keep func(name string) bool) Headers {
	var kept Headers
	for name, values := range h {
		if keep(name) && !Reserved(name) {
			if kept == nil {
				kept = Headers{}
			}
			kept[name] = values
		}
	}
	return kept
}
