package telemetry

import (
	"errors"
	"slices"

	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
)

const (
	// otherReason stands for a reason that this version does not know. Another sidecar may send any text as one.
	otherReason policy.Reason = "OTHER"
	// cancelled is the outcome of a call that its caller gave up, which is no fault of the service.
	cancelled = "cancelled"
)

// denialReasons and outcomes are all the values that those labels take.
var (
	denialReasons = []policy.Reason{
		policy.CallerNotRegistered, policy.CallerDisabled, policy.ServiceNotRegistered, policy.ServiceDisabled,
		policy.SubjectMismatch, policy.OriginMismatch, policy.UserRequired, policy.UserNotAllowed, policy.NeedsClarification,
		policy.ContractInvalid, policy.ToolNotFound, policy.NotAdvertised, policy.NotGranted, policy.DefinitionChanged,
		policy.InvalidArguments, policy.OutOfScope, policy.RateLimited, policy.KeyRequired, policy.RuleDenied, policy.RuleError,
		policy.NoRule, policy.CannotAsk, policy.AuditUnavailable, policy.ResultRefused, policy.ApprovalExpired, policy.Rejected,
		policy.SelfApproval, policy.KeyReused, policy.OutcomeUnknown, policy.RequirementUnmet, policy.WriteConflict,
		call.StoreUnavailable, call.ApprovalNotFound, call.ApprovalChanged, call.ApprovalClosed, call.NoReplay, call.NotPermitted,
		call.PolicyUnconfirmed, otherReason,
	}
	outcomes = []string{audit.OutcomeOK, audit.OutcomeToolError, audit.OutcomeDegraded, audit.OutcomeFailed, cancelled}
)

// ending is how a call ended. A call that was neither denied nor held counts as allowed, and has an outcome.
type ending struct {
	decision string
	reason   policy.Reason
	rule     string
	outcome  string
	code     codes.Code
}

func endingOf(result *call.Result, err error) ending {
	if err == nil {
		return ending{decision: audit.Allow, outcome: resultOutcome(result)}
	}
	d, denied := errors.AsType[*call.Denial](err)
	switch {
	case !denied:
		f := call.AsFailure(err)
		return ending{decision: audit.Allow, outcome: failureOutcome(f), code: f.Code}
	case d.Pending():
		return ending{decision: audit.Ask, reason: d.Reason, rule: d.Rule}
	case slices.Contains(denialReasons, d.Reason):
		return ending{decision: audit.Deny, reason: d.Reason, rule: d.Rule}
	}
	return ending{decision: audit.Deny, reason: otherReason}
}

func resultOutcome(r *call.Result) string {
	switch {
	case r.Degraded:
		return audit.OutcomeDegraded
	case r.IsError:
		return audit.OutcomeToolError
	}
	return audit.OutcomeOK
}

func failureOutcome(f *call.Failure) string {
	switch {
	case f.Answered:
		return audit.OutcomeToolError
	case f.Code == codes.Canceled:
		return cancelled
	}
	return audit.OutcomeFailed
}
