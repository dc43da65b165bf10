package peer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/authn"
)

const connectTimeout, handshakeTimeout = 2 * time.Second, 5 * time.Second

// dial makes one connection. gRPC would quietly replace it when it broke, with
// one whose server nobody had vetted, so its dialer works only once.
func dial(pool context.Context, source *authn.Source, address string) (*Link, error) {
	ctx, cancel := context.WithTimeout(pool, handshakeTimeout)
	defer cancel()
	socket, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	var used atomic.Bool
	once := func(context.Context, string) (net.Conn, error) {
		if used.Swap(true) {
			return nil, errors.New("the connection is closed")
		}
		return socket, nil
	}
	self := source.Self()
	shake := &handshake{TransportCredentials: source.ClientCredentials(), done: make(chan handshakeResult, 1)}
	conn, err := wire.Dial(address, shake, grpc.WithContextDialer(once),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: wire.PingInterval, Timeout: wire.PingInterval}))
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	server, err := shake.await(ctx, conn)
	if err != nil {
		_, _ = conn.Close(), socket.Close()
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	return newLink(pool, source, self, server, conn), nil
}

// handshake reports how a connection's only TLS handshake went.
type handshake struct {
	credentials.TransportCredentials
	done chan handshakeResult
}

type handshakeResult struct {
	info credentials.AuthInfo
	err  error
}

func (h *handshake) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := h.TransportCredentials.ClientHandshake(ctx, authority, raw)
	h.done <- handshakeResult{info, err}
	return conn, info, err
}

func (h *handshake) Clone() credentials.TransportCredentials { return h }

// await connects conn and returns its verified server.
func (h *handshake) await(ctx context.Context, conn *grpc.ClientConn) (*authn.Peer, error) {
	conn.Connect()
	state := conn.GetState()
	for ; state == connectivity.Idle || state == connectivity.Connecting; state = conn.GetState() {
		if !conn.WaitForStateChange(ctx, state) {
			return nil, errors.New("the TLS handshake timed out")
		}
	}
	var result handshakeResult
	select {
	case result = <-h.done:
	default:
	}
	if result.err != nil {
		return nil, result.err
	}
	server, verified := authn.PeerOf(result.info)
	if state != connectivity.Ready || !verified {
		return nil, errors.New("the server hung up after the TLS handshake; check that its bundle holds this workload's CA")
	}
	return server, nil
}
