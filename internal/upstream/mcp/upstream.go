// Package mcp is the upstream for MCP servers, over Streamable HTTP and stdio.
// A server's prompts and resources become tools, named as in package mcpwire.
package mcp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/upstream/web"
)

const (
	maxChildren     = 16
	maxHTTPSessions = 1024
)

// Config says how to reach one server. Exactly one of URL and Command is set.
type Config struct {
	// URL is a Streamable HTTP endpoint.
	URL string
	// Credentials, if set, gives the headers that authenticate a request to URL.
	// For a listing, its Call has no Verified.
	Credentials func(context.Context, *call.Call) (call.Headers, error)

	// Command is a program that speaks MCP over stdio. It runs in Dir, with Env
	// added to a minimal environment.
	Command []string
	Env     map[string]string
	Dir     string

	// OneCaller keeps a single session or child, for listings and calls alike.
	// It is only for a sidecar that has a single caller and no end users.
	OneCaller bool
	// Changed, if set, is called when the lists may have changed. It must not block.
	Changed func()
	// Log takes the causes of failures, and a child's standard error.
	Log *zap.Logger

	hangLimit time.Duration // zero for the default
}

// Upstream is a call.Handler for one MCP server. Each caller and user has a
// session or child of its own, and listings have another.
type Upstream struct {
	cfg      Config
	http     *endpoint // nil for a command
	sessions *pool
	catalog  atomic.Pointer[catalog]
}

// New connects to nothing until it is first used. The Upstream must be closed.
func New(cfg Config) (*Upstream, error) {
	if (cfg.URL == "") == (len(cfg.Command) == 0) {
		return nil, errors.New("an MCP upstream needs either a URL or a command")
	}
	if cfg.Log == nil {
		cfg.Log = zap.NewNop()
	}
	if cfg.Changed == nil {
		cfg.Changed = func() {}
	}
	u := &Upstream{cfg: cfg}
	if cfg.URL == "" {
		u.sessions = newPool(maxChildren, restartPause, u.open)
		return u, nil
	}
	var err error
	if u.http, err = newEndpoint(cfg.URL, cfg.Log); err != nil {
		return nil, err
	}
	u.sessions = newPool(maxHTTPSessions, 0, u.open)
	return u, nil
}

// Close ends every session and child, and waits for that.
func (u *Upstream) Close() error {
	u.sessions.close()
	if u.http != nil {
		u.http.Close()
	}
	return nil
}

// open starts the session of an owner, which for listings is the one that follows changes.
func (u *Upstream) open(ctx context.Context, owner string, headers call.Headers) (*session, error) {
	changed := func() {}
	if owner == lister {
		changed = u.cfg.Changed
	}
	s := &session{}
	if u.http != nil {
		s.link = &httpLink{endpoint: u.http, changed: changed}
	} else {
		child, err := startChild(u.cfg, changed)
		if err != nil {
			u.cfg.Log.Warn("cannot start an MCP server", zap.Error(err))
			return nil, call.Unsentf("the MCP server cannot be started; the log of its sidecar has the cause")
		}
		s.link = child
	}
	if err := s.handshake(ctx, headers, u.http != nil); err != nil {
		s.close()
		return nil, err
	}
	if owner == lister {
		s.follow(u.cfg.Changed, func(ctx context.Context) (call.Headers, error) { return u.headers(ctx, &call.Call{}) })
	}
	return s, nil
}

// headers returns those of every request that is made for c.
func (u *Upstream) headers(ctx context.Context, c *call.Call) (call.Headers, error) {
	headers := c.ToolHeaders()
	if u.cfg.Credentials == nil || u.http == nil {
		return headers, nil
	}
	credentials, err := u.cfg.Credentials(ctx, c)
	maps.Copy(headers, credentials)
	return headers, err
}

// session returns a live session for c, its headers, and the function that gives it back.
func (u *Upstream) session(ctx context.Context, c *call.Call) (*session, call.Headers, func(), error) {
	headers, err := u.headers(ctx, c)
	if err != nil {
		return nil, nil, nil, err
	}
	owner := lister
	if c.Verified != nil && !u.cfg.OneCaller {
		owner = c.Verified.Owner()
	}
	// A server that keeps no sessions has nothing to keep apart.
	if s := u.sessions.shared(); s != nil && s.usable(ctx, headers) {
		return s, headers, func() {}, nil
	}
	s, release, err := u.sessions.acquire(ctx, owner, headers)
	return s, headers, release, err
}

// Call has the server take c once at most. If it turns c away because it has
// forgotten the session, c goes to one new session.
func (u *Upstream) Call(ctx context.Context, c *call.Call) (*call.Result, error) {
	op, err := u.plan(ctx, c)
	if err != nil {
		return nil, unsent(err)
	}
	answer, err := u.send(ctx, c, op.request)
	if errors.Is(err, errSessionEnded) {
		answer, err = u.send(ctx, c, op.request)
	}
	if err != nil {
		return nil, op.failure(err)
	}
	return op.result(answer)
}

func (u *Upstream) send(ctx context.Context, c *call.Call, r request) (jsontext.Value, error) {
	s, headers, release, err := u.session(ctx, c)
	if err != nil {
		return nil, unsent(err)
	}
	defer release()
	r.headers, r.emit = headers, c.Emit
	return s.send(ctx, &r)
}

// unsent marks an error that came before the call was sent, whatever became of
// the handshake or listing that met it.
func unsent(err error) error {
	return web.Unsent(failure(err))
}

// failure gives an error of a link the form that a caller may see.
func failure(err error) *call.Failure {
	if refusal, ok := errors.AsType[*refusal](err); ok {
		return refusal.failure()
	}
	if errors.Is(err, errSessionEnded) {
		return call.Unsentf("%v", err)
	}
	return call.AsFailure(err)
}

func answeredf(code codes.Code, format string, args ...any) *call.Failure {
	return &call.Failure{Code: code, Message: fmt.Sprintf(format, args...), Answered: true}
}

// present reports whether a member has a value other than null.
func present(v jsontext.Value) bool { return v.Kind() != 0 && v.Kind() != 'n' }
