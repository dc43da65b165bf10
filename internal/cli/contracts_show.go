package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/postern/postern/internal/contract"
	pb "github.com/postern/postern/proto/postern/v1"
)

// contractSet is what a command got from the services.
type contractSet struct {
	Contracts      []*pb.Contract
	Problems       unlisted
	More, Retrying bool
}

// plain is what every subcommand prints with --json.
func (found contractSet) plain() any {
	return map[string]any{
		"contracts": convert(found.Contracts, newContractJSON), "problems": found.Problems, "more": found.More, "retrying": found.Retrying,
	}
}

// contractJSON has the keys of a contract's file, and then how it stands on one service.
type contractJSON struct {
	Task          string              `json:"task"`
	Goal          string              `json:"goal,omitzero"`
	Holder        string              `json:"holder"`
	Parent        string              `json:"parent,omitzero"`
	Tools         []string            `json:"tools"`
	Forbidden     []string            `json:"forbidden,omitempty"`
	Scope         map[string][]string `json:"scope,omitempty"`
	ReadScope     map[string][]string `json:"read_scope,omitempty"`
	Deliverable   string              `json:"deliverable,omitzero"`
	Requires      []string            `json:"requires,omitempty"`
	MaxCalls      uint32              `json:"max_calls,omitzero"`
	MaxFailures   uint32              `json:"max_failures,omitzero"`
	CorrelationID string              `json:"correlation_id,omitzero"`

	ID          string    `json:"id"`
	ParentID    string    `json:"parent_id,omitzero"`
	Service     string    `json:"service"`
	Services    []string  `json:"services"`
	Issuer      string    `json:"issuer"`
	Subject     string    `json:"issuer_subject"`
	User        string    `json:"user,omitzero"`
	State       string    `json:"state"`
	Reason      string    `json:"reason,omitzero"`
	Calls       uint64    `json:"calls"`
	Failures    uint64    `json:"failures"`
	LastFailure string    `json:"last_failure,omitzero"`
	Unmet       []string  `json:"unmet,omitempty"`
	Created     time.Time `json:"created"`
	Expires     time.Time `json:"expires"`
	Delivered   time.Time `json:"delivered,omitzero"`
	Ended       time.Time `json:"ended,omitzero"`
}

func newContractJSON(m *pb.Contract) contractJSON {
	t := m.GetTerms()
	return contractJSON{
		Task: t.GetTask(), Goal: t.GetGoal(), Holder: t.GetHolder(), Parent: t.GetParent(), Tools: t.GetTools(), Forbidden: t.GetForbidden(),
		Scope: contract.ScopeOf(t.GetScope()), ReadScope: contract.ScopeOf(t.GetReadScope()), Deliverable: t.GetDeliverable(),
		Requires: t.GetRequires(), MaxCalls: t.GetMaxCalls(), MaxFailures: t.GetMaxFailures(), CorrelationID: t.GetCorrelationId(),
		ID: m.GetId(), ParentID: m.GetParentId(), Service: m.GetService(), Services: m.GetServices(),
		Issuer: m.GetIssuer().GetName(), Subject: m.GetIssuer().GetSubject(), User: m.GetIssuer().GetUserId(),
		State: contract.StateName(m.GetState()), Reason: m.GetReason(), Calls: m.GetCalls(), Failures: m.GetFailures(),
		LastFailure: m.GetLastFailure(), Unmet: m.GetUnmet(), Created: optionalTime(m.GetCreated()), Expires: optionalTime(m.GetExpires()),
		Delivered: optionalTime(m.GetDelivered()), Ended: optionalTime(m.GetEnded()),
	}
}

func optionalTime(t *timestamppb.Timestamp) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.AsTime()
}

func printContracts(cmd *cobra.Command, found contractSet) error {
	if wantsJSON(cmd) {
		return cmp.Or(printJSON(cmd, found.plain()), found.Problems.failIfEmpty(len(found.Contracts)))
	}
	rows := [][]string{{"TASK", "STATE", "SERVICE", "ISSUER", "HOLDER", "PARENT", "CALLS", "FAILURES", "EXPIRES"}}
	for _, m := range found.Contracts {
		t := m.GetTerms()
		rows = append(rows, []string{t.GetTask(), contract.StateName(m.GetState()), m.GetService(), partyName(m.GetIssuer()), t.GetHolder(),
			cmp.Or(t.GetParent(), "-"), spent(m.GetCalls(), t.GetMaxCalls()), spent(m.GetFailures(), t.GetMaxFailures()), timeText(m.GetExpires())})
	}
	if found.More {
		defer cmd.PrintErrln("There are more. Raise --limit to see them.")
	}
	return printListed(cmd, rows, "No contracts.", found.Problems)
}

func spent(used uint64, budget uint32) string {
	if budget == 0 {
		return strconv.FormatUint(used, 10)
	}
	return fmt.Sprintf("%d/%d", used, budget)
}

// printSheets prints each contract in full, with an empty line between them.
func printSheets(cmd *cobra.Command, found contractSet) error {
	if wantsJSON(cmd) {
		return printJSON(cmd, found.plain())
	}
	defer found.warn(cmd, "%s could not be asked (%s)")
	var s sheet
	for i, m := range found.Contracts {
		if i > 0 {
			s = append(s, nil)
		}
		s.addTerms(m.GetTerms())
		s.addStanding(m)
	}
	return printTable(cmd, s)
}

func (s *sheet) addTerms(t *pb.Terms) {
	s.add("task", t.GetTask())
	for line := range strings.SplitSeq(t.GetGoal(), "\n") {
		s.add("goal", line)
	}
	s.add("holder", t.GetHolder())
	s.add("parent", t.GetParent())
	s.add("tools", strings.Join(t.GetTools(), ", "))
	s.add("forbidden", strings.Join(t.GetForbidden(), ", "))
	s.addScope("scope", t.GetScope())
	s.addScope("read scope", t.GetReadScope())
	s.add("deliverable", t.GetDeliverable())
	s.add("requires", strings.Join(t.GetRequires(), ", "))
	s.add("correlation", t.GetCorrelationId())
}

func (s *sheet) addScope(label string, dimensions []*pb.Dimension) {
	for _, d := range dimensions {
		s.add(label, fmt.Sprintf("%s: %q", d.GetName(), d.GetValues()))
	}
}

func (s *sheet) addStanding(m *pb.Contract) {
	s.add("issuer", partyText(m.GetIssuer()))
	s.add("service", m.GetService())
	s.add("calls", spent(m.GetCalls(), m.GetTerms().GetMaxCalls()))
	s.add("failures", spent(m.GetFailures(), m.GetTerms().GetMaxFailures()))
	s.add("last failure", m.GetLastFailure())
	s.add("unmet", strings.Join(m.GetUnmet(), ", "))
	s.addTime("created", m.GetCreated())
	s.addTime("delivered", m.GetDelivered())
	s.addTime("expires", m.GetExpires())
	s.addTime("ended", m.GetEnded())
	s.add("state", contract.StateName(m.GetState()))
	s.add("reason", m.GetReason())
	s.add("id", m.GetId())
}

func (s *sheet) addTime(label string, t *timestamppb.Timestamp) {
	if t != nil {
		s.add(label, timeText(t))
	}
}
