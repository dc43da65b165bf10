package call

import (
	"net/url"

	"github.com/go-json-experiment/json"

	"github.com/postern/postern/pkg/policy"
)

// Verified is what the inbound gate has established about a call.
type Verified struct {
	// Caller is the registry name and Subject the SPIFFE ID.
	Caller, Subject string
	// UserIssuer and UserID are empty unless the call is made for an end user.
	UserIssuer, UserID string
	Scope              policy.Scope
	// Sight is for an upstream that keeps, from one call to another, what a tool gave.
	Sight Sight
}

// Sight tells which of the service's other tools a call's parties can see.
type Sight interface {
	Sees(tool string) bool
}

// Owner is equal for two calls exactly when they have the same workload and
// user. Upstreams key any state that they keep by it.
func (v *Verified) Owner() string {
	return v.Subject + " " + url.QueryEscape(v.UserIssuer) + " " + url.QueryEscape(v.UserID)
}

var verifiedHeaders = []string{"postern-caller", "postern-subject", "postern-user-issuer", "postern-user", "postern-scope"}

// ToolHeaders returns the headers for a tool server that has no message field
// for them: the caller's allowed ones, what was verified, and the options that
// concern the tool. The sidecar's own values are percent-encoded where a header
// could not carry them; postern-scope is a JSON object.
func (c *Call) ToolHeaders() Headers {
	h := make(Headers, len(c.Headers)+len(verifiedHeaders))
	for name, values := range c.Headers {
		h[name] = values
	}
	set := func(name, value string) {
		if value != "" {
			h[name] = []string{headerText(value)}
		}
	}
	set("postern-session", c.Session)
	set("postern-task", c.Task)
	set("postern-key", c.Key)
	set("postern-correlation-id", c.CorrelationID)
	if v := c.Verified; v != nil {
		scope, _ := json.Marshal(v.Scope, json.Deterministic(true)) // a map of valid strings
		for i, value := range []string{v.Caller, v.Subject, v.UserIssuer, v.UserID, string(scope)} {
			set(verifiedHeaders[i], value)
		}
	}
	return h
}

// headerText percent-encodes '%', spaces and all that is not printable ASCII.
func headerText(s string) string {
	const hex = "0123456789ABCDEF"
	out := make([]byte, 0, len(s))
	for _, b := range []byte(s) {
		if b <= ' ' || b > '~' || b == '%' {
			out = append(out, '%', hex[b>>4], hex[b&15])
		} else {
			out = append(out, b)
		}
	}
	return string(out)
}
