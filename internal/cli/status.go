package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/wire"
	pb "github.com/postern/postern/proto/postern/v1"
)

func init() { commands = append(commands, statusCommand) }

func statusCommand() *cobra.Command {
	var to connection
	var file string
	cmd := &cobra.Command{
		Use: "status", Short: "Diagnose a sidecar: identity, policy, tools and each service", Args: cobra.NoArgs,
		Long: "Diagnose a sidecar. It exits 1 if the sidecar is not ready or has a problem of its own.",
		RunE: func(cmd *cobra.Command, args []string) error {
			if file == "" {
				return to.run(printStatus)(cmd, args)
			}
			conn, hangUp, err := dialConfigured(cmd.Context(), file)
			if err != nil {
				return err
			}
			defer hangUp()
			return printStatus(cmd, conn, args)
		},
	}
	to.addFlags(cmd)
	cmd.Flags().StringVarP(&file, "config", "c", "", "ask the sidecar that runs with this `FILE`, even if it has no agent port")
	cmd.MarkFlagsMutuallyExclusive("config", "addr", "identity")
	return cmd
}

// dialConfigured reaches a sidecar's agent port or else, as that sidecar, its mTLS port.
func dialConfigured(ctx context.Context, file string) (*grpc.ClientConn, func(), error) {
	c, err := config.Load(file)
	if err != nil {
		return nil, nil, err
	}
	if c.Agent != nil && c.Agent.Listen != "" {
		return (&connection{addr: c.Agent.Listen}).open(ctx)
	}
	if c.Serve == nil {
		return nil, nil, fmt.Errorf("%s has only agent.mcp, which gives no status; add agent.listen, and restart the sidecar", file)
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second) // a SPIFFE agent that is down may be the very fault
	defer cancel()
	identity, err := openIdentity(ctx, c.Identity, zap.NewNop())
	if err != nil {
		return nil, nil, c.Locate("identity", err)
	}
	host, port, _ := net.SplitHostPort(c.Serve.Listen) // checked by Load
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "localhost"
	}
	conn, err := wire.Dial(net.JoinHostPort(host, port), identity.ClientCredentials())
	if err != nil {
		identity.Close()
		return nil, nil, err
	}
	return conn, func() { _ = conn.Close(); identity.Close() }, nil
}

func printStatus(cmd *cobra.Command, conn *grpc.ClientConn, _ []string) error {
	s, err := pb.NewStatusServiceClient(conn).GetStatus(cmd.Context(), &pb.GetStatusRequest{})
	if err != nil {
		return fmt.Errorf("the sidecar did not give its status: %w; check that it is running, and read its log", wire.ParseStatus(err))
	}
	addRemedies(s)
	if wantsJSON(cmd) {
		err = printMessage(cmd, s)
	} else {
		describeStatus(cmd, s)
	}
	if err == nil && len(s.GetProblems()) > 0 {
		return exitFailed
	}
	return err
}

// remedies are for the parts whose problems are another program's errors, which give only a cause.
var remedies = map[string]string{
	"tools":  "check serve.upstreams, and that each of its servers is running",
	"audit":  "check that the disk of data_dir has room and can be written",
	"store":  "check `store`, and that its database is running or the disk of data_dir has room",
	"export": "check audit.export, and that its collector is running or standard output is being read",
}

func addRemedies(s *pb.GetStatusResponse) {
	for _, problem := range s.GetProblems() {
		if problem.GetPart() == "store" && s.GetName() == "" {
			problem.Message += "; a store goes by its sidecar's name, so it opens once the registry has one"
		} else if remedy, needed := remedies[problem.GetPart()]; needed {
			problem.Message += "; " + remedy
		}
	}
	for _, service := range s.GetServices() {
		if problem := service.GetProblem(); problem != nil && problem.GetReason() == "" {
			problem.Message += fmt.Sprintf("; check registry.%s.origin, and run `sidecar status` beside that service", service.GetService())
		}
	}
}

func describeStatus(cmd *cobra.Command, s *pb.GetStatusResponse) {
	ready := "not ready"
	if s.GetReady() {
		ready = "ready"
	}
	printLine(cmd, "sidecar   %s, %s, version %s", cmp.Or(s.GetName(), "(not in the registry)"), ready, s.GetVersion())
	printLine(cmd, "identity  %s", describeIdentity(s.GetIdentity()))
	printLine(cmd, "policy    %s, loaded %s", s.GetPolicyHash(), s.GetPolicyLoaded().AsTime().Format(time.RFC3339))
	for _, problem := range s.GetProblems() {
		printLine(cmd, "PROBLEM   %s: %s", problem.GetPart(), squeezeSpace(problem.GetMessage()))
	}
	for _, service := range s.GetServices() {
		printLine(cmd, "service   %s: %s", service.GetService(), squeezeSpace(standing(service)))
	}
}

func squeezeSpace(text string) string { return strings.Join(strings.Fields(text), " ") }
