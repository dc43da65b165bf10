package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/policysource"
	"github.com/postern/postern/internal/replay"
	"github.com/postern/postern/pkg/audit"
)

func policyReplayCommand() *cobra.Command {
	filter := audit.Filter{Kinds: replay.Kinds()}
	cmd := &cobra.Command{
		Use: "replay POLICY DIR...", Short: "Show which logged calls a policy would decide differently, and which it cannot tell",
		Example: "  sidecar policy replay next.yaml data/audit --since 7d", Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := policysource.Load(args[0])
			if err != nil {
				return err
			}
			report, err := replay.Run(p, readAuditLogs(args[1:], filter))
			if err != nil {
				return err
			}
			if wantsJSON(cmd) {
				return printJSON(cmd, report)
			}
			printLine(cmd, "%s: %d the same, %d different, %d unknown",
				auditCount(report.Same+report.Changed+report.Unknown, "call"), report.Same, report.Changed, report.Unknown)
			return cmp.Or(printReplayGroups(cmd, "WOULD BE", report.Changes), printReplayGroups(cmd, "UNKNOWN BECAUSE", report.Unknowns))
		},
	}
	addAuditFilter(cmd, &filter)
	return cmd
}

func printReplayGroups(cmd *cobra.Command, title string, groups []replay.Group) error {
	if len(groups) == 0 {
		return nil
	}
	rows := [][]string{{"CALLS", "CALLER", "TOOL", "WAS", title, "LAST CALL"}}
	for _, g := range groups {
		rows = append(rows, []string{fmt.Sprint(g.Count), g.Caller, g.Tool, replayAnswer(g.Was), cmp.Or(g.Why, replayAnswer(g.Now)), g.LastCallID})
	}
	printLine(cmd, "")
	return printTable(cmd, rows)
}

func replayAnswer(a replay.Answer) string {
	return a.Decision + labelled(" ", cmp.Or(a.Rule, a.Reason))
}
