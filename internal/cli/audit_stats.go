package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/postern/postern/pkg/audit"
)

func auditStatsCommand() *cobra.Command {
	filter := audit.Filter{Kinds: audit.StatsKinds()}
	cmd := &cobra.Command{
		Use:     "stats DIR...",
		Short:   "Show how often calls are allowed, asked about, denied and approved, by rule and by risk",
		Example: "  sidecar audit stats data/audit --since 7d",
		Args:    needAuditDirs,
		RunE: func(cmd *cobra.Command, dirs []string) error {
			stats, err := audit.Summarize(readAuditLogs(dirs, filter))
			if err != nil {
				return err
			}
			if wantsJSON(cmd) {
				return printJSON(cmd, stats)
			}
			return printAuditStats(cmd, stats)
		},
	}
	addAuditFilter(cmd, &filter)
	return cmd
}

func printAuditStats(cmd *cobra.Command, stats *audit.Stats) error {
	total := stats.Total
	total.Name = "all"
	reasons := [][]string{{"REASON", "DENIALS"}}
	for _, c := range stats.ByReason {
		reasons = append(reasons, []string{cmp.Or(c.Name, "(none)"), shareOf(c.Deny, total.Deny)})
	}
	err := printTable(cmd, auditStatsRows("RULE", append(stats.ByRule, total)))
	for _, rows := range [][][]string{auditStatsRows("RISK", stats.ByRisk), reasons} {
		if len(rows) > 1 && err == nil {
			printLine(cmd, "")
			err = printTable(cmd, rows)
		}
	}
	return err
}

func auditStatsRows(title string, counts []audit.Counts) [][]string {
	rows := [][]string{{title, "DECISIONS", "ALLOW", "ASK", "DENY", "APPROVED", "REJECTED"}}
	for _, c := range counts {
		all, judged := c.Decisions(), c.Approved+c.Rejected
		rows = append(rows, []string{
			cmp.Or(c.Name, "(none)"), fmt.Sprint(all), shareOf(c.Allow, all), shareOf(c.Ask, all), shareOf(c.Deny, all),
			shareOf(c.Approved, judged), shareOf(c.Rejected, judged),
		})
	}
	return rows
}

func shareOf(part, whole uint64) string {
	if part == 0 {
		return "-"
	}
	return fmt.Sprintf("%d (%.1f%%)", part, 100*float64(part)/float64(whole))
}
