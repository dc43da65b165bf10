package cli

import (
	"strings"
	"time"

	"github.com/postern/postern/internal/approval"
	pb "github.com/postern/postern/proto/postern/v1"
)

// approvalJSON is an approval as --json prints it, with arguments and facts as JSON, not as text.
type approvalJSON struct {
	ID            string        `json:"id"`
	State         string        `json:"state"`
	Digest        string        `json:"digest,omitzero"`
	Tool          string        `json:"tool"`
	Requester     *pb.Party     `json:"requester"`
	Session       string        `json:"session,omitzero"`
	Task          string        `json:"task,omitzero"`
	Intent        string        `json:"intent,omitzero"`
	CallID        string        `json:"call_id"`
	CorrelationID string        `json:"correlation_id,omitzero"`
	Arguments     any           `json:"arguments,omitzero"`
	Headers       []string      `json:"headers,omitzero"`
	Facts         any           `json:"facts,omitzero"`
	Risk          float64       `json:"risk,omitzero"`
	Abridged      bool          `json:"abridged,omitzero"`
	Asks          []*pb.Ask     `json:"asks"`
	Verdicts      []verdictJSON `json:"verdicts"`
	AwaitedTools  []string      `json:"awaited_tools,omitzero"`
	MayJudge      bool          `json:"may_judge"`
	Created       time.Time     `json:"created"`
	Expires       time.Time     `json:"expires"`
	SupersededBy  string        `json:"superseded_by,omitzero"`
}

func newApprovalJSON(m *pb.Approval) approvalJSON {
	return approvalJSON{
		ID: m.GetId(), State: approval.StateName(m.GetState()), Digest: m.GetDigest(), Tool: m.GetTool(), Requester: m.GetRequester(),
		Session: m.GetSession(), Task: m.GetTask(), Intent: m.GetIntent(), CallID: m.GetCallId(), CorrelationID: m.GetCorrelationId(),
		Arguments: rawJSON(m.GetArgumentsJson()), Headers: m.GetHeaders(), Facts: rawJSON(m.GetFactsJson()), Risk: m.GetRisk(), Abridged: m.GetAbridged(),
		Asks: m.GetAsks(), Verdicts: convert(m.GetVerdicts(), newVerdictJSON), AwaitedTools: m.GetAwaitedTools(), MayJudge: m.GetMayJudge(),
		Created: m.GetCreated().AsTime(), Expires: m.GetExpires().AsTime(), SupersededBy: m.GetSupersededBy(),
	}
}

// verdictJSON is a verdict whose kind and time are text.
type verdictJSON struct {
	*pb.Verdict
	Kind string    `json:"kind"`
	Time time.Time `json:"time"`
}

func newVerdictJSON(m *pb.Verdict) verdictJSON {
	return verdictJSON{m, verdictName(m.GetKind()), m.GetTime().AsTime()}
}

func verdictName(kind pb.VerdictKind) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(kind.String(), "VERDICT_KIND_")), "_", "-")
}

// ruleJSON is a remembered rule whose times are text.
type ruleJSON struct {
	*pb.RememberedRule
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires"`
}

func newRuleJSON(m *pb.RememberedRule) ruleJSON {
	return ruleJSON{m, m.GetCreated().AsTime(), m.GetExpires().AsTime()}
}

func convert[From, To any](list []From, f func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = f(item)
	}
	return converted
}
