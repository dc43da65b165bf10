package cli

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func init() { commands = append(commands, versionCommand) }

// release is set by the linker for release builds.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); release == "" && ok {
		return info.Main.Version
	}
	return release
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			if wantsJSON(cmd) {
				return printJSON(cmd, map[string]string{"version": version(), "go": runtime.Version(), "platform": platform})
			}
			printLine(cmd, "sidecar %s %s %s", version(), runtime.Version(), platform)
			return nil
		},
	}
}
