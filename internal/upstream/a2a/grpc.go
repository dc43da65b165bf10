package a2a

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"

	a2apb "github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/postern/postern/internal/a2awire"
	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/upstream/web"
	"github.com/postern/postern/internal/wire"
)

// overGRPC is the binding of lf.a2a.v1.A2AService.
type overGRPC struct{ conn *grpc.ClientConn }

func dialGRPC(address *url.URL) (binding, error) {
	security, port := insecure.NewCredentials(), "80"
	if address.Scheme == "https" {
		security, port = credentials.NewTLS(nil), "443"
	}
	conn, err := wire.Dial(net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), port)), security)
	if err != nil {
		return nil, fmt.Errorf("A2A agent %s: %w", address.Host, err)
	}
	return overGRPC{conn}, nil
}

func (b overGRPC) close() { _ = b.conn.Close() }

func (b overGRPC) exchange(ctx context.Context, r request, each func([]byte) error) error {
	in, out := a2awire.Messages(r.method)
	if err := a2awire.ToProto(a2awire.Encode(r.params), in); err != nil {
		return invalid(err)
	}
	ctx, cancel := context.WithCancel(metadata.NewOutgoingContext(ctx, metadata.MD(r.headers)))
	defer cancel()
	method := "/" + a2apb.A2AService_ServiceDesc.ServiceName + "/" + r.method
	stream, err := b.conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: a2awire.Streams(r.method)}, method)
	if err != nil {
		return notOpened(ctx, err)
	}
	if err := stream.SendMsg(in); err != nil && !errors.Is(err, io.EOF) { // after EOF, RecvMsg has the status
		return failure(err)
	}
	for {
		if err := stream.RecvMsg(out); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return failure(err)
		}
		text, err := a2awire.FromProto(out)
		if err != nil {
			return malformed("has a value that JSON cannot hold")
		}
		if err := each(text); err != nil || !a2awire.Streams(r.method) {
			return err
		}
	}
}

func notOpened(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return web.Unsent(ctx.Err())
	case status.Code(err) == codes.Unavailable:
		return call.Unsentf("the A2A agent cannot be reached")
	}
	return web.Unsent(wire.ToolError(err))
}

// failure keeps only the kind of an agent's error from its details, which
// clients could otherwise take for those of a denial.
func failure(err error) *call.Failure {
	f := wire.ToolError(err)
	kind, named := a2awire.KindIn(f.Details)
	if f.Details = nil; named {
		f.Details = append(f.Details, kind.Detail(nil))
		f.Answered = f.Answered || f.Code == codes.Internal
	}
	return f
}
