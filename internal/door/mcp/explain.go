package mcp

import (
	"errors"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
	"github.com/postern/postern/pkg/policy"
)

// meta is what a program is told about a call, in a result's _meta or an error's data.
type meta struct {
	Reason   policy.Reason `json:"postern-reason,omitzero"`
	Rule     string        `json:"postern-rule,omitzero"`
	Approval string        `json:"postern-approval,omitzero"`
	Executed bool          `json:"postern-executed,omitzero"`
	Failure  string        `json:"postern-failure,omitzero"`
	Degraded bool          `json:"postern-degraded,omitzero"`
	Receipt  string        `json:"postern-receipt,omitzero"`
}

func resultMeta(r *call.Result) meta {
	return meta{Degraded: r.Degraded, Receipt: r.Receipt.String()}
}

func denialMeta(d *call.Denial) meta {
	return meta{Reason: d.Reason, Rule: d.Rule, Approval: d.ApprovalID, Executed: d.Executed, Receipt: d.Receipt.String()}
}

// explain returns what a model and what a program are told about a call that gave no result.
func explain(err error) (string, meta) {
	if d, ok := errors.AsType[*call.Denial](err); ok {
		return string(d.Reason) + ": " + strings.TrimSuffix(d.Message, ".") + ".\n" + nextStep(d), denialMeta(d)
	}
	f := call.AsFailure(err)
	return f.Message, meta{Failure: f.Code.String(), Receipt: f.Receipt.String()}
}

func nextStep(d *call.Denial) string {
	switch {
	case d.Pending():
		return "The call has not run. Tell the user that it waits for approval " + d.ApprovalID +
			". Once that is given, repeat the call with exactly the same arguments, and it will run once."
	case d.Reason == policy.OutcomeUnknown:
		return "The call may have run. Check its effect before you try again."
	case d.Executed:
		return "The call ran, but its result is withheld. Do not repeat it; tell the user."
	}
	switch d.Reason {
	case policy.InvalidArguments:
		return "The call did not run. Correct the arguments and try again."
	case policy.NeedsClarification:
		return "The call did not run. Ask the user what they want."
	case policy.RateLimited, policy.WriteConflict, policy.AuditUnavailable, call.PolicyUnconfirmed:
		return "The call did not run. Try again later."
	case policy.RequirementUnmet:
		return "The call did not run. Do what is required first, then try again."
	}
	return "The call did not run. Do not repeat it unchanged or work around the refusal; tell the user."
}

// rpcError is for the methods whose results cannot say that they failed.
func rpcError(err error) *mcpwire.Error {
	if e, ok := errors.AsType[*mcpwire.Error](err); ok {
		return e
	}
	text, about := explain(err)
	code := mcpwire.CodeInternal
	switch {
	case about.Reason == policy.InvalidArguments, about.Failure == codes.InvalidArgument.String():
		code = mcpwire.CodeInvalidParams
	case about.Reason != "":
		code = codeDenied
	}
	return &mcpwire.Error{Code: code, Message: text, Data: about}
}

// encodeAnswer encodes a response, or an error in its place if a service's JSON is invalid.
func encodeAnswer(m mcpwire.Outgoing) []byte {
	text, err := m.Encode()
	if err != nil {
		text, _ = mcpwire.Outgoing{ID: m.ID, Error: mcpwire.Errorf(mcpwire.CodeInternal, "the service answered with invalid JSON")}.Encode()
	}
	return text
}
