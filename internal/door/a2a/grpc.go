package a2a

import (
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
	a2apb "github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/postern/postern/internal/a2awire"
	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/authn"
)

// Register serves lf.a2a.v1.A2AService on a gRPC port.
func (d *Door) Register(port grpc.ServiceRegistrar) {
	generated := a2apb.A2AService_ServiceDesc
	service := &grpc.ServiceDesc{ServiceName: generated.ServiceName, HandlerType: (*any)(nil), Metadata: generated.Metadata}
	for _, m := range generated.Methods {
		service.Streams = append(service.Streams, d.describeMethod(m.MethodName))
	}
	for _, m := range generated.Streams {
		service.Streams = append(service.Streams, d.describeMethod(m.StreamName))
	}
	port.RegisterService(service, d)
}

func (d *Door) describeMethod(method string) grpc.StreamDesc {
	return grpc.StreamDesc{StreamName: method, ServerStreams: a2awire.Streams(method), Handler: func(_ any, stream grpc.ServerStream) error {
		in, out := a2awire.Messages(method)
		r := &request{method: method, send: func(text []byte) error { return sendAs(stream, text, out.ProtoReflect().New().Interface()) }}
		err := d.serveGRPC(stream, r, in)
		if stream.SetTrailer(metadata.MD(r.outcome)); err == nil {
			return nil
		}
		s, _ := describe(err)
		return status.ErrorProto(s)
	}}
}

func (d *Door) serveGRPC(stream grpc.ServerStream, r *request, in proto.Message) (err error) {
	ctx := stream.Context()
	r.Peer, _ = authn.PeerFrom(ctx) // the agent port has none
	headers, _ := metadata.FromIncomingContext(ctx)
	r.interfaces = func() []*a2a.AgentInterface {
		return []*a2a.AgentInterface{grpcInterface(strings.Join(headers[":authority"], ""), r.Service)}
	}
	switch r.params, err = receive(stream, in); {
	case slices.Contains([]codes.Code{codes.Canceled, codes.DeadlineExceeded, codes.Unavailable}, status.Code(err)):
		return call.Failf(status.Code(err), "the caller has gone")
	case err != nil:
		_ = r.ReadHeaders(headers) // for the record of the refusal
		return d.refuse(r, err)
	}
	result, err := d.serve(ctx, r, headers)
	if result == nil {
		return err
	}
	return r.send(result)
}

// receive returns the request's message as JSON.
func receive(stream grpc.ServerStream, in proto.Message) ([]byte, error) {
	if err := stream.RecvMsg(in); err != nil {
		return nil, err
	}
	params, err := a2awire.FromProto(in)
	if err != nil {
		return nil, err
	}
	return params, a2awire.CheckNumbers(params) // the caller's own library may have rounded it
}

func sendAs(stream grpc.ServerStream, text []byte, m proto.Message) error {
	if err := a2awire.ToProto(text, m); err != nil {
		return a2awire.KindOf(a2a.ErrInvalidAgentResponse).Failf("the call ran, but its result cannot be sent: %v", err)
	}
	return stream.SendMsg(m)
}
