package grpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/transcode"
	"github.com/postern/postern/internal/wire"
)

// exchange is one call of a plain method.
type exchange struct {
	*call.Call
	method *method
	codecs *transcode.Method
	stream grpc.ClientStream
	// ended says that the server's own status has arrived.
	ended atomic.Bool
	// aborted is why the caller's messages stopped short, if they did.
	aborted atomic.Pointer[error]
}

func (p *plain) Call(ctx context.Context, c *call.Call) (*call.Result, error) {
	x, request, err := p.prepare(c)
	if err != nil {
		return nil, &call.Failure{Code: codes.InvalidArgument, Message: err.Error(), NotSent: true}
	}
	ctx, cancel := context.WithCancel(context.WithValue(ctx, trailerWatcher{}, &x.ended))
	defer cancel()
	ctx = metadata.NewOutgoingContext(ctx, metadata.MD(c.ToolHeaders()))
	if x.stream, err = p.conn.NewStream(ctx, &x.method.StreamDesc, x.codecs.Path, grpc.ForceCodecV2(transcode.GRPCCodec())); err != nil {
		return nil, notSent(err)
	}
	if x.method.ClientStreams {
		go x.sendAll(cancel)
	} else {
		_ = x.stream.SendMsg(request) // a failure shows in RecvMsg
	}
	result, err := x.receive()
	if cause := x.aborted.Load(); cause != nil {
		return nil, *cause
	}
	return result, err
}

func (p *plain) prepare(c *call.Call) (x *exchange, request transcode.Encoded, err error) {
	x = &exchange{Call: c, method: p.current.Load().byName[c.Tool]}
	switch {
	case x.method == nil:
		return nil, nil, errors.New("the tool server no longer has this method")
	case x.method.ClientStreams != (c.More != nil) || x.method.ServerStreams && c.Emit == nil:
		return nil, nil, fmt.Errorf("%s must be called with its own gRPC stub", c.Tool)
	}
	if x.codecs, err = x.method.load(); err == nil && c.More == nil {
		request, err = x.codecs.Request.ToWire(c.Args)
	}
	return x, request, err
}

// sendAll forwards a client stream. If that stops short the call is cancelled,
// so that the server cannot take a part for the whole.
func (x *exchange) sendAll(cancel context.CancelFunc) {
	for {
		request, err := x.nextRequest()
		switch {
		case errors.Is(err, io.EOF):
			_ = x.stream.CloseSend() // a failure shows in RecvMsg
			return
		case err != nil:
			x.aborted.Store(&err)
			cancel()
			return
		case x.stream.SendMsg(request) != nil:
			return
		}
	}
}

func (x *exchange) nextRequest() (transcode.Encoded, error) {
	args, err := x.More()
	if err != nil {
		return nil, err
	}
	request, err := x.codecs.Request.ToWire(args)
	if err != nil {
		return nil, call.Failf(codes.InvalidArgument, "%v", err)
	}
	return request, nil
}

func (x *exchange) receive() (*call.Result, error) {
	if err := x.relayHeaders(); err != nil {
		return nil, err
	}
	response := &transcode.Received{Codec: x.codecs.Response}
	for {
		err := x.stream.RecvMsg(response)
		switch {
		case errors.Is(err, io.EOF):
			return &call.Result{Trailers: x.trailers()}, nil
		case err != nil:
			return nil, x.failure(err)
		case response.Err != nil:
			return nil, &call.Failure{Code: codes.Internal, Answered: !x.method.ServerStreams,
				Message: "the tool ran, but its response does not fit the descriptors that its sidecar has: " + response.Err.Error()}
		case !x.method.ServerStreams:
			return &call.Result{Structured: response.JSON, Trailers: x.trailers()}, nil
		}
		if err := x.Emit(call.Event{Message: response.JSON}); err != nil {
			return nil, err
		}
	}
}

// relayHeaders passes on the response headers. A stream's caller may be waiting
// for them, even if there is nothing in them.
func (x *exchange) relayHeaders() error {
	if x.Emit == nil {
		return nil
	}
	received, _ := x.stream.Header() // a failure shows in RecvMsg
	switch headers := call.Headers(received).Unreserved(); {
	case headers != nil:
		return x.Emit(call.Event{Headers: headers})
	case received != nil && (x.method.ClientStreams || x.method.ServerStreams):
		return x.Emit(call.Event{Headers: call.Headers{}})
	}
	return nil
}

func (x *exchange) trailers() call.Headers { return call.Headers(x.stream.Trailer()).Unreserved() }

// failure does not take a server's word that a call is over when it says only
// that time ran out, since its handler may still be at work.
func (x *exchange) failure(err error) *call.Failure {
	f := wire.ToolError(err)
	f.Answered = x.ended.Load() && f.Code != codes.DeadlineExceeded && f.Code != codes.Canceled
	f.Trailers = x.trailers()
	return f
}

// trailerWatcher tells a server's status from one that gRPC makes up for a lost
// connection, which may have the same code. It sets the flag in a call's context.
type trailerWatcher struct{}

func (trailerWatcher) HandleRPC(ctx context.Context, event stats.RPCStats) {
	if _, ok := event.(*stats.InTrailer); ok {
		if ended, ok := ctx.Value(trailerWatcher{}).(*atomic.Bool); ok {
			ended.Store(true)
		}
	}
}

func (trailerWatcher) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (trailerWatcher) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (trailerWatcher) HandleConn(context.Context, stats.ConnStats)                       {}
