package approval

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"strings"
	"time"

	"github.com/postern/postern/pkg/policy"
)

// Party is a verified workload and the user, if any, for whom it speaks.
type Party struct {
	// Name is the workload's in the registry.
	Name     string          `json:"name"`
	Identity policy.Identity `json:"identity"`
	User     *policy.User    `json:"user,omitzero"`
	// Relayed says that the workload only carries the user's word.
	Relayed bool `json:"relayed,omitzero"`
}

func (p Party) user() (issuer, id string) {
	if p.User == nil {
		return "", ""
	}
	return p.User.Issuer, p.User.ID
}

// owner is equal exactly for the same workload and user.
func (p Party) owner() []byte {
	issuer, id := p.user()
	return digest(p.Identity.Subject, issuer, id)
}

// person is equal for two approvers who count as one.
func (p Party) person() string {
	if issuer, id := p.user(); p.Relayed {
		return string(digest(issuer, id))
	}
	return p.Identity.Subject
}

// stored leaves out the token's claims.
func (p Party) stored() Party {
	if u := p.User; u != nil {
		p.User = &policy.User{Issuer: u.Issuer, ID: u.ID, Roles: u.Roles, Portal: u.Portal, Scope: u.Scope}
	}
	return p
}

// Call is a call that has passed checks 1 to 11.
type Call struct {
	// Caller has the user whose token came with the call. For has the user for
	// whom it is made, who may be the contract's.
	Caller Party  `json:"caller"`
	For    Party  `json:"for"`
	ID     string `json:"call_id"`

	Service       string  `json:"service"`
	Tool          string  `json:"tool"`
	Session       string  `json:"session,omitzero"`
	Task          string  `json:"task,omitzero"`
	Intent        string  `json:"intent,omitzero"`
	Confidence    float64 `json:"confidence,omitzero"`
	Key           string  `json:"key,omitzero"`
	CorrelationID string  `json:"correlation_id,omitzero"`
	// Scoped is for the audit records about the call.
	Scoped []byte `json:"scoped,omitzero"`
	// Headers are those that reach the tool, apart from trace context.
	Headers Headers `json:"headers,omitzero"`

	// Args is as the caller wrote it; Canonical is equal for equal arguments.
	Args      []byte `json:"-"`
	Canonical []byte `json:"-"`
	// Resumes names the approval that the call resumes, if any.
	Resumes string `json:"-"`
	// Timeout is the longest that the tool may take.
	Timeout time.Duration `json:"-"`
}

// operation is what a key is bound to.
func (c *Call) operation() []byte { return digest(c.Tool, string(c.Canonical)) }

// keyHash is nil for a call without a key.
func (c *Call) keyHash() []byte {
	if c.Key == "" {
		return nil
	}
	return digest(string(c.For.owner()), c.Key)
}

// identity is equal for calls that share an approval.
func (c *Call) identity() []byte {
	parts := []string{string(c.Caller.owner()), string(c.For.owner()), c.Session, c.Task, c.Key, string(c.operation())}
	if c.Intent != "" || len(c.Headers) > 0 {
		parts = append(append(parts, c.Intent), c.Headers.lines()...)
	}
	return digest(parts...)
}

func digest(parts ...string) []byte {
	text := make([]byte, 0, 256)
	for _, part := range parts {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(text)
	return sum[:]
}

const idAlphabet = "abcdefghijklmnopqrstuvwxyz234567"

func newID(service string) string { return service + "." + strings.ToLower(rand.Text()[:20]) }

// derivedID names something that belongs to the approval id.
func derivedID(id, name string) string {
	return ServiceOf(id) + "." + base32.NewEncoding(idAlphabet).EncodeToString(digest(id, name))[:20]
}

// ServiceOf returns the service that holds an approval or a remembered rule, or
// "" if id cannot name one.
func ServiceOf(id string) string {
	dot := strings.LastIndexByte(id, '.')
	if dot < 0 || strings.Trim(id[dot+1:], idAlphabet) != "" || strings.ContainsRune(id, 0) || strings.ToValidUTF8(id, "") != id {
		return ""
	}
	return id[:dot]
}
