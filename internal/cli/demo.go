package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/demo"
)

func init() { commands = append(commands, demoCommand) }

func demoCommand() *cobra.Command {
	var options demo.Options
	cmd := &cobra.Command{
		Use: "demo", Short: "See the whole product on loopback, with no set-up", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.Binary, err = os.Executable(); err != nil {
				return err
			}
			options.Out, options.JSON = cmd.OutOrStdout(), wantsJSON(cmd)
			return demo.Run(cmd.Context(), options)
		},
	}
	cmd.Flags().BoolVar(&options.Keep, "keep", false, "leave it running, with commands to try")
	return cmd
}
