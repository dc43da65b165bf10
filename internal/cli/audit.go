package cli

import (
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/postern/postern/pkg/audit"
)

func init() { commands = append(commands, auditCommand) }

func auditCommand() *cobra.Command {
	return group("audit", "Verify, read and sum up audit logs", auditVerifyCommand(), auditShowCommand(), auditStatsCommand())
}

func needAuditDirs(_ *cobra.Command, dirs []string) error {
	if len(dirs) == 0 {
		return usagef("name at least one audit directory, such as data/audit")
	}
	for _, dir := range dirs {
		if info, err := os.Stat(dir); err == nil && info.Mode().IsRegular() {
			return usagef("%s is a file, and a log is a whole directory; did you mean %s?", dir, filepath.Dir(dir))
		}
	}
	return nil
}

// addAuditFilter adds the flags that choose calls.
func addAuditFilter(cmd *cobra.Command, f *audit.Filter) {
	flags := cmd.Flags()
	flags.StringVar(&f.Caller, "caller", "", "only this caller, by registry `name` or SPIFFE ID")
	flags.StringVar(&f.User, "user", "", "only calls for the user with this `ID`")
	flags.StringVar(&f.Tool, "tool", "", "only tools that match this `pattern`, such as refund/* or query_order")
	flags.StringVar(&f.Rule, "rule", "", "only the rule with this `ID`")
	flags.StringVar(&f.Task, "task", "", "only this `task`")
	flags.Var((*moment)(&f.Since), "since", "only from this time on: 90m, 7d, 2027-01-02 (UTC) or 2027-01-02T15:04:05Z")
	flags.Var((*moment)(&f.Until), "until", "only before this time, written as for --since")
}

func readAuditLogs(dirs []string, filter audit.Filter) iter.Seq2[*audit.Entry, error] {
	var logs []iter.Seq2[*audit.Entry, error]
	for _, dir := range dirs {
		logs = append(logs, audit.Read(dir, filter))
	}
	return audit.Merge(logs...)
}

// moment is a flag that takes a time, a date, or how long ago.
type moment time.Time

func (*moment) Type() string   { return "time" }
func (*moment) String() string { return "" }

func (m *moment) Set(text string) error {
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			*m = moment(t)
			return nil
		}
	}
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		text = fmt.Sprint(24*days, "h")
	}
	ago, err := time.ParseDuration(text)
	if err != nil || ago < 0 {
		return fmt.Errorf("want how long ago (90m, 7d), a date (2027-01-02) or a time (2027-01-02T15:04:05Z)")
	}
	*m = moment(time.Now().Add(-ago))
	return nil
}

// auditChoice checks a flag's value against those that records can have.
func auditChoice[T ~string](flag, value string, choices ...T) (T, error) {
	if choice := T(strings.ToLower(value)); slices.Contains(choices, choice) {
		return choice, nil
	}
	return "", usagef("--%s %q is not one of %v", flag, value, choices)
}

// auditCount writes "1 record" and "2 records".
func auditCount(n uint64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
