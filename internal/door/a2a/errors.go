package a2a

import (
	"errors"
	"maps"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/postern/postern/internal/a2awire"
	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/policy"
)

// refusal is the gate's denial of a request that A2A has an error of its own for.
type refusal struct {
	error
	kind a2awire.Kind
}

func (r refusal) Unwrap() error { return r.error }

// refuse has the gate record that r cannot be decoded. If why wraps one of the
// SDK's errors, the caller gets that kind.
func (d *Door) refuse(r *request, why error) error {
	denial := d.gate.Refuse(&r.Call, why)
	if kind := a2awire.KindOf(why); !errors.Is(kind.Err, a2a.ErrInternalError) {
		return refusal{denial, kind}
	}
	return denial
}

// describe returns an error's status, which is the one that any gRPC caller
// would get together with A2A's name for it, and its kind.
func describe(err error) (*spb.Status, a2awire.Kind) {
	s := status.Convert(wire.Status(err)).Proto()
	d, denied := errors.AsType[*call.Denial](err)
	if !denied {
		kind, named := a2awire.KindIn(s.GetDetails())
		if !named && codes.Code(s.GetCode()) == codes.InvalidArgument {
			kind = a2awire.KindOf(a2a.ErrInvalidParams)
		}
		s.Details = []*anypb.Any{kind.Detail(nil)}
		return s, kind
	}
	kind := denialKind(d, codes.Code(s.GetCode()))
	if r, ok := errors.AsType[refusal](err); ok {
		kind, s.Code = r.kind, int32(r.kind.GRPC)
	}
	// The SDKs show an application only A2A's own detail, and Python's sometimes only the message.
	s.Message = string(d.Reason) + ": " + s.GetMessage()
	if d.ApprovalID != "" && !strings.Contains(s.GetMessage(), d.ApprovalID) {
		s.Message += " (approval " + d.ApprovalID + ")"
	}
	s.Details = append(s.Details, kind.Detail(denialMetadata(d, s)))
	return s, kind
}

func denialKind(d *call.Denial, code codes.Code) a2awire.Kind {
	switch {
	case d.Reason == policy.ToolNotFound, code == codes.InvalidArgument:
		return a2awire.KindOf(a2a.ErrInvalidParams)
	case code == codes.Unauthenticated:
		return a2awire.KindOf(a2a.ErrUnauthenticated)
	}
	return a2awire.KindOf(a2a.ErrUnauthorized)
}

func denialMetadata(d *call.Denial, s *spb.Status) map[string]string {
	metadata := map[string]string{"reason": string(d.Reason)}
	for _, detail := range s.GetDetails() {
		var info errdetails.ErrorInfo
		if detail.UnmarshalTo(&info) == nil {
			maps.Copy(metadata, info.GetMetadata())
		}
	}
	return metadata
}
