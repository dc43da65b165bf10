package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/test/bufconn"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/wire"
)

const defaultAddr = "127.0.0.1:7400"

// connection is the flags that say how a command reaches the fleet: through a
// running sidecar, or directly, as a sidecar of its own for a moment.
type connection struct {
	addr, identity, policy string
	resolve                map[string]string
}

func (c *connection) addFlags(cmd *cobra.Command) {
	flags := cmd.PersistentFlags()
	flags.StringVar(&c.addr, "addr", "", "agent port of a running sidecar (default $POSTERN_ADDR, or "+defaultAddr+")")
	flags.StringVar(&c.identity, "identity", "", "go directly, with the certificate in this `DIR`")
	flags.StringVar(&c.policy, "policy", "", "go directly, with this policy `FILE`")
	flags.StringToStringVar(&c.resolve, "resolve", nil, "when going directly, look for an origin elsewhere: `HOST:PORT=ADDRESS`")
	cmd.MarkFlagsRequiredTogether("identity", "policy")
	cmd.MarkFlagsMutuallyExclusive("addr", "identity")
}

// run makes a RunE that calls use with a connection to an agent port.
func (c *connection) run(use func(cmd *cobra.Command, conn *grpc.ClientConn, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		conn, hangUp, err := c.open(cmd.Context())
		if err != nil {
			return err
		}
		defer hangUp()
		return use(cmd, conn, args)
	}
}

func (c *connection) open(ctx context.Context) (conn *grpc.ClientConn, hangUp func(), err error) {
	if c.identity != "" {
		return c.openDirect(ctx)
	}
	addr := cmp.Or(c.addr, os.Getenv("POSTERN_ADDR"), defaultAddr)
	if !config.IsLocal(addr) {
		return nil, nil, usagef("%q is not an agent port, which is on loopback or a Unix socket; write 127.0.0.1:PORT or unix:PATH", addr)
	}
	if conn, err = wire.DialLocal(addr); err != nil {
		return nil, nil, err
	}
	hangUp = func() { _ = conn.Close() }
	if !connects(ctx, conn) {
		hangUp()
		return nil, nil, fmt.Errorf("no sidecar answers at %s; start one with `sidecar run`, or give its agent.listen as --addr, or --identity and --policy", addr)
	}
	return conn, hangUp, nil
}

func connects(ctx context.Context, conn *grpc.ClientConn) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	conn.Connect()
	state := conn.GetState()
	for state != connectivity.Ready && state != connectivity.TransientFailure && conn.WaitForStateChange(ctx, state) {
		state = conn.GetState()
	}
	return state == connectivity.Ready
}

// openDirect runs the agent's half of a sidecar in this process, on no port.
func (c *connection) openDirect(ctx context.Context) (*grpc.ClientConn, func(), error) {
	resolve := map[string][]string{}
	for origin, address := range c.resolve {
		resolve[strings.ToLower(origin)] = []string{address}
	}
	s, err := openTransient(ctx, c.identity, c.policy, resolve)
	if err != nil {
		return nil, nil, err
	}
	pipe := bufconn.Listen(256 << 10)
	s.ports = []port{{s.agentServer(), pipe}}
	s.serve(s.ports[0])
	conn, err := wire.DialLocal("direct", grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return pipe.DialContext(ctx) }))
	if err != nil {
		s.close()
		return nil, nil, err
	}
	return conn, func() { _ = conn.Close(); s.close() }, nil
}
