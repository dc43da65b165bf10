package cli

import (
	"iter"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/term"
	"github.com/postern/postern/pkg/audit"
)

type auditShow struct {
	filter      audit.Filter
	kinds       []string
	last        uint
	all, follow bool
}

func auditShowCommand() *cobra.Command {
	var show auditShow
	cmd := &cobra.Command{
		Use:     "show DIR...",
		Short:   "Print audit records, several logs merged by time",
		Long:    "Print audit records, oldest first, with times in UTC. With --json, print each one whole, a line each.",
		Example: "  sidecar audit show data/audit --decision deny --since 1h\n  sidecar audit show */data/audit --correlation-id 4bf92f35",
		Args:    needAuditDirs,
		RunE:    show.run,
	}
	addAuditFilter(cmd, &show.filter)
	flags := cmd.Flags()
	flags.StringVar(&show.filter.Decision, "decision", "", "only allow, ask or deny")
	flags.StringVar(&show.filter.Reason, "reason", "", "only this reason, such as NOT_GRANTED")
	flags.StringVar(&show.filter.CorrelationID, "correlation-id", "", "only this correlation `ID`")
	flags.StringVar(&show.filter.CallID, "call-id", "", "only the call with this `ID`")
	flags.StringVar(&show.filter.ApprovalID, "approval", "", "only the approval with this `ID`")
	flags.StringSliceVar(&show.kinds, "kind", nil, "only these `kinds`, such as decision,outcome")
	flags.UintVarP(&show.last, "last", "n", 0, "only the last `N` records")
	flags.BoolVar(&show.all, "all", false, "include checkpoints and segment headers")
	flags.BoolVarP(&show.follow, "follow", "f", false, "wait for more records (one DIR)")
	cmd.MarkFlagsMutuallyExclusive("last", "follow")
	return cmd
}

func (s *auditShow) run(cmd *cobra.Command, dirs []string) error {
	if err := s.completeFilter(); err != nil {
		return err
	}
	switch {
	case s.follow && len(dirs) > 1:
		return usagef("--follow takes one directory")
	case s.follow:
		return s.print(cmd, audit.Follow(cmd.Context(), dirs[0], audit.Receipt{}, s.filter))
	case s.last > 0:
		return s.printLast(cmd, dirs)
	}
	return s.print(cmd, readAuditLogs(dirs, s.filter))
}

func (s *auditShow) completeFilter() (err error) {
	s.filter.Reason = strings.ToUpper(s.filter.Reason)
	for _, name := range s.kinds {
		kind, err := auditChoice("kind", name, audit.Kinds()...)
		if err != nil {
			return err
		}
		s.filter.Kinds = append(s.filter.Kinds, kind)
	}
	if len(s.kinds) == 0 && !s.all {
		s.filter.Kinds = slices.DeleteFunc(audit.Kinds(), func(k audit.Kind) bool { return k == audit.KindSegment || k == audit.KindCheckpoint })
	}
	if s.filter.Decision != "" {
		s.filter.Decision, err = auditChoice("decision", s.filter.Decision, audit.Allow, audit.Ask, audit.Deny)
	}
	return err
}

func (s *auditShow) printLast(cmd *cobra.Command, dirs []string) error {
	var entries []*audit.Entry
	for _, dir := range dirs {
		newest, err := audit.Newest(dir, s.filter, 0, int(min(s.last, 1<<30)))
		if err != nil {
			return err
		}
		slices.Reverse(newest)
		entries = append(entries, newest...)
	}
	if len(dirs) > 1 {
		slices.SortStableFunc(entries, func(a, b *audit.Entry) int { return a.Time.Compare(b.Time) })
	}
	for _, e := range entries[uint(len(entries))-min(s.last, uint(len(entries))):] {
		printAuditEntry(cmd, e)
	}
	sayIfNoRecords(cmd, len(entries))
	return nil
}

// print goes on past damage, since a damaged log is when its other records matter most.
func (s *auditShow) print(cmd *cobra.Command, entries iter.Seq2[*audit.Entry, error]) (failed error) {
	shown := 0
	for e, err := range entries {
		switch {
		case cmd.Context().Err() != nil:
			return exitFailed
		case err != nil && s.follow:
			return err
		case err != nil:
			failed = exitFailed
			cmd.PrintErrln("sidecar:", term.Line(err.Error()))
		default:
			printAuditEntry(cmd, e)
		}
		shown++
	}
	sayIfNoRecords(cmd, shown)
	return failed
}

func sayIfNoRecords(cmd *cobra.Command, shown int) {
	if shown == 0 && !wantsJSON(cmd) {
		cmd.PrintErrln("No records match.")
	}
}
