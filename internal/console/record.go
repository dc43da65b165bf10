package console

import (
	"cmp"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/postern/postern/pkg/audit"
	pb "github.com/postern/postern/proto/postern/v1"
)

// record is an audit record on its way to a page.
type record struct {
	audit.Entry
	// Witness says whether the receipt in an agent's record is of a record that the service showed.
	Witness string
}

func parseRecord(m *pb.AuditRecord) *record {
	at, r := m.GetPosition(), &record{}
	if err := json.Unmarshal(m.GetJson(), &r.Record); err != nil {
		r.Record = audit.Record{Kind: "unreadable", Detail: err.Error()}
	}
	r.Position = audit.Receipt{Service: at.GetService(), Log: at.GetLog(), Sequence: at.GetSequence(), Hash: at.GetHash()}
	r.Time, r.Line = m.GetCreated().AsTime(), m.GetJson()
	return r
}

// What names the event in a word or two.
func (r *record) What() string {
	what := cmp.Or(r.Verdict, r.Decision, r.Outcome, r.Event)
	if r.Kind != audit.KindDecision && r.Kind != audit.KindSummary && r.Kind != audit.KindVerdict {
		what = string(r.Kind) + " " + what
	}
	return strings.TrimSpace(strings.ReplaceAll(what, "_", " "))
}

// Tone is the class that colours What.
func (r *record) Tone() string {
	switch cmp.Or(r.Verdict, r.Decision, r.Outcome) {
	case audit.Allow, audit.VerdictApprove, audit.OutcomeOK:
		return "allow"
	case audit.Ask, audit.VerdictNeedInfo, audit.OutcomeDegraded:
		return "ask"
	case "", audit.OutcomeReplayed:
		return ""
	}
	return "deny"
}

// Follow links to all the records of the call, or is empty if r is about none.
func (r *record) Follow() string {
	if r.CallID == "" {
		return ""
	}
	return link("call", url.Values{"id": {r.CallID}})
}

// JSON is the stored line.
func (r *record) JSON() string { return string(r.Line) }

// ArgsJSON is the arguments that the log kept.
func (r *record) ArgsJSON() string { return string(r.Args) }

// Took is how long the call ran.
func (r *record) Took() time.Duration { return time.Duration(r.DurationMicros) * time.Microsecond }

// When is the time of the event, which an outbox may have logged a little later.
func (r *record) When() time.Time {
	if r.EventID != "" && !r.EventTime.IsZero() {
		return r.EventTime
	}
	return r.Time
}
