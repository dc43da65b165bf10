package call

import "github.com/postern/postern/pkg/policy"

// Reasons that come from stored state, not from the policy.
const (
	StoreUnavailable policy.Reason = "STORE_UNAVAILABLE"
	// PolicyUnconfirmed refuses every call while the source of the policy has been out of reach for too long.
	PolicyUnconfirmed policy.Reason = "POLICY_UNCONFIRMED"
	ApprovalNotFound  policy.Reason = "APPROVAL_NOT_FOUND"
	// ApprovalChanged refuses a verdict whose digest is not the approval's.
	ApprovalChanged policy.Reason = "APPROVAL_CHANGED"
	// ApprovalClosed refuses a verdict or an answer that comes too late.
	ApprovalClosed policy.Reason = "APPROVAL_CLOSED"
	// NoReplay refuses a repeat of a stream that has run once.
	NoReplay policy.Reason = "NO_REPLAY"
	// NotPermitted refuses a party that may see something but not do this to it.
	NotPermitted policy.Reason = "NOT_PERMITTED"
)
