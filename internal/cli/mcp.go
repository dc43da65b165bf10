package cli

import (
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/postern/postern/internal/call"
	mcpdoor "github.com/postern/postern/internal/door/mcp"
	pb "github.com/postern/postern/proto/postern/v1"
)

func init() { commands = append(commands, mcpCommand) }

func mcpCommand() *cobra.Command {
	var to connection
	var flags optionFlags
	cmd := &cobra.Command{
		Use: "mcp [SERVICE]", Short: "Serve this caller's tools to an MCP client over stdio", Args: cobra.MaximumNArgs(1),
		Long: "Serve this caller's tools to the MCP client that runs this command.\n" +
			"With no SERVICE it serves every service, with names as service__tool.",
		RunE: to.run(func(cmd *cobra.Command, conn *grpc.ClientConn, args []string) error {
			options, err := flags.read()
			if err != nil {
				return err
			}
			gate := mcpdoor.Remote{Sidecar: pb.NewToolServiceClient(conn), UserToken: func() (string, error) {
				now, err := flags.read()
				return now.UserToken, err
			}}
			return mcpdoor.ServeStdio(cmd.Context(), gate, fixedHeaders(strings.Join(args, ""), options), cmd.InOrStdin(), cmd.OutOrStdout())
		}),
	}
	to.addFlags(cmd)
	flags.addListFlags(cmd)
	cmd.Flags().StringVar(&flags.options.Session, "session", "", "the conversation that the calls belong to")
	cmd.Flags().DurationVar(&flags.options.Wait, "wait", 0, "how long each call waits for approval")
	cmd.Flags().BoolVar(&flags.options.DontAsk, "dont-ask", false, "be denied rather than ask for approval")
	return cmd
}

// fixedHeaders spells the options that are set as the headers of every request.
func fixedHeaders(service string, o call.Options) call.Headers {
	h := call.Headers{}
	set := func(name, value string, given bool) {
		if given {
			h["postern-"+name] = []string{value}
		}
	}
	for name, value := range map[string]string{"service": service, "session": o.Session, "task": o.Task, "intent": o.Intent} {
		set(name, value, value != "")
	}
	set("confidence", strconv.FormatFloat(o.Confidence, 'g', -1, 64), o.Intent != "")
	set("wait", o.Wait.String(), o.Wait != 0)
	set("read-only", "true", o.ReadOnly)
	set("dont-ask", "true", o.DontAsk)
	return h
}
