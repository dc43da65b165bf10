package mcp

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
	"github.com/postern/postern/internal/wait"
)

// session is a link on which a revision has been agreed.
type session struct {
	link         link
	revision     string
	capabilities map[string]capability

	stopFollowing context.CancelFunc
	following     sync.WaitGroup
}

type capability struct {
	ListChanged bool `json:"listChanged"`
}

// greeting is the result of initialize or of server/discover.
type greeting struct {
	Revision     string         `json:"protocolVersion"`
	Revisions    []string       `json:"supportedVersions"`
	Capabilities mcpwire.Object `json:"capabilities"`
}

func (s *session) send(ctx context.Context, r *request) (jsontext.Value, error) {
	r.id, r.revision = nextID(), s.revision
	return s.link.exchange(ctx, r)
}

// handshake tries both ways to start. Over HTTP the stateless one comes first,
// as it spares sessions. Over stdio it comes last, as some servers exit on a
// first request that is not initialize.
func (s *session) handshake(ctx context.Context, headers call.Headers, overHTTP bool) error {
	first, second := s.initialize, s.discover
	if overHTTP {
		first, second = second, first
	}
	err := first(ctx, headers)
	if err == nil || !overHTTP && !refused(err) || failure(err).NotSent {
		return err
	}
	if later := second(ctx, headers); later == nil || overHTTP {
		return later
	}
	return err
}

func (s *session) discover(ctx context.Context, headers call.Headers) error {
	s.revision = mcpwire.Stateless
	g, err := s.greet(ctx, &request{method: "server/discover", headers: headers})
	if err == nil && !slices.Contains(g.Revisions, mcpwire.Stateless) {
		return unsupported(g.Revisions)
	}
	return err
}

func (s *session) initialize(ctx context.Context, headers call.Headers) error {
	s.revision = ""
	hello := params{Revision: mcpwire.LastHandshake, Capabilities: noCapabilities, Client: mcpwire.Implementation()}
	g, err := s.greet(ctx, &request{method: "initialize", params: hello, headers: headers})
	if err != nil {
		return err
	}
	if !mcpwire.HasHandshake(g.Revision) {
		return unsupported(g.Revision)
	}
	s.revision = g.Revision
	_, err = s.link.exchange(ctx, &request{revision: s.revision, method: "notifications/initialized", headers: headers})
	return err
}

func (s *session) greet(ctx context.Context, r *request) (g greeting, err error) {
	result, err := s.send(ctx, r)
	if err != nil {
		return g, err
	}
	if json.Unmarshal(result, &g) != nil {
		return g, call.Unsentf("the MCP server's answer to %s is malformed", r.method)
	}
	s.capabilities = map[string]capability{}
	for name, text := range g.Capabilities {
		if c := (capability{}); present(text) && json.Unmarshal(text, &c) == nil {
			s.capabilities[name] = c
		}
	}
	return g, nil
}

func unsupported(offered any) error {
	return &refusal{rpc: mcpwire.Errorf(mcpwire.CodeBadRevision, "the MCP server speaks revision %.100q, which Postern does not", offered)}
}

// usable reports whether the server still has the session, and asks it if in
// doubt. Not every server turns a call away in a manner that proves it did not run.
func (s *session) usable(ctx context.Context, headers call.Headers) bool {
	if s.link.health() == doubtful {
		_, _ = s.link.exchange(ctx, ping(s.revision, headers)) // the link draws the conclusion
	}
	return s.link.health() != gone
}

// ping returns a request that changes nothing, and that any live server answers.
func ping(revision string, headers call.Headers) *request {
	r := &request{id: nextID(), revision: revision, method: "ping", headers: headers}
	if revision == mcpwire.Stateless {
		r.method = "server/discover"
	}
	return r
}

// follow keeps the server's change notices coming, if it has any, until the session is closed.
func (s *session) follow(changed func(), headers func(context.Context) (call.Headers, error)) {
	wanted := map[string]bool{}
	for _, listing := range mcpwire.Listings {
		if s.capabilities[listing.Capability].ListChanged {
			wanted[listing.Capability+"ListChanged"] = true
		}
	}
	if len(wanted) == 0 {
		return
	}
	var ctx context.Context
	ctx, s.stopFollowing = context.WithCancel(context.Background())
	s.following.Go(func() {
		for s.link.health() != gone {
			h, err := headers(ctx)
			if err == nil {
				err = s.listen(ctx, wanted, h)
			}
			if errors.Is(err, errNoStream) || noSuchMethod(err) || ctx.Err() != nil {
				return
			}
			changed() // a notice may be missed before the stream is back
			wait.For(ctx, 2*time.Second)
		}
	})
}

// errNoStream says that there is no stream of notices to keep open.
var errNoStream = errors.New("no stream of notices")

func (s *session) listen(ctx context.Context, wanted map[string]bool, headers call.Headers) error {
	if s.revision != mcpwire.Stateless {
		return s.link.listen(ctx, &request{revision: s.revision, headers: headers})
	}
	_, err := s.send(ctx, &request{method: "subscriptions/listen", params: params{Notifications: wanted}, headers: headers})
	return err
}

func (s *session) close() {
	if s.stopFollowing != nil {
		s.stopFollowing()
	}
	s.following.Wait()
	s.link.close()
}
