package wire

import (
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"

	"github.com/postern/postern/internal/call"
)

const (
	// maxFrame leaves room for the envelope around the largest call.
	maxFrame   = call.MaxMessage + 128<<10
	maxHeaders = 64 << 10
	maxStreams = 4096
	// Fixed windows spare each call the pings that would tune them.
	streamWindow     = 2 << 20
	connectionWindow = 8 << 20
	// Workers keep their grown stacks from one call to the next.
	streamWorkers = 64

	// PingInterval is how long a connection between sidecars may be silent before it is probed.
	PingInterval = 10 * time.Second
)

// gRPC's own pool has no size between 32 KiB and 1 MiB, so a message of 33 KiB
// would hold, and clear, a megabyte. It may only be replaced during init.
func init() {
	pool, err := mem.NewBinaryTieredBufferPool(8, 10, 12, 14, 15, 16, 17, 18, 19, 20)
	if err != nil {
		panic(err)
	}
	experimental.SetDefaultBufferPool(pool)
}

// ServerOptions returns the limits and tuning of every gRPC port.
func ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.MaxRecvMsgSize(maxFrame), grpc.MaxHeaderListSize(maxHeaders), grpc.MaxConcurrentStreams(maxStreams),
		grpc.StaticStreamWindowSize(streamWindow), grpc.StaticConnWindowSize(connectionWindow),
		grpc.NumStreamWorkers(streamWorkers), grpc.ConnectionTimeout(10 * time.Second),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: PingInterval / 2, PermitWithoutStream: true}),
	}
}

// Dial returns a connection to exactly address (host:port or unix:PATH): proxy
// variables and DNS service configs have no say. It connects when first used,
// and again within a second of the server's return.
func Dial(address string, creds credentials.TransportCredentials, more ...grpc.DialOption) (*grpc.ClientConn, error) {
	if !strings.HasPrefix(address, "unix:") {
		address = "passthrough:///" + address
	}
	return grpc.NewClient(address, append([]grpc.DialOption{
		grpc.WithTransportCredentials(creds), grpc.WithNoProxy(), grpc.WithDisableServiceConfig(),
		grpc.WithDisableRetry(), grpc.WithIdleTimeout(0), grpc.WithMaxHeaderListSize(maxHeaders),
		grpc.WithStaticStreamWindowSize(streamWindow), grpc.WithStaticConnWindowSize(connectionWindow),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxFrame)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 400 * time.Millisecond},
			MinConnectTimeout: 5 * time.Second,
		}),
	}, more...)...)
}

// DialLocal is Dial without TLS, for a process in the same pod.
func DialLocal(address string, more ...grpc.DialOption) (*grpc.ClientConn, error) {
	return Dial(address, insecure.NewCredentials(), more...)
}
