package peer

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/authn"
	pb "github.com/postern/postern/proto/postern/v1"
)

// shunFor is how old a shunned link must be before its address is dialled again.
const shunFor = 500 * time.Millisecond

// Link is a call.Handler over one TLS connection, so everything sent on it goes
// to the one Server, and what that server announced ends with it.
type Link struct {
	conn         *grpc.ClientConn
	client       pb.PeerServiceClient
	source       *authn.Source
	self, server *authn.Peer
	made, renew  time.Time
	shunned      atomic.Bool
	retired      atomic.Bool

	announced atomic.Pointer[announced]
	asking    chan struct{} // holds a token while the announcement is being fetched

	mu    sync.Mutex
	users int
	idle  []*relay
}

func newLink(pool context.Context, source *authn.Source, self, server *authn.Peer, conn *grpc.ClientConn) *Link {
	now := time.Now()
	l := &Link{
		conn: conn, client: pb.NewPeerServiceClient(conn), source: source, self: self, server: server,
		made: now, asking: make(chan struct{}, 1),
		// The server will have a new certificate well before this one expires.
		renew: now.Add(max(server.NotAfter().Sub(now)*2/3, shunFor)),
	}
	go func() {
		conn.WaitForStateChange(pool, connectivity.Ready)
		l.retire()
	}()
	return l
}

// Server returns who the other end proved to be.
func (l *Link) Server() *authn.Peer { return l.server }

// Conn is for the other services on the server's port.
func (l *Link) Conn() grpc.ClientConnInterface { return l.conn }

// List asks the server for the tools that c may see.
func (l *Link) List(ctx context.Context, c *call.Call) ([]*call.Tool, error) {
	tools, err := wire.List(ctx, pb.NewToolServiceClient(l.conn), c)
	return tools, l.harmless(err)
}

// Shun sends later calls to other addresses, and this address a new connection
// soon. It reports false if the link was shunned already, and so was the last resort.
func (l *Link) Shun() bool { return !l.shunned.Swap(true) }

// usable is false for a nil link, and for one that a new handshake should replace.
func (l *Link) usable(now time.Time) bool {
	return l != nil && !l.retired.Load() && now.Before(l.renew) && l.source.Self() == l.self &&
		l.server.Valid(now) == nil && (!l.shunned.Load() || now.Sub(l.made) < shunFor)
}

func (l *Link) acquire() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.retired.Load() {
		return false
	}
	l.users++
	return true
}

// Release ends the use that Pool.Link began.
func (l *Link) Release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.users--
	l.closeIfDone()
}

// retire lets the calls in flight end, and then closes the connection. l may be nil.
func (l *Link) retire() {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.retired.Swap(true) {
		for _, r := range l.idle {
			r.cancel()
		}
		l.idle = nil
		l.closeIfDone()
	}
}

func (l *Link) closeIfDone() {
	if l.users == 0 && l.retired.Load() {
		go l.conn.Close()
	}
}
