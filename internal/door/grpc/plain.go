package grpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/transcode"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
)

const maxCachedMethods = 1024

// plain takes every call that is not for one of Postern's own services.
type plain struct {
	gate   call.Gate
	codecs *lru.Cache[*call.Method, *transcode.Method]
}

func plainOptions(gate call.Gate) []grpc.ServerOption {
	codecs, _ := lru.New[*call.Method, *transcode.Method](maxCachedMethods) // fails only for a size below one
	p := &plain{gate, codecs}
	return []grpc.ServerOption{grpc.UnknownServiceHandler(p.handle), grpc.ForceServerCodecV2(transcode.GRPCCodec())}
}

// screenPath refuses the paths that gRPC would turn away before any handler, and so
// with no record. Only the connection that sent one waits for that record.
func screenPath(ctx context.Context, gate call.Gate, path string) error {
	if rest, rooted := strings.CutPrefix(path, "/"); rooted && strings.Contains(rest, "/") {
		return nil
	}
	c := &call.Call{}
	if err := identify(ctx, gate, c); err != nil {
		return err
	}
	return gate.Refuse(c, badPath(path))
}

func badPath(path string) error {
	return fmt.Errorf("the path %.128q is not of the form /pkg.Service/Method", path)
}

// plainCall is one call on a generated stub.
type plainCall struct {
	call.Call
	gate   call.Gate
	stream grpc.ServerStream
	method *call.Method
	codecs *transcode.Method
}

func (p *plain) handle(_ any, stream grpc.ServerStream) error {
	c := &plainCall{gate: p.gate, stream: stream}
	err := p.route(stream.Context(), c)
	if err == nil {
		err = c.run()
	}
	if err == nil {
		return nil
	}
	stream.SetTrailer(errorTrailers(err))
	return plainStatus(err)
}

// plainStatus gives a hidden or missing method the code that stubs expect.
func plainStatus(err error) error {
	if d, ok := errors.AsType[*call.Denial](err); !ok || d.Reason != policy.ToolNotFound && d.Reason != policy.NotAdvertised {
		return wire.Status(err)
	}
	s := status.Convert(wire.Status(err)).Proto()
	s.Code = int32(codes.Unimplemented)
	return status.ErrorProto(s)
}

// route finds the method that c's path names, character for character.
func (p *plain) route(ctx context.Context, c *plainCall) error {
	path, _ := grpc.Method(ctx)
	service, method, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	c.Tool = service + "." + method
	if err := identify(ctx, p.gate, &c.Call); err != nil {
		return err
	}
	if !protoreflect.FullName(service).IsValid() || !protoreflect.Name(method).IsValid() {
		return c.refuse(badPath(path))
	}
	if kind := metadata.ValueFromIncomingContext(ctx, "content-type"); !isProtobuf(kind) {
		return c.refuse(errors.New("the content type must be application/grpc or application/grpc+proto"))
	}
	tool, err := p.gate.Find(ctx, &c.Call)
	if err != nil {
		return err
	}
	c.Service, c.method = tool.Service, tool.Method
	if c.codecs, err = p.codecsOf(tool); err != nil {
		return c.refuse(err)
	}
	return nil
}

func isProtobuf(contentType []string) bool {
	return len(contentType) == 1 && (contentType[0] == "application/grpc" || contentType[0] == "application/grpc+proto")
}

func (p *plain) codecsOf(tool *call.Tool) (*transcode.Method, error) {
	if tool.Method == nil {
		return nil, errors.New("this tool is not a gRPC method; use CallTool")
	}
	if codecs, ok := p.codecs.Get(tool.Method); ok {
		return codecs, nil
	}
	codecs, err := transcode.Load(tool.Method.Descriptors, tool.Name)
	if err == nil {
		p.codecs.Add(tool.Method, codecs)
	}
	return codecs, err
}

func (c *plainCall) refuse(why error) error { return c.gate.Refuse(&c.Call, why) }

func (c *plainCall) run() (err error) {
	if c.Emit = c.emit; c.method.ClientStreams {
		c.More = c.next
	} else if c.Args, err = c.only(); err != nil {
		return err
	}
	result, err := c.gate.Call(c.stream.Context(), &c.Call)
	if err != nil {
		return err
	}
	if !c.method.ServerStreams {
		if err := c.send(result.Structured); err != nil {
			f := *call.AsFailure(err)
			f.Receipt = result.Receipt
			return &f
		}
	}
	md := trailers(result.Trailers, result.Receipt)
	if result.Degraded {
		md.Set(call.HeaderDegraded, "true")
	}
	c.stream.SetTrailer(md)
	return nil
}

// next returns the caller's next message as JSON, or io.EOF.
func (c *plainCall) next() ([]byte, error) {
	request := &transcode.Received{Codec: c.codecs.Request}
	err := c.stream.RecvMsg(request)
	switch code := status.Code(err); {
	case err == nil && request.Err == nil:
		return request.JSON, nil
	case err == nil:
		return nil, c.refuse(request.Err)
	case errors.Is(err, io.EOF):
		return nil, io.EOF
	case code == codes.Canceled || code == codes.DeadlineExceeded || code == codes.Unavailable:
		return nil, call.Failf(code, "the caller has gone")
	}
	// It was too large or badly framed, and gRPC has told the caller so.
	return nil, c.refuse(errors.New(status.Convert(err).Message()))
}

// only returns the one message of a call that is not a client stream.
func (c *plainCall) only() ([]byte, error) {
	args, err := c.next()
	if errors.Is(err, io.EOF) {
		return nil, c.refuse(errors.New("this method takes one message, and got none"))
	} else if err != nil {
		return nil, err
	}
	if _, err = c.next(); err == nil {
		return nil, c.refuse(errors.New("this method takes one message, and got a second"))
	} else if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return args, nil
}

func (c *plainCall) emit(e call.Event) error {
	switch {
	case e.Message != nil && c.method.ServerStreams:
		return c.send(e.Message)
	case e.Headers != nil:
		_ = c.stream.SendHeader(metadata.MD(e.Headers.Unreserved())) // if the caller has gone, its context says so
	}
	return nil
}

func (c *plainCall) send(message []byte) error {
	data, err := c.codecs.Response.RedactedToWire(message)
	if err != nil {
		return call.Failf(codes.Internal, "the tool ran, but its result does not fit the method's response: %v", err)
	}
	if err := c.stream.SendMsg(transcode.Encoded(data)); err != nil {
		return call.Failf(status.Code(err), "the caller has gone")
	}
	return nil
}

func trailers(own call.Headers, receipt audit.Receipt) metadata.MD {
	md := metadata.MD{}
	maps.Copy(md, own.Unreserved())
	if receipt != (audit.Receipt{}) {
		md.Set(call.HeaderReceipt, receipt.String())
	}
	return md
}

func errorTrailers(err error) metadata.MD {
	d, denied := errors.AsType[*call.Denial](err)
	if !denied {
		f := call.AsFailure(err)
		return trailers(f.Trailers, f.Receipt)
	}
	md := trailers(nil, d.Receipt)
	if d.ApprovalID != "" {
		md.Set(call.HeaderApprovalID, d.ApprovalID)
	}
	return md
}
