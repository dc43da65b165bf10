package wire

import (
	"errors"

	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

// RelayCall encodes the start of c for the leg between sidecars.
func RelayCall(c *call.Call) *pb.RelayRequest {
	return &pb.RelayRequest{
		Service: c.Service, Tool: c.Tool, Arguments: c.Args, Options: Options(c.Options), CallId: c.ID,
		ApprovalId: c.Approval, Headers: headers(c.Headers), ClientStreams: c.More != nil, WantsEvents: c.Emit != nil,
	}
}

// ParseRelayCall decodes the start of a call. The door adds More, Emit and Peer.
func ParseRelayCall(m *pb.RelayRequest) *call.Call {
	return &call.Call{
		ID: m.GetCallId(), Service: m.GetService(), Tool: m.GetTool(), Args: m.GetArguments(),
		Options: ParseOptions(m.GetOptions()), Approval: m.GetApprovalId(), Headers: parseHeaders(m.GetHeaders()),
	}
}

// RelayEvent encodes e.
func RelayEvent(e call.Event) *pb.RelayResponse {
	switch {
	case e.Progress != nil:
		return &pb.RelayResponse{Progress: Progress(e.Progress)}
	case e.Message != nil:
		return &pb.RelayResponse{Message: e.Message}
	}
	return &pb.RelayResponse{Headers: &pb.RelayHeaders{Headers: headers(e.Headers)}}
}

// ParseRelayEvent decodes m, and reports false if m is the end of the call.
func ParseRelayEvent(m *pb.RelayResponse) (call.Event, bool) {
	switch {
	case m.GetProgress() != nil:
		return call.Event{Progress: ParseProgress(m.GetProgress())}, true
	case m.GetMessage() != nil:
		return call.Event{Message: m.GetMessage()}, true
	case m.GetHeaders() != nil:
		if h := parseHeaders(m.GetHeaders().GetHeaders()); h != nil {
			return call.Event{Headers: h}, true
		}
		return call.Event{Headers: call.Headers{}}, true
	}
	return call.Event{}, false
}

// RelayEnd encodes what a Handler's Call returned.
func RelayEnd(r *call.Result, err error) *pb.RelayResponse {
	if err == nil {
		return &pb.RelayResponse{Result: &pb.RelayResult{
			Structured: r.Structured, Content: r.Content, IsError: r.IsError, Degraded: r.Degraded,
			Receipt: receipt(r.Receipt), Trailers: headers(r.Trailers),
		}}
	}
	if d, ok := errors.AsType[*call.Denial](err); ok {
		return &pb.RelayResponse{Denial: &pb.RelayDenial{
			Reason: string(d.Reason), Rule: d.Rule, Message: valid(d.Message), Executed: d.Executed,
			ApprovalId: d.ApprovalID, Receipt: receipt(d.Receipt),
		}}
	}
	f := call.AsFailure(err)
	return &pb.RelayResponse{Failure: &pb.RelayFailure{
		Code: uint32(f.Code), Message: valid(f.Message), Details: f.Details, Answered: f.Answered,
		Receipt: receipt(f.Receipt), Trailers: headers(f.Trailers),
	}}
}

// ParseRelayEnd is the reverse of RelayEnd.
func ParseRelayEnd(m *pb.RelayResponse) (*call.Result, error) {
	if r := m.GetResult(); r != nil {
		return &call.Result{
			Structured: r.GetStructured(), Content: r.GetContent(), IsError: r.GetIsError(), Degraded: r.GetDegraded(),
			Receipt: parseReceipt(r.GetReceipt()), Trailers: parseHeaders(r.GetTrailers()),
		}, nil
	}
	if d := m.GetDenial(); d != nil {
		return nil, &call.Denial{
			Reason: policy.Reason(d.GetReason()), Rule: d.GetRule(), Message: d.GetMessage(), Executed: d.GetExecuted(),
			ApprovalID: d.GetApprovalId(), Receipt: parseReceipt(d.GetReceipt()),
		}
	}
	f := m.GetFailure()
	if codes.Code(f.GetCode()) == codes.OK {
		return nil, call.Failf(codes.Internal, "the service's sidecar gave an answer that this one cannot read")
	}
	return nil, &call.Failure{
		Code: codes.Code(f.GetCode()), Message: f.GetMessage(), Details: f.GetDetails(), Answered: f.GetAnswered(),
		Receipt: parseReceipt(f.GetReceipt()), Trailers: parseHeaders(f.GetTrailers()),
	}
}

func headers(h call.Headers) []*pb.Header {
	var list []*pb.Header
	for name, values := range h {
		m := &pb.Header{Name: valid(name)}
		for _, value := range values {
			m.Values = append(m.Values, []byte(value))
		}
		list = append(list, m)
	}
	return list
}

func parseHeaders(list []*pb.Header) call.Headers {
	if len(list) == 0 {
		return nil
	}
	h := make(call.Headers, len(list))
	for _, m := range list {
		for _, value := range m.GetValues() {
			h[m.GetName()] = append(h[m.GetName()], string(value))
		}
	}
	return h.Unreserved()
}
