// Package grpc reaches a tool server that speaks gRPC.
package grpc

import (
	"context"
	"fmt"

	"google.golang.org/grpc"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/wire"
)

// Upstream is a call.Handler for one gRPC server.
type Upstream struct {
	conn  *grpc.ClientConn
	tools *toolService
}

// New returns the upstream at address, which need not be up yet.
func New(address string) (*Upstream, error) {
	conn, err := wire.DialLocal(address)
	if err != nil {
		return nil, fmt.Errorf("tool server %s: %w", address, err)
	}
	return &Upstream{conn: conn, tools: newToolService(conn)}, nil
}

// List returns the server's tools.
func (u *Upstream) List(ctx context.Context, c *call.Call) ([]*call.Tool, error) {
	return u.tools.List(ctx, c)
}

// Call runs one of them.
func (u *Upstream) Call(ctx context.Context, c *call.Call) (*call.Result, error) {
	return u.tools.Call(ctx, c)
}

// Close drops the connection.
func (u *Upstream) Close() error { return u.conn.Close() }
