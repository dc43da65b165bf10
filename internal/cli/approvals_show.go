package cli

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/postern/postern/internal/approval"
	pb "github.com/postern/postern/proto/postern/v1"
)

// sheet is labelled lines. Untrusted text never starts a line, so it cannot pose as a label.
type sheet [][]string

func (s *sheet) add(label, text string) {
	if text != "" {
		*s = append(*s, []string{label, text})
	}
}

// addJSON indents text, with its keys in their order and its numbers digit for digit.
func (s *sheet) addJSON(label, text string) {
	if v := jsontext.Value(text); v.Indent(jsontext.WithIndent("  ")) == nil {
		text = string(v)
	}
	for line := range strings.SplitSeq(text, "\n") {
		s.add(label, line)
		label = ""
	}
}

// printApproval prints everything, and cuts nothing short. What the sidecar has
// verified comes last, where long arguments cannot scroll it away.
func printApproval(cmd *cobra.Command, m *pb.Approval) error {
	var s sheet
	s.addJSON("arguments", m.GetArgumentsJson())
	for _, header := range m.GetHeaders() {
		s.add("header", header)
	}
	s.addJSON("facts", m.GetFactsJson())
	s.add("session", m.GetSession())
	s.add("intent", m.GetIntent())
	s.add("correlation", m.GetCorrelationId())
	s.add("task", m.GetTask())
	s.add("tool", m.GetTool())
	s.add("requester", partyText(m.GetRequester()))
	if m.GetDigest() != "" {
		s.add("risk", riskText(m))
	}
	for _, ask := range m.GetAsks() {
		s.addAsk(ask)
	}
	for _, v := range m.GetVerdicts() {
		s.addVerdict(v)
	}
	s.add("awaits", strings.Join(m.GetAwaitedTools(), ", "))
	s.add("asked", timeText(m.GetCreated()))
	s.add("expires", timeText(m.GetExpires()))
	s.add("state", approval.StateName(m.GetState()))
	s.add("replaced by", m.GetSupersededBy())
	s.add("id", m.GetId())
	s.add("digest", m.GetDigest())
	return printTable(cmd, s)
}

func (s *sheet) addAsk(ask *pb.Ask) {
	s.add("rule", fmt.Sprintf("%s, by %s", askProgress(ask), strings.Join(ask.GetApprovers(), " or ")))
	s.add("  message", ask.GetMessage())
	if offer := ask.GetSuggestion(); offer != nil && !ask.GetRemembered() {
		s.add("  --remember", fmt.Sprintf("would approve up to %d more calls in this session, within %s",
			offer.GetUses(), time.Duration(offer.GetSeconds())*time.Second))
		s.add("  fixed", offer.GetFixedJson())
		s.add("  free", strings.Join(append(convert(offer.GetFree(), strconv.Quote), "any argument that is added"), ", "))
	}
}

func (s *sheet) addVerdict(v *pb.Verdict) {
	s.add("verdict", fmt.Sprintf("%s at %s by %s", verdictName(v.GetKind()), timeText(v.GetTime()), partyText(v.GetApprover())))
	s.add("  rule ref", v.GetRuleRef())
	s.add("  comment", v.GetComment())
	for _, need := range v.GetNeeds() {
		s.add("  needs", need)
	}
	s.add("  needs tools", strings.Join(v.GetNeedsTools(), ", "))
	s.add("  answer", v.GetAnswer())
}

func progress(m *pb.Approval) string { return strings.Join(convert(m.GetAsks(), askProgress), ", ") }

func askProgress(ask *pb.Ask) string {
	if ask.GetRemembered() {
		return ask.GetRule() + " remembered"
	}
	return fmt.Sprintf("%s %d/%d", ask.GetRule(), ask.GetApprovals(), ask.GetQuorum())
}

// riskText is a dash for a viewer who is not told the risk.
func riskText(m *pb.Approval) string {
	if m.GetDigest() == "" && !m.GetMayJudge() && m.GetRisk() == 0 {
		return "-"
	}
	return strconv.FormatFloat(m.GetRisk(), 'g', -1, 64)
}

func partyName(p *pb.Party) string {
	if p.GetUserId() == "" {
		return p.GetName()
	}
	return fmt.Sprintf("%s for %q", p.GetName(), p.GetUserId())
}

func partyText(p *pb.Party) string {
	text := fmt.Sprintf("%s (%s)", p.GetName(), p.GetSubject())
	if p.GetUserId() != "" {
		text += fmt.Sprintf(" for user %q of %s", p.GetUserId(), p.GetUserIssuer())
	}
	return text
}

func timeText(t *timestamppb.Timestamp) string { return t.AsTime().Local().Format(time.RFC3339) }
