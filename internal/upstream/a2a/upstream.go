// Package a2a reaches an agent that speaks A2A 1.0, as a set of tools.
//
// A2A gives a task no owner, and the agent sees one client: the sidecar. So the
// upstream records whose each task and context is, and asks the agent about no other.
package a2a

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"go.uber.org/zap"

	"github.com/postern/postern/internal/a2awire"
	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/upstream/web"
)

// Policy is what the upstream asks of the policy in force.
type Policy interface {
	// OwnKey returns the key of the service's SVID, with its certificates.
	OwnKey() jose.JSONWebKey
	// CheckCard fails unless a card with these signers may be used.
	CheckCard(a2awire.Signers) error
	// Rules returns the result rules of one of the service's tools.
	Rules(tool string) Rules
}

// Rules are a tool's result rules. A skill's hold for its tasks however they are read.
type Rules struct {
	// Shaped says that some depend on the shape of the structured result.
	Shaped bool
	// Scrub, if not nil, applies the others to a JSON value.
	Scrub func([]byte) ([]byte, error)
}

func (r Rules) any() bool { return r.Shaped || r.Scrub != nil }

// Options is what an upstream needs beside its settings.
type Options struct {
	// Credentials returns headers that replace any of the same name.
	Credentials func(context.Context, *call.Call) (call.Headers, error)
	// Store must have Schema.
	Store  *store.Store
	Policy Policy
	Log    *zap.Logger
}

// binding makes requests in one of A2A's protocols.
type binding interface {
	// exchange sends r once, and passes the result, or each event, to each.
	exchange(ctx context.Context, r request, each func([]byte) error) error
	close()
}

type request struct {
	method  string
	params  a2awire.Object
	headers call.Headers
	// path is that of the JSON-RPC interface on the card.
	path string
}

// Upstream is a call.Handler for one agent.
type Upstream struct {
	Options
	settings config.Upstream
	address  *url.URL
	web      *web.Client
	binding  binding
	// agent is nil until the agent has shown a card, and while its card is not acceptable.
	agent atomic.Pointer[agent]
}

// New returns the upstream of an agent, which need not be up yet.
func New(settings config.Upstream, options Options) (*Upstream, error) {
	address, err := url.Parse(settings.A2A)
	if err != nil {
		return nil, fmt.Errorf("the A2A agent's URL: %w", err)
	}
	u := &Upstream{Options: options, settings: settings, address: address, web: web.NewClient("the A2A agent", options.Log)}
	if u.binding = (&jsonRPC{u.web, address}); settings.Binding == config.BindingGRPC {
		u.binding, err = dialGRPC(address)
	}
	return u, err
}

// Close drops the connections.
func (u *Upstream) Close() error {
	u.web.Close()
	u.binding.close()
	return nil
}

// Call sends a message, or runs an operation on the caller's tasks.
func (u *Upstream) Call(ctx context.Context, c *call.Call) (*call.Result, error) {
	agent := u.agent.Load()
	if agent == nil || u.Policy.CheckCard(agent.signers) != nil {
		return nil, call.Unsentf("the A2A agent has no acceptable Agent Card; the log of the service's sidecar says why")
	}
	method, listed := agent.methods[c.Tool]
	if !listed {
		return nil, call.Unsentf("the A2A agent no longer has this tool")
	}
	headers, err := u.headers(ctx, c)
	if err != nil {
		return nil, err
	}
	v := &visit{u, c, agent, headers, newLedger(u.Store, u.settings.Prefix, c.Verified.Owner())}
	if method == "" {
		return v.send(ctx)
	}
	result, err := v.operate(ctx, method)
	if err != nil {
		return nil, err
	}
	return &call.Result{Structured: a2awire.Readable(result)}, nil
}

func (u *Upstream) headers(ctx context.Context, c *call.Call) (call.Headers, error) {
	credentials, err := u.Credentials(ctx, c)
	headers := c.ToolHeaders()
	maps.Copy(headers, credentials)
	headers[strings.ToLower(a2a.SvcParamVersion)] = []string{string(a2a.Version)}
	return headers, err
}

// visit is one call on its way through the upstream.
type visit struct {
	*Upstream
	call    *call.Call
	agent   *agent
	headers call.Headers
	ledger  ledger
}

// ask makes one request of the agent.
func (v *visit) ask(ctx context.Context, method string, params any, each func([]byte) error) error {
	r := request{method: method, headers: v.headers, path: v.agent.path}
	if err := json.Unmarshal(a2awire.Encode(params), &r.params); err != nil {
		return web.Unsent(err)
	}
	if v.agent.tenant != "" {
		r.params["tenant"] = a2awire.Encode(v.agent.tenant)
	}
	return v.binding.exchange(ctx, r, each)
}

func (v *visit) rules(skill string) Rules { return v.Policy.Rules(v.settings.Prefix + skill) }

func (v *visit) sees(skill string) bool { return v.call.Verified.Sight.Sees(v.settings.Prefix + skill) }

// taskRules returns the rules for reading a task. Of one whose skill the caller
// has lost they tell only the state, so that it can still be cancelled.
func (v *visit) taskRules(own entry) Rules {
	if !v.sees(own.skill) {
		return Rules{Shaped: true}
	}
	return v.rules(own.skill)
}

// into reads an agent's answer, and drops the fields that A2A does not have.
func into(value any) func([]byte) error {
	return func(text []byte) error {
		if json.Unmarshal(text, value) != nil {
			return malformed("does not have the form of A2A 1.0")
		}
		return nil
	}
}

// malformed is the failure of a call whose answer tells nothing of its outcome.
func malformed(how string) *call.Failure {
	return a2awire.KindOf(a2a.ErrInvalidAgentResponse).Failf("the A2A agent's answer %s", how)
}

func invalid(err error) *call.Failure { return a2awire.Unsentf(a2a.ErrInvalidParams, "%v", err) }
