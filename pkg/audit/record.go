// Package audit writes, reads and verifies a tamper-evident log of tool calls.
//
// A log is a directory of JSON Lines files. Each line ends with a hash over
// itself and the hash of the line before, and checkpoints sign that chain with
// the workload's SVID. docs/audit-format.md specifies the bytes.
package audit

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// Kind says what a record is about.
type Kind string

// Kinds that users of a Log append.
const (
	KindDecision      Kind = "decision"       // a gate allowed, denied or asked about a call
	KindOutcome       Kind = "outcome"        // how an allowed call ended
	KindReceipt       Kind = "receipt"        // a caller's witness of a service's receipt
	KindCandidate     Kind = "candidate"      // what the candidate policy would have decided instead
	KindPolicyLoaded  Kind = "policy_loaded"  // a policy took effect
	KindPolicyRefused Kind = "policy_refused" // a policy was invalid
	KindApproval      Kind = "approval"       // an approval changed state; see Event
	KindVerdict       Kind = "verdict"        // an approver judged a call
	KindContract      Kind = "contract"       // a contract changed state; see Event
)

// Kinds that only the Log itself writes.
const (
	KindSummary    Kind = "summary"    // Count denials that were not written one by one
	KindSegment    Kind = "segment"    // the first line of each file
	KindStart      Kind = "start"      // a process opened the log
	KindRecovery   Kind = "recovery"   // something was lost; Detail says what
	KindCheckpoint Kind = "checkpoint" // a signature over all that came before
	KindAnchor     Kind = "anchor"     // records up to Witnessed were deleted for their age
)

// Kinds lists every kind.
func Kinds() []Kind {
	return []Kind{
		KindDecision, KindOutcome, KindReceipt, KindCandidate, KindPolicyLoaded, KindPolicyRefused, KindApproval,
		KindVerdict, KindContract, KindSummary, KindSegment, KindStart, KindRecovery, KindCheckpoint, KindAnchor,
	}
}

func (k Kind) appendable() bool {
	switch k {
	case KindDecision, KindOutcome, KindReceipt, KindCandidate, KindPolicyLoaded, KindPolicyRefused,
		KindApproval, KindVerdict, KindContract:
		return true
	}
	return false
}

// Values of Record.Gate.
const (
	Inbound  = "inbound"
	Outbound = "outbound"
)

// Values of Record.Decision.
const (
	Allow = "allow"
	Deny  = "deny"
	Ask   = "ask"
)

// Values of Record.Verdict.
const (
	VerdictApprove  = "approve"
	VerdictReject   = "reject"
	VerdictNeedInfo = "need_info"
)

// Values of Record.Outcome.
const (
	OutcomeOK        = "ok"
	OutcomeToolError = "tool_error" // the tool answered with an error
	OutcomeFailed    = "failed"     // the tool did not answer
	OutcomeRefused   = "refused"    // the policy withheld the result
	OutcomeDegraded  = "degraded"   // a stale result was served
	OutcomeReplayed  = "replayed"   // a stored result was served
	OutcomeUnknown   = "unknown"    // the tool may or may not have run
)

// Record is one line of the log. Empty fields are left out. Text may hold any
// bytes and raw JSON may be anything: what is too long or malformed is cut or
// dropped, and the record is marked Truncated.
type Record struct {
	// The Log sets these, and ignores what Append is given.
	Sequence uint64    `json:"seq,omitzero"`
	Time     time.Time `json:"time,omitzero"`

	Kind      Kind    `json:"kind"`
	Witnessed Receipt `json:"witnessed,omitzero"`

	// An event that may be appended twice, as from an outbox after a crash,
	// carries the same EventID each time. EventTime is when it happened.
	Event     string    `json:"event,omitzero"` // such as "created" or "expired"
	EventID   string    `json:"event_id,omitzero"`
	EventTime time.Time `json:"event_time,omitzero"`

	Gate          string  `json:"gate,omitzero"`
	CallID        string  `json:"call_id,omitzero"`
	CorrelationID string  `json:"correlation_id,omitzero"`
	Caller        string  `json:"caller,omitzero"`  // registry name
	Subject       string  `json:"subject,omitzero"` // the caller's SPIFFE ID
	User          User    `json:"user,omitzero"`
	Session       string  `json:"session,omitzero"`
	Intent        string  `json:"intent,omitzero"`
	Confidence    float64 `json:"confidence,omitzero"`
	Task          string  `json:"task,omitzero"`
	ReadOnly      bool    `json:"read_only,omitzero"`
	DontAsk       bool    `json:"dont_ask,omitzero"`
	HasKey        bool    `json:"has_key,omitzero"`
	Service       string  `json:"service,omitzero"`
	Tool          string  `json:"tool,omitzero"` // without the service

	Decision   string         `json:"decision,omitzero"`
	Reason     string         `json:"reason,omitzero"`
	Rule       string         `json:"rule,omitzero"`
	Detail     string         `json:"detail,omitzero"` // for the log only, never for the caller
	Facts      jsontext.Value `json:"facts,omitzero"`
	Risk       float64        `json:"risk,omitzero"`
	PolicyHash string         `json:"policy,omitzero"`

	ArgsDigest   string         `json:"args_digest,omitzero"`
	Args         jsontext.Value `json:"args,omitzero"`          // the values that are kept
	ArgsComplete bool           `json:"args_complete,omitzero"` // Args is all the arguments, unchanged
	// Scoped maps each dimension that confines the call to its values there. A reader's scope must cover them.
	Scoped jsontext.Value `json:"scoped,omitzero"`

	ApprovalID string `json:"approval_id,omitzero"`
	Verdict    string `json:"verdict,omitzero"`
	Approver   string `json:"approver,omitzero"`
	RuleRef    string `json:"rule_ref,omitzero"`

	Outcome          string `json:"outcome,omitzero"`
	Executed         bool   `json:"executed,omitzero"`
	ResultDigest     string `json:"result_digest,omitzero"`
	DurationMicros   int64  `json:"duration_us,omitzero"`
	DecisionSequence uint64 `json:"decision_seq,omitzero"`

	Count     uint64         `json:"count,omitzero"`
	Data      jsontext.Value `json:"data,omitzero"`
	Truncated bool           `json:"truncated,omitzero"`
}

// User is the verified end user for whom a call was made.
type User struct {
	Issuer string              `json:"issuer,omitzero"`
	ID     string              `json:"id,omitzero"`
	Roles  []string            `json:"roles,omitzero"`
	Portal string              `json:"portal,omitzero"`
	Scope  map[string][]string `json:"scope,omitzero"` // ["*"] is every value
}

// IsZero reports whether there is no user.
func (u *User) IsZero() bool {
	return u.Issuer == "" && u.ID == "" && u.Portal == "" && len(u.Roles) == 0 && len(u.Scope) == 0
}

// FullTool returns the tool as policies name it: service/name.
func (r *Record) FullTool() string {
	if r.Service == "" || r.Tool == "" {
		return r.Service + r.Tool
	}
	return r.Service + "/" + r.Tool
}
