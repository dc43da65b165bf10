package call

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
)

// Denial is a gate's answer that a call may not run, or not yet, or that its
// result may not be seen. All of it is fit for the caller.
type Denial struct {
	Reason        policy.Reason
	Rule, Message string
	// Executed says that the tool had already run.
	Executed bool
	// ApprovalID names the approval that the call waits for, or that ended it.
	ApprovalID string
	Receipt    audit.Receipt
}

// Deny is the policy's denial, less what only the audit log may hold.
func Deny(d *policy.Denial) *Denial {
	return &Denial{Reason: d.Reason, Rule: d.Rule, Message: d.Message}
}

func (d *Denial) Error() string { return string(d.Reason) + ": " + d.Message }

// Pending reports whether the call waits for approval.
func (d *Denial) Pending() bool { return d.Reason == policy.ApprovalPending }

// Failure is an error of the tool server, or of the way to it.
type Failure struct {
	Code    codes.Code
	Message string
	// Details and Trailers are those of a gRPC tool server's status.
	Details  []*anypb.Any
	Trailers Headers
	Receipt  audit.Receipt
	// NotSent is set only when the tool server cannot have seen the call.
	NotSent bool
	// Answered is set only when the tool server itself gave this error, so
	// that the call is known to be over. With neither, its outcome is unknown.
	Answered bool
}

// Failf makes a Failure whose outcome is unknown.
func Failf(code codes.Code, format string, args ...any) *Failure {
	return &Failure{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Unsentf makes the Failure of a call that could not be sent.
func Unsentf(format string, args ...any) *Failure {
	return &Failure{Code: codes.Unavailable, Message: fmt.Sprintf(format, args...), NotSent: true}
}

func (f *Failure) Error() string { return f.Message }

// AsFailure gives any error that is not a Denial the form that a caller may see.
func AsFailure(err error) *Failure {
	if f, ok := errors.AsType[*Failure](err); ok {
		return f
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return Failf(codes.DeadlineExceeded, "the call ran out of time")
	case errors.Is(err, context.Canceled):
		return Failf(codes.Canceled, "the call was cancelled")
	}
	return Failf(codes.Internal, "the sidecar failed; its log has the cause")
}

// Incomplete comes with a list of every service's tools, and says for each
// service that is missing from it why.
type Incomplete map[string]error

func (e Incomplete) Error() string {
	var parts []string
	for _, service := range slices.Sorted(maps.Keys(e)) {
		parts = append(parts, service+": "+e[service].Error())
	}
	return strings.Join(parts, "; ")
}
