package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/term"
	"github.com/postern/postern/internal/wire"
	pb "github.com/postern/postern/proto/postern/v1"
)

func init() { commands = append(commands, toolsCommand) }

func toolsCommand() *cobra.Command {
	var to connection
	var flags optionFlags
	cmd := &cobra.Command{
		Use: "tools [SERVICE]", Short: "List the tools that this caller can see", Args: cobra.MaximumNArgs(1),
		RunE: to.run(func(cmd *cobra.Command, conn *grpc.ClientConn, args []string) error {
			options, err := flags.read()
			if err != nil {
				return err
			}
			tools, err := wire.List(cmd.Context(), pb.NewToolServiceClient(conn), &call.Call{Service: strings.Join(args, ""), Options: options})
			if missing, ok := errors.AsType[call.Incomplete](err); ok && len(tools) == 0 {
				return fmt.Errorf("no tools could be listed: %s", term.Line(missing.Error()))
			} else if ok {
				defer cmd.PrintErrln("Not listed:", term.Line(missing.Error()))
			} else if err != nil {
				return printRefusal(cmd, err)
			}
			return printTools(cmd, tools)
		}),
	}
	to.addFlags(cmd)
	flags.addListFlags(cmd)
	return cmd
}

type listedTool struct {
	Name         string         `json:"name"`
	Description  string         `json:"description"`
	ReadOnly     bool           `json:"read_only"`
	Pin          string         `json:"pin"`
	InputSchema  jsontext.Value `json:"input_schema,omitzero"`
	OutputSchema jsontext.Value `json:"output_schema,omitzero"`
}

func printTools(cmd *cobra.Command, tools []*call.Tool) error {
	listed, rows := []listedTool{}, [][]string{{"TOOL", "ACCESS", "DESCRIPTION"}}
	for _, t := range tools {
		listed = append(listed, listedTool{t.FullName(), t.Description, t.ReadOnly, t.Pin(), t.InputSchema, t.OutputSchema})
		access := "write"
		if t.ReadOnly {
			access = "read"
		}
		summary, _, _ := strings.Cut(strings.TrimSpace(t.Description), "\n")
		rows = append(rows, []string{t.FullName(), access, summary})
	}
	switch {
	case wantsJSON(cmd):
		return printJSON(cmd, map[string]any{"tools": listed})
	case len(tools) == 0:
		printLine(cmd, "No tool is visible to this caller. `sidecar policy explain` says why, unless it is the sidecar's agent.ceiling.")
		return nil
	}
	return printTable(cmd, rows)
}
