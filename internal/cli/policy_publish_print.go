package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/postern/postern/pkg/policy/cases"
)

// shownNames is how many of the workloads with the same change are named. --json names all.
const shownNames = 10

func printPublishReport(cmd *cobra.Command, r *publishReport) error {
	if wantsJSON(cmd) {
		return printJSON(cmd, r)
	}
	printLine(cmd, "The policy is valid, with %s; %s passed.", auditCount(uint64(len(r.Warnings)), "warning"), auditCount(uint64(r.Passed), "case"))
	printWarnings(cmd, r.Warnings)
	for _, shift := range r.Access {
		printShift(cmd, shift)
	}
	printLine(cmd, "")
	for _, edit := range r.Edits {
		printLine(cmd, "%-8s %s", edit.How, edit.Name)
	}
	switch where := r.ConfigMap + " at " + r.Server; r.Outcome {
	case "unchanged":
		printLine(cmd, "%s has %s already.", where, r.Version)
	case "dry-run":
		printLine(cmd, "Nothing was written. To publish this to %s, give --if-match %s", where, r.Previous)
	default:
		printLine(cmd, "Published %s to %s, in place of %s.", r.Version, where, r.Previous)
	}
	return nil
}

func printShift(cmd *cobra.Command, shift cases.Shift) {
	who := strings.Join(shift.Who[:min(len(shift.Who), shownNames)], ", ")
	if more := len(shift.Who) - shownNames; more > 0 {
		who += fmt.Sprintf(" and %d more", more)
	}
	printLine(cmd, "")
	printLine(cmd, "%s", who)
	list := func(verb string, items []string) {
		for _, item := range items {
			printLine(cmd, "  %-8s %s", verb, item)
		}
	}
	list("gains", shift.Gains)
	list("loses", shift.Loses)
	list("changes", shift.Changes)
}
