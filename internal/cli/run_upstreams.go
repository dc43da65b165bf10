package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/credential"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/upstream"
	grpcupstream "github.com/postern/postern/internal/upstream/grpc"
	mcpupstream "github.com/postern/postern/internal/upstream/mcp"
)

// toolServer is an upstream of any kind.
type toolServer interface {
	call.Handler
	io.Closer
}

// openUpstreams is serveUpstreams for a command that only lists tools, and has no store or policy.
func (s *sidecar) openUpstreams() (*upstream.Set, error) { return s.serveUpstreams(nil) }

// serveUpstreams joins the configured tool servers, and keeps their lists current.
func (s *sidecar) serveUpstreams(db *store.Store) (*upstream.Set, error) {
	set := upstream.NewSet(s.log)
	for _, u := range s.config.Serve.Upstreams {
		credentials := credential.New(u, s.identity, s.log)
		server, err := s.openUpstream(u, credentials, db, set.Changed)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", u.Pos, err)
		}
		s.onClose(func() { _ = server.Close() })
		set.Add(upstreamName(u), u.Prefix, credentials.Guard(server))
	}
	ctx, cancel := context.WithCancel(context.Background())
	var listing sync.WaitGroup
	listing.Go(func() { set.Run(ctx) })
	s.onClose(func() { cancel(); listing.Wait() })
	s.watch("tools", true, set.Problem)
	return set, nil
}

func (s *sidecar) openUpstream(u config.Upstream, credentials *credential.Set, db *store.Store, changed func()) (toolServer, error) {
	if u.A2A != "" {
		return s.openA2A(u, credentials, db)
	}
	if u.GRPC != "" {
		return grpcupstream.New(u.GRPC, grpcupstream.WithDescriptors(u.Descriptors), grpcupstream.WithCredentials(credentials.Headers))
	}
	return mcpupstream.New(mcpupstream.Config{
		URL: u.MCP, Credentials: credentials.Headers, Command: u.Command, Env: u.Env, Dir: u.Dir, OneCaller: u.OneCaller,
		Changed: changed, Log: credentials.Logger(s.log),
	})
}

// upstreamName leaves out a URL's query and a command's arguments, which may hold secrets.
func upstreamName(u config.Upstream) string {
	if len(u.Command) > 0 {
		return u.Command[0]
	}
	name, _, _ := strings.Cut(cmp.Or(u.GRPC, u.MCP, u.A2A), "?")
	return name
}
