// Package grpc reaches a tool server that speaks gRPC: postern.v1.ToolService
// if it has that, and otherwise its own services, each method as a tool.
package grpc

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/wire"
)

// Upstream is a call.Handler for one gRPC server.
type Upstream struct {
	conn        *grpc.ClientConn
	tools       *toolService
	plain       *plain
	credentials func(context.Context, *call.Call) (call.Headers, error)
	// isPlain is what the last listing found the server to be.
	isPlain atomic.Bool
}

// Option changes how a server is reached.
type Option func(*Upstream)

// WithDescriptors names FileDescriptorSet files to use in place of reflection.
func WithDescriptors(paths []string) Option { return func(u *Upstream) { u.plain.paths = paths } }

// WithCredentials gives headers for each request, which replace a caller's.
func WithCredentials(headers func(context.Context, *call.Call) (call.Headers, error)) Option {
	return func(u *Upstream) { u.credentials = headers }
}

// New returns the upstream at address, which need not be up yet.
func New(address string, options ...Option) (*Upstream, error) {
	conn, err := wire.DialLocal(address)
	if err != nil {
		return nil, fmt.Errorf("tool server %s: %w", address, err)
	}
	// A connection of its own, opened only if used, spares ToolService the cost of the watcher.
	plainConn, err := wire.DialLocal(address, grpc.WithStatsHandler(trailerWatcher{}))
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	u := &Upstream{conn: conn, tools: newToolService(conn), plain: &plain{conn: plainConn}}
	for _, option := range options {
		option(u)
	}
	return u, nil
}

// List returns the server's tools.
func (u *Upstream) List(ctx context.Context, c *call.Call) ([]*call.Tool, error) {
	c, err := u.withCredentials(ctx, c)
	if err != nil {
		return nil, err
	}
	tools, err := u.tools.List(ctx, c)
	if err == nil {
		u.isPlain.Store(false)
		return tools, nil
	}
	// A server's interceptor may refuse an unknown method with any code.
	if failure := call.AsFailure(err); failure.Answered || failure.Code == codes.Internal {
		methods, plainErr := u.plain.List(withHeaders(ctx, c))
		if plainErr == nil {
			u.isPlain.Store(true)
			return methods, nil
		}
		if failure.Code == codes.Unimplemented || len(u.plain.paths) > 0 {
			return nil, plainErr
		}
	}
	return nil, err
}

// Call runs one of them.
func (u *Upstream) Call(ctx context.Context, c *call.Call) (*call.Result, error) {
	c, err := u.withCredentials(ctx, c)
	switch {
	case err != nil:
		return nil, err
	case u.isPlain.Load():
		return u.plain.Call(ctx, c)
	}
	return u.tools.Call(ctx, c)
}

func (u *Upstream) withCredentials(ctx context.Context, c *call.Call) (*call.Call, error) {
	if u.credentials == nil {
		return c, nil
	}
	own, err := u.credentials(ctx, c)
	if err != nil || len(own) == 0 {
		return c, err
	}
	with := *c
	with.Headers = make(call.Headers, len(c.Headers)+len(own))
	maps.Copy(with.Headers, c.Headers)
	maps.Copy(with.Headers, own)
	return &with, nil
}

// Close drops the connections.
func (u *Upstream) Close() error { return errors.Join(u.conn.Close(), u.plain.conn.Close()) }
