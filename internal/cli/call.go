package cli

import (
	"io"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/wire"
	pb "github.com/postern/postern/proto/postern/v1"
)

func init() { commands = append(commands, callCommand, resumeCommand) }

func callCommand() *cobra.Command {
	var to connection
	var flags optionFlags
	cmd := &cobra.Command{
		Use: "call TOOL [JSON]", Short: "Call a tool", Args: cobra.RangeArgs(1, 2),
		Long:    "Call a tool. JSON is the arguments; - reads them from standard input.\nExit codes: 0 done, 1 failed, 2 wrong usage, 3 denied, 4 waiting for approval.",
		Example: `  sidecar call refund-reader/refund.read '{"shop": "shop-A", "order": "O-17"}'`,
		RunE: to.run(func(cmd *cobra.Command, conn *grpc.ClientConn, args []string) error {
			request, err := callRequest(cmd, args, &flags)
			if err != nil {
				return err
			}
			response, err := pb.NewToolServiceClient(conn).CallTool(cmd.Context(), request)
			return printAnswer(cmd, response, err)
		}),
	}
	to.addFlags(cmd)
	flags.addCallFlags(cmd)
	return cmd
}

func callRequest(cmd *cobra.Command, args []string, flags *optionFlags) (*pb.CallToolRequest, error) {
	if !strings.Contains(args[0], "/") {
		return nil, usagef("%q is not SERVICE/TOOL; `sidecar tools` lists the names", args[0])
	}
	arguments := strings.Join(args[1:], "")
	if arguments == "-" {
		text, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), call.MaxMessage+1))
		if err != nil {
			return nil, err
		}
		arguments = strings.TrimPrefix(string(text), "\uFEFF")
	}
	if len(arguments) > call.MaxMessage || !utf8.ValidString(arguments) {
		return nil, usagef("the arguments must be UTF-8 text of at most %d MiB", call.MaxMessage>>20)
	}
	options, err := flags.read()
	return &pb.CallToolRequest{Tool: args[0], ArgumentsJson: arguments, Options: wire.Options(options)}, err
}

func resumeCommand() *cobra.Command {
	var to connection
	var flags optionFlags
	cmd := &cobra.Command{
		Use: "resume ID", Short: "Run a call that has been approved, or fetch its result", Args: cobra.ExactArgs(1),
		RunE: to.run(func(cmd *cobra.Command, conn *grpc.ClientConn, args []string) error {
			options, err := flags.read()
			if err != nil {
				return err
			}
			request := &pb.ResumeCallRequest{ApprovalId: args[0], Options: wire.Options(options)}
			response, err := pb.NewToolServiceClient(conn).ResumeCall(cmd.Context(), request)
			return printAnswer(cmd, response.GetResult(), err)
		}),
	}
	to.addFlags(cmd)
	flags.addCallFlags(cmd)
	return cmd
}
