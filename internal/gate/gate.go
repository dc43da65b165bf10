// Package gate applies the policy to live calls. Outbound keeps an agent's data
// from reaching the wrong service; Inbound decides what may run, and is complete
// without it. Each wraps a call.Handler and records what it decides.
package gate

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
	"unicode/utf8"

	"go.uber.org/zap"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/policy"
)

// Limits on the text that a call carries beside its arguments.
const maxLabel, maxToolName = 256, 4096

// Parts is what both gates are made from.
type Parts struct {
	Identity *authn.Source
	// Policy returns the policy in force. A call is judged by one snapshot throughout.
	Policy func() *policy.Policy
	// Confirmed reports whether that policy is known to be recent enough to decide. If it is nil, it always is.
	Confirmed func(now time.Time) bool
	Audit     Recorder
	Log       *zap.Logger
}

// Recorder is an audit log, as *audit.Log is.
type Recorder interface {
	Append(*audit.Record) (audit.Receipt, error)
	AppendSynced(*audit.Record) (audit.Receipt, error)
	AppendDenial(*audit.Record) (audit.Receipt, error)
	Digest([]byte) string
	Err() error
}

// passage is one call's way through either gate.
type passage struct {
	*Parts
	gate    string // audit.Inbound or audit.Outbound
	call    *call.Call
	caller  *authn.Peer
	policy  *policy.Policy
	request policy.Request
	// scoped is the call's scoped values as the log keeps them, once a record has needed them.
	scoped []byte
}

func (parts *Parts) begin(gate string, c *call.Call, caller *authn.Peer) passage {
	if c.ID == "" {
		c.ID = newID()
	}
	p := passage{Parts: parts, gate: gate, call: c, caller: caller, policy: parts.Policy(), request: policy.Request{
		Service: c.Service, Tool: c.Tool, Args: c.Args, Intent: c.Intent, Confidence: c.Confidence, Task: c.Task,
		ReadOnly: c.ReadOnly, DontAsk: c.DontAsk, HasKey: c.Key != "", Now: time.Now(),
	}}
	if caller != nil {
		p.request.Caller = identityOf(caller)
	}
	return p
}

func identityOf(peer *authn.Peer) policy.Identity {
	return policy.Identity{Subject: peer.Subject(), KeyHash: peer.KeyHash()}
}

// newID only has to be unique: it grants nothing.
func newID() string {
	var id [12]byte
	for i := range id {
		id[i] = byte(rand.Uint32())
	}
	return hex.EncodeToString(id[:])
}

// checkCaller is check 1. TLS verified the certificate only when the connection began.
func (p *passage) checkCaller() *policy.Denial {
	if p.caller == nil {
		return policy.Deny(policy.CallerNotRegistered, "The caller has shown no certificate.")
	}
	if err := p.caller.Valid(p.request.Now); err != nil {
		return policy.Deny(policy.CallerNotRegistered, "The caller's certificate is no longer valid (%v). Renew it and connect again.", err)
	}
	if _, denial := p.policy.Caller(p.request.Caller); denial != nil {
		return denial
	}
	if p.Confirmed != nil && !p.Confirmed(p.request.Now) {
		return policy.Deny(call.PolicyUnconfirmed, "A sidecar on the way cannot confirm that its policy is current, so no call runs. Try again later, and tell its operator.")
	}
	return malformed(checkLimits(p.call))
}

func malformed(err error) *policy.Denial {
	if err == nil {
		return nil
	}
	return policy.Deny(policy.InvalidArguments, "The request is malformed: %v.", err)
}

func checkLimits(c *call.Call) error {
	for _, label := range [...]struct{ name, value string }{
		{"service", c.Service}, {"session", c.Session}, {"intent", c.Intent}, {"task", c.Task}, {"idempotency key", c.Key},
		{"correlation ID", c.CorrelationID}, {"call ID", c.ID}, {"approval ID", c.Approval},
	} {
		if !isText(label.value, maxLabel) {
			return fmt.Errorf("the %s must be UTF-8 text of at most %d bytes, with no NUL", label.name, maxLabel)
		}
	}
	switch {
	case !isText(c.Tool, maxToolName):
		return fmt.Errorf("a tool's name must be UTF-8 text of at most %d bytes, with no NUL", maxToolName)
	case !isText(c.UserToken, authn.MaxTokenBytes):
		return fmt.Errorf("the user token must be text of at most %d KiB", authn.MaxTokenBytes>>10)
	case len(c.Args) > call.MaxMessage:
		return fmt.Errorf("the arguments are over %d MiB", call.MaxMessage>>20)
	case !(c.Confidence >= 0 && c.Confidence <= 1):
		return errors.New("the confidence must be from 0 to 1")
	case c.Wait < 0:
		return errors.New("the wait must not be negative")
	}
	return nil
}

func isText(s string, limit int) bool {
	return s == "" || len(s) <= limit && utf8.ValidString(s) && strings.IndexByte(s, 0) < 0
}
