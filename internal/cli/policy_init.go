package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/draft"
	"github.com/postern/postern/internal/upstream"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

// draftFlags is what policy init is told, beside what it finds out.
type draftFlags struct {
	config, origin string
	callers        []string
	wait           time.Duration
}

func policyInitCommand() *cobra.Command {
	var to connection
	var f draftFlags
	cmd := &cobra.Command{
		Use: "init [SERVICE]", Short: "Print a least-privilege draft of a policy, from a service's tools", Args: cobra.MaximumNArgs(1),
		Example: `  sidecar policy init -c sidecar.yaml --caller spiffe://example.org/support > policy.yaml
  sidecar policy init refund-reader --addr 127.0.0.1:7400`,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case f.config != "":
				return f.fromUpstreams(cmd, path.Join(args...))
			case len(args) == 0:
				return usagef("give -c with a new service's sidecar.yaml, or name a SERVICE that is already registered")
			}
			return to.run(f.fromSidecar)(cmd, args)
		},
	}
	to.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&f.config, "config", "c", "", "ask the upstreams in this sidecar.yaml `FILE`; its policy need not exist")
	flags.StringVar(&f.origin, "origin", "", "the https `URL` at which callers reach the service (default: its endpoint)")
	flags.StringArrayVar(&f.callers, "caller", nil, "register the caller with this SPIFFE `ID`; may be repeated")
	flags.DurationVar(&f.wait, "wait", 15*time.Second, "how long to wait for the upstreams to list their tools")
	cmd.MarkFlagsMutuallyExclusive("config", "addr", "identity")
	return cmd
}

// fromUpstreams needs no policy and no running sidecar.
func (f *draftFlags) fromUpstreams(cmd *cobra.Command, name string) error {
	c, err := config.Load(f.config)
	if err != nil {
		return err
	}
	if c.Serve == nil {
		return fmt.Errorf("%s has no serve section, so there are no tools to ask about; give a service's sidecar.yaml", f.config)
	}
	if f.origin = cmp.Or(f.origin, c.Serve.Endpoint, originAt(c.Serve.Listen)); f.origin == "" {
		return usagef("%s does not say where callers reach the service; give --origin https://HOST:PORT", f.config)
	}
	s := &sidecar{config: c, log: zap.NewNop()}
	defer s.close()
	if err := s.openIdentity(cmd.Context()); err != nil {
		return err
	}
	set, err := s.openUpstreams()
	if err != nil {
		return err
	}
	tools, err := awaitTools(cmd.Context(), set, f.wait)
	if err != nil {
		return err
	}
	return f.print(cmd, workloadCalled(name, s.identity.Self().Subject()), tools)
}

// originAt returns the origin of an address to listen on, or "" if that is not one to dial.
func originAt(listen string) string {
	network, _ := config.Network(listen)
	if host, port, _ := net.SplitHostPort(listen); network != "tcp" || host == "" || port == "0" || net.ParseIP(host).IsUnspecified() {
		return ""
	}
	return "https://" + listen
}

// awaitTools waits for every upstream, since a draft that lacks one's tools would look complete.
func awaitTools(ctx context.Context, set *upstream.Set, wait time.Duration) ([]policy.Definition, error) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for problem := set.Problem(); problem != nil; problem = set.Problem() {
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("%w; start the tool server, or give it longer with --wait", problem)
		case <-time.After(20 * time.Millisecond):
		}
	}
	var definitions []policy.Definition
	tools, _ := set.Tools()
	for _, tool := range tools {
		definitions = append(definitions, tool.Definition)
	}
	return definitions, nil
}

// fromSidecar sees the tools that the caller has a role for, granted or not.
func (f *draftFlags) fromSidecar(cmd *cobra.Command, conn *grpc.ClientConn, args []string) error {
	found, err := pb.NewToolServiceClient(conn).Discover(cmd.Context(), &pb.DiscoverRequest{Service: args[0]})
	if err != nil {
		return wire.ParseStatus(err)
	}
	if len(found.GetServices()) != 1 {
		return errors.New("this caller has no role for that service; give it one, or use -c with the service's sidecar.yaml")
	}
	report := found.GetServices()[0]
	if report.GetProblem() != nil {
		return fmt.Errorf("%s is %s", args[0], standing(report))
	}
	var tools []policy.Definition
	for _, tool := range report.GetClaims().GetTools() {
		tools = append(tools, wire.ParseTool(tool).Definition)
	}
	f.origin = cmp.Or(f.origin, report.GetClaims().GetEndpoint())
	return f.print(cmd, workloadCalled(args[0], report.GetIdentity().GetSubject()), tools)
}

// workloadCalled names a workload, by default after the end of its SPIFFE ID.
func workloadCalled(name, subject string) draft.Workload {
	return draft.Workload{Name: cmp.Or(name, path.Base(subject)), Subject: subject}
}

func (f *draftFlags) print(cmd *cobra.Command, self draft.Workload, tools []policy.Definition) error {
	origin, err := policy.OriginOf(f.origin)
	if err != nil {
		return usagef("--origin: %w", err)
	}
	service := draft.Service{Workload: self, Origin: origin.String(), Tools: tools}
	for _, subject := range f.callers {
		service.Callers = append(service.Callers, workloadCalled("", subject))
	}
	text, err := draft.Policy(service)
	if err != nil {
		return err
	}
	if wantsJSON(cmd) {
		return printJSON(cmd, map[string]string{"policy": string(text)})
	}
	_, err = cmd.OutOrStdout().Write(text)
	return err
}
