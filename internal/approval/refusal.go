package approval

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/policy"
)

// refusal tells the requester why the call of r does not run, and what to do.
func (r *record) refusal() *call.Denial {
	var d *call.Denial
	switch r.state {
	case unknown:
		d = outcomeUnknown("its answer was lost")
	case expired:
		d = refuse(policy.ApprovalExpired, "The approval expired at %s; make the call again to ask anew", r.Expires.Format(time.RFC3339))
	case rejected:
		v := r.Verdicts[len(r.Verdicts)-1]
		d = refuse(policy.Rejected, "%s", sentences("An approver rejected the call under "+v.RuleRef, v.Comment))
		d.Rule = v.Rules[0]
	case needsInfo:
		d = refuse(policy.ApprovalPending, "%s", r.needsMessage())
	default:
		d = refuse(policy.ApprovalPending, "%s", r.pendingMessage())
	}
	if r.document != nil {
		if d.ApprovalID = r.id; d.Rule == "" {
			d.Rule = r.Asks[0].Rule
		}
	}
	return d
}

func outcomeUnknown(because string) *call.Denial {
	return refuse(policy.OutcomeUnknown, "The call may or may not have run: %s. It will not be sent again; check its effect before making a new one", because)
}

func (r *record) pendingMessage() string {
	var messages, approvers []string
	for _, ask := range r.Asks {
		if !r.met(ask) {
			messages, approvers = append(messages, ask.Message), append(approvers, r.awaited(ask))
		}
	}
	return sentences("The call waits for approval by "+strings.Join(slices.Compact(approvers), ", and by "), sentences(messages...))
}

// awaited says who must still approve for a rule.
func (r *record) awaited(ask Ask) string {
	who := strings.Join(ask.Approvers, " or ")
	if ask.Quorum > 1 {
		return fmt.Sprintf("%s (%d of %d so far)", who, len(r.approvals(ask)), ask.Quorum)
	}
	return who
}

const needsOpening = "An approver needs more information"

// AwaitsAnswer reports whether a pending call waits for its requester, and not for an approver.
func AwaitsAnswer(d *call.Denial) bool { return strings.HasPrefix(d.Message, needsOpening) }

func (r *record) needsMessage() string {
	var parts []string
	for _, v := range r.openNeeds() {
		parts = append(append(parts, v.Comment), v.Needs...)
	}
	if tools := r.awaitedTools(); len(tools) > 0 {
		parts = append(parts, "First call with success: "+strings.Join(tools, ", "))
	}
	return sentences(needsOpening, sentences(parts...), "Then answer approval "+r.id)
}

// sentences joins the parts that are not empty, each ending in a full stop or the like.
func sentences(parts ...string) string {
	var ended []string
	for _, part := range parts {
		if part = strings.TrimSpace(part); part == "" {
			continue
		}
		if last, _ := utf8.DecodeLastRuneInString(part); !unicode.Is(unicode.Sentence_Terminal, last) {
			part += "."
		}
		ended = append(ended, part)
	}
	return strings.Join(ended, " ")
}
