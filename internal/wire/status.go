package wire

import (
	"errors"
	"slices"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
)

// Domain marks the google.rpc.ErrorInfo of a denial.
const Domain = "postern"

// denialCodes holds the reasons whose code is not PERMISSION_DENIED.
var denialCodes = map[policy.Reason]codes.Code{
	policy.ToolNotFound:       codes.NotFound,
	policy.UserRequired:       codes.Unauthenticated,
	policy.InvalidArguments:   codes.InvalidArgument,
	policy.KeyRequired:        codes.InvalidArgument,
	policy.KeyReused:          codes.InvalidArgument,
	policy.RateLimited:        codes.ResourceExhausted,
	policy.AuditUnavailable:   codes.Unavailable,
	policy.NeedsClarification: codes.FailedPrecondition,
	policy.ApprovalPending:    codes.FailedPrecondition,
	policy.ApprovalExpired:    codes.FailedPrecondition,
	policy.RequirementUnmet:   codes.FailedPrecondition,
	policy.WriteConflict:      codes.Aborted,
	call.StoreUnavailable:     codes.Unavailable,
	call.PolicyUnconfirmed:    codes.Unavailable,
	call.ApprovalNotFound:     codes.NotFound,
	call.ApprovalChanged:      codes.FailedPrecondition,
	call.ApprovalClosed:       codes.FailedPrecondition,
	call.NoReplay:             codes.FailedPrecondition,
	policy.OutcomeUnknown:     codes.Unknown,
}

// Status turns a Handler's error into the gRPC status that a caller gets.
func Status(err error) error {
	if err == nil {
		return nil
	}
	d, denied := errors.AsType[*call.Denial](err)
	if !denied {
		f := call.AsFailure(err)
		return status.ErrorProto(&spb.Status{Code: int32(f.Code), Message: valid(f.Message), Details: f.Details})
	}
	code, special := denialCodes[d.Reason]
	if !special {
		code = codes.PermissionDenied
	}
	s := status.New(code, valid(d.Message))
	if detailed, err := s.WithDetails(errorInfo(d)); err == nil {
		s = detailed
	}
	return s.Err()
}

func errorInfo(d *call.Denial) *errdetails.ErrorInfo {
	metadata := map[string]string{}
	if d.Rule != "" {
		metadata["rule"] = d.Rule
	}
	if d.ApprovalID != "" {
		metadata["approval_id"] = d.ApprovalID
	}
	if d.Executed {
		metadata["executed"] = "true"
	}
	if d.Receipt != (audit.Receipt{}) {
		metadata["receipt"] = d.Receipt.String()
	}
	return &errdetails.ErrorInfo{Domain: Domain, Reason: string(d.Reason), Metadata: metadata}
}

// ParseStatus is the reverse of Status, for an error that a sidecar gave.
func ParseStatus(err error) error {
	if err == nil {
		return nil
	}
	s := status.Convert(err).Proto()
	for _, detail := range s.GetDetails() {
		if info := denialInfo(detail); info != nil {
			metadata := info.GetMetadata()
			receipt, _ := audit.ParseReceipt(metadata["receipt"]) // many denials have none
			return &call.Denial{
				Reason: policy.Reason(info.GetReason()), Rule: metadata["rule"], Message: s.GetMessage(),
				Executed: metadata["executed"] == "true", ApprovalID: metadata["approval_id"], Receipt: receipt,
			}
		}
	}
	return &call.Failure{Code: codes.Code(s.GetCode()), Message: s.GetMessage(), Details: s.GetDetails()}
}

// localCodes are those that gRPC itself gives when it loses track of a call.
var localCodes = []codes.Code{codes.Canceled, codes.DeadlineExceeded, codes.Internal, codes.ResourceExhausted, codes.Unavailable}

// ToolError is the Failure for an error that a gRPC tool server gave, or that
// came in place of its answer. A tool server cannot pass its error off as the
// gate's denial: details in Postern's domain are dropped.
func ToolError(err error) *call.Failure {
	s := status.Convert(err)
	return &call.Failure{
		Code: s.Code(), Message: s.Message(), Answered: !slices.Contains(localCodes, s.Code()),
		Details: slices.DeleteFunc(s.Proto().GetDetails(), func(d *anypb.Any) bool { return denialInfo(d) != nil }),
	}
}

func denialInfo(detail *anypb.Any) *errdetails.ErrorInfo {
	info := &errdetails.ErrorInfo{}
	if detail.UnmarshalTo(info) != nil || info.GetDomain() != Domain {
		return nil
	}
	return info
}
