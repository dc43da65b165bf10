package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/postern/postern/pkg/audit"
)

func printAuditEntry(cmd *cobra.Command, e *audit.Entry) {
	if wantsJSON(cmd) {
		printLine(cmd, "%s", e.Line)
		return
	}
	place := fmt.Sprintf("%s#%d", e.Position.Service, e.Sequence)
	line := fmt.Sprintf("%s  %-18s %-10s %s", e.Time.Format("2006-01-02 15:04:05.000"), place, auditHeadline(&e.Record), auditStory(&e.Record))
	printLine(cmd, "%s", strings.TrimRight(line, " "))
}

// auditHeadline is one word for what happened. Decisions and verdicts stand out in capitals.
func auditHeadline(r *audit.Record) string {
	switch r.Kind {
	case audit.KindDecision, audit.KindSummary:
		return strings.ToUpper(r.Decision)
	case audit.KindVerdict:
		return strings.ToUpper(r.Verdict)
	case audit.KindOutcome:
		return "result"
	case audit.KindPolicyLoaded, audit.KindPolicyRefused:
		return "policy"
	}
	return string(r.Kind)
}

// story is a line's parts, of which empty ones are left out.
type story []string

func (s *story) add(format, value string) {
	if value != "" {
		*s = append(*s, fmt.Sprintf(format, value))
	}
}

// name adds a value that a caller may have chosen, in quotes if it could pass for more than one part.
func (s *story) name(format, value string) { s.add(format, quoteIfOdd(value)) }

func quoteIfOdd(value string) string {
	if strings.ContainsAny(value, " \"") {
		return fmt.Sprintf("%q", value)
	}
	return value
}

func auditStory(r *audit.Record) string {
	var s story
	s.add("%s", auditParties(r))
	s.addKind(r)
	s.name("%s", r.Outcome)
	s.name("%s", r.Reason)
	s.name("rule %s", r.Rule)
	if r.Risk != 0 {
		s.add("risk %s", fmt.Sprint(r.Risk))
	}
	s.name("by %s", r.Approver)
	s.name("citing %s", r.RuleRef)
	s.name("approval %s", r.ApprovalID)
	s.name("task %s", r.Task)
	s.add("args %s", string(r.Args))
	if r.DurationMicros > 0 {
		s.add("in %s", (time.Duration(r.DurationMicros) * time.Microsecond).String())
	}
	s.add("(%s)", r.Detail)
	return strings.Join(s, "  ")
}

func auditParties(r *audit.Record) string {
	var s story
	s.name("%s", cmp.Or(r.Caller, r.Subject))
	s.name("for %s", r.User.ID)
	s.name("-> %s", r.FullTool())
	return strings.Join(s, " ")
}

func (s *story) addKind(r *audit.Record) {
	switch r.Kind {
	case audit.KindSummary:
		s.add("%s more", auditCount(r.Count, "time"))
	case audit.KindCandidate:
		s.name("would %s", r.Decision)
	case audit.KindPolicyLoaded:
		s.add("%s", strings.TrimSpace(fmt.Sprintf("loaded %.19s", r.PolicyHash)))
	case audit.KindPolicyRefused:
		s.add("%s", "REFUSED")
	case audit.KindStart:
		s.add("%s", "the sidecar started")
	case audit.KindAnchor:
		s.add("deleted the records up to #%s", fmt.Sprint(r.Witnessed.Sequence))
	case audit.KindReceipt:
		s.name("witnessed %s", fmt.Sprintf("%s#%d", r.Witnessed.Service, r.Witnessed.Sequence))
	default:
		s.name("%s", r.Event)
	}
}
