package a2awire

import (
	"errors"
	"fmt"
	"slices"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/postern/postern/internal/call"
)

// Kind is one of A2A's errors, as each binding has it.
type Kind struct {
	Err     error
	JSONRPC int
	GRPC    codes.Code
}

// kinds starts with the kind of any other error.
var kinds = []Kind{
	{a2a.ErrInternalError, -32603, codes.Internal},
	{a2a.ErrInvalidParams, -32602, codes.InvalidArgument},
	{a2a.ErrUnauthenticated, -31401, codes.Unauthenticated},
	{a2a.ErrUnauthorized, -31403, codes.PermissionDenied},
	{a2a.ErrMethodNotFound, -32601, codes.Unimplemented},
	{a2a.ErrParseError, -32700, codes.InvalidArgument},
	{a2a.ErrInvalidRequest, -32600, codes.InvalidArgument},
	{a2a.ErrTaskNotFound, -32001, codes.NotFound},
	{a2a.ErrUnsupportedOperation, -32004, codes.FailedPrecondition},
	{a2a.ErrTaskNotCancelable, -32002, codes.FailedPrecondition},
	{a2a.ErrPushNotificationNotSupported, -32003, codes.FailedPrecondition},
	{a2a.ErrUnsupportedContentType, -32005, codes.InvalidArgument},
	{a2a.ErrInvalidAgentResponse, -32006, codes.Internal},
	{a2a.ErrExtendedCardNotConfigured, -32007, codes.FailedPrecondition},
	{a2a.ErrExtensionSupportRequired, -32008, codes.FailedPrecondition},
	{a2a.ErrVersionNotSupported, -32009, codes.FailedPrecondition},
}

func kindWhere(is func(Kind) bool) Kind { return kinds[max(slices.IndexFunc(kinds, is), 0)] }

// KindOf returns the kind of one of the SDK's errors, or of an error that wraps one.
func KindOf(err error) Kind { return kindWhere(func(k Kind) bool { return errors.Is(err, k.Err) }) }

// KindOfJSONRPC returns the kind that has this JSON-RPC code.
func KindOfJSONRPC(code int) Kind { return kindWhere(func(k Kind) bool { return k.JSONRPC == code }) }

// KindIn returns the kind that the details of a status name, if they name one.
func KindIn(details []*anypb.Any) (Kind, bool) {
	for _, detail := range details {
		var info errdetails.ErrorInfo
		if detail.UnmarshalTo(&info) == nil && info.GetDomain() == a2a.ProtocolDomain {
			return kindWhere(func(k Kind) bool { return a2a.ErrorReason(k.Err) == info.GetReason() }), true
		}
	}
	return kinds[0], false
}

// Detail is the google.rpc.ErrorInfo by which clients know the kind.
func (k Kind) Detail(metadata map[string]string) *anypb.Any {
	detail, _ := anypb.New(&errdetails.ErrorInfo{Domain: a2a.ProtocolDomain, Reason: a2a.ErrorReason(k.Err), Metadata: metadata}) // its text is UTF-8
	return detail
}

// Failf makes a failure of this kind, whose outcome is unknown.
func (k Kind) Failf(format string, args ...any) *call.Failure {
	return &call.Failure{Code: k.GRPC, Message: fmt.Sprintf(format, args...), Details: []*anypb.Any{k.Detail(nil)}}
}

// Unsentf makes the failure of a call that is not passed to the agent. Its kind is that of err.
func Unsentf(err error, format string, args ...any) *call.Failure {
	f := KindOf(err).Failf(format, args...)
	f.NotSent = true
	return f
}
