package policy

import "fmt"

// Reason is the stable, machine-readable cause of a refusal.
type Reason string

// Reasons of the checks that every call passes, in the order of those checks.
const (
	CallerNotRegistered  Reason = "CALLER_NOT_REGISTERED"
	CallerDisabled       Reason = "CALLER_DISABLED"
	ServiceNotRegistered Reason = "SERVICE_NOT_REGISTERED"
	ServiceDisabled      Reason = "SERVICE_DISABLED"
	SubjectMismatch      Reason = "SUBJECT_MISMATCH"
	OriginMismatch       Reason = "ORIGIN_MISMATCH"
	UserRequired         Reason = "USER_REQUIRED"
	UserNotAllowed       Reason = "USER_NOT_ALLOWED"
	NeedsClarification   Reason = "NEEDS_CLARIFICATION"
	ContractInvalid      Reason = "CONTRACT_INVALID"
	ToolNotFound         Reason = "TOOL_NOT_FOUND"
	NotAdvertised        Reason = "NOT_ADVERTISED"
	NotGranted           Reason = "NOT_GRANTED"
	DefinitionChanged    Reason = "DEFINITION_CHANGED"
	InvalidArguments     Reason = "INVALID_ARGUMENTS"
	OutOfScope           Reason = "OUT_OF_SCOPE"
	RateLimited          Reason = "RATE_LIMITED"
	KeyRequired          Reason = "KEY_REQUIRED"
	RuleDenied           Reason = "RULE_DENIED"
	RuleError            Reason = "RULE_ERROR"
	NoRule               Reason = "NO_RULE"
	CannotAsk            Reason = "CANNOT_ASK"
	AuditUnavailable     Reason = "AUDIT_UNAVAILABLE"
	ResultRefused        Reason = "RESULT_REFUSED"
)

// Reasons of approvals, idempotency keys and contracts.
const (
	ApprovalPending  Reason = "APPROVAL_PENDING"
	ApprovalExpired  Reason = "APPROVAL_EXPIRED"
	Rejected         Reason = "REJECTED"
	SelfApproval     Reason = "SELF_APPROVAL"
	KeyReused        Reason = "KEY_REUSED"
	OutcomeUnknown   Reason = "OUTCOME_UNKNOWN"
	RequirementUnmet Reason = "REQUIREMENT_UNMET"
	WriteConflict    Reason = "WRITE_CONFLICT"
)

// Denial is a refusal. Checks return a nil *Denial when they pass, so compare it with nil before
// converting it to an error.
type Denial struct {
	Reason Reason `json:"reason"`
	// Rule is the ID of the rule that refused, if one did.
	Rule string `json:"rule,omitempty"`
	// Message tells the caller why, and what to do next.
	Message string `json:"message"`
	// Detail may hold facts, evaluation errors and hidden names. It is for the audit log only.
	Detail string `json:"detail,omitempty"`
}

// Deny returns a Denial whose Message is formatted as by fmt.Sprintf.
func Deny(reason Reason, format string, args ...any) *Denial {
	return &Denial{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Because sets Detail, formatted as by fmt.Sprintf, and returns d.
func (d *Denial) Because(format string, args ...any) *Denial {
	d.Detail = fmt.Sprintf(format, args...)
	return d
}

// Error returns what the caller may see. It never includes Detail.
func (d *Denial) Error() string { return string(d.Reason) + ": " + d.Message }
