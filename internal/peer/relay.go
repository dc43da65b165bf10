package peer

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/wire"
	pb "github.com/postern/postern/proto/postern/v1"
)

// maxIdleRelays bounds the streams that a link keeps for later calls.
const maxIdleRelays = 256

// ErrTryAnother is the failure of a link that broke or drained before it had any
// effect. Another link may be tried.
var ErrTryAnother = call.Unsentf("the service's sidecar closed the connection before the call was sent")

// relay is a stream that carries one call at a time.
type relay struct {
	stream pb.PeerService_RelayClient
	ctx    context.Context
	stop   context.CancelCauseFunc
}

func (r *relay) cancel() { r.stop(nil) }

// Call sends c to the server, once.
func (l *Link) Call(ctx context.Context, c *call.Call) (*call.Result, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	r, err := l.takeRelay(ctx, c.More == nil)
	if err != nil {
		return nil, err
	}
	unwatch := context.AfterFunc(ctx, func() { r.stop(context.Cause(ctx)) })
	end, err := r.exchange(ctx, c)
	if unwatch() && err == nil && c.More == nil {
		l.keepRelay(r)
	} else {
		r.cancel()
	}
	if errors.Is(err, ErrTryAnother) {
		l.retire()
	}
	if err != nil {
		return nil, err
	}
	return wire.ParseRelayEnd(end)
}

// takeRelay returns an idle stream or a new one. A client stream needs a new
// one, which a draining server still serves: its messages could not be sent again.
func (l *Link) takeRelay(ctx context.Context, reuse bool) (*relay, error) {
	l.mu.Lock()
	if last := len(l.idle) - 1; reuse && last >= 0 {
		r := l.idle[last]
		l.idle = l.idle[:last]
		l.mu.Unlock()
		return r, nil
	}
	l.mu.Unlock()

	r := &relay{}
	r.ctx, r.stop = context.WithCancelCause(context.Background())
	defer context.AfterFunc(ctx, r.cancel)()
	var err error
	if r.stream, err = l.client.Relay(r.ctx); err == nil {
		if accepted, _ := r.stream.Header(); accepted != nil {
			return r, nil
		}
	}
	r.cancel()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	l.retire()
	return nil, ErrTryAnother
}

func (l *Link) keepRelay(r *relay) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.retired.Load() || len(l.idle) == maxIdleRelays {
		r.cancel()
		return
	}
	l.idle = append(l.idle, r)
}

// exchange sends c, passes on its events and returns the message that ends it.
func (r *relay) exchange(ctx context.Context, c *call.Call) (*pb.RelayResponse, error) {
	request := wire.RelayCall(c)
	if deadline, ok := ctx.Deadline(); ok {
		request.TimeoutNanos = max(int64(time.Until(deadline)), 1)
	}
	if err := r.stream.Send(request); errors.Is(err, io.EOF) && r.ctx.Err() == nil {
		return nil, ErrTryAnother
	} else if err != nil {
		return nil, r.broken(err)
	}
	if c.More != nil {
		go r.sendMessages(c.More)
	}
	for first := true; ; first = false {
		response, err := r.stream.Recv()
		if errors.Is(err, io.EOF) && first && c.More == nil {
			return nil, ErrTryAnother
		} else if err != nil {
			return nil, r.broken(err)
		}
		event, more := wire.ParseRelayEvent(response)
		if !more {
			return response, nil
		}
		if c.Emit != nil {
			if err := c.Emit(event); err != nil {
				return nil, err
			}
		}
	}
}

// sendMessages ends the stream's messages only if the caller did: a stream cut
// short must not look complete to the tool.
func (r *relay) sendMessages(more func() ([]byte, error)) {
	for {
		args, err := more()
		if errors.Is(err, io.EOF) {
			_ = r.stream.CloseSend() // always nil
			return
		} else if err != nil {
			r.stop(err)
			return
		}
		if r.stream.Send(&pb.RelayRequest{Arguments: args}) != nil {
			return // Recv has the cause
		}
	}
}

func (r *relay) broken(err error) error {
	if r.ctx.Err() != nil {
		return context.Cause(r.ctx)
	}
	s := status.Convert(err)
	if s.Code() == codes.ResourceExhausted {
		return call.Failf(s.Code(), "%s", s.Message())
	}
	return call.Failf(codes.Unavailable, "lost the service's sidecar in mid-call, so the tool may or may not have run: %s", s.Message())
}

// harmless turns the loss of the connection into ErrTryAnother, for a request that changes nothing.
func (l *Link) harmless(err error) error {
	if f, ok := errors.AsType[*call.Failure](err); ok && f.Code == codes.Unavailable && l.conn.GetState() != connectivity.Ready {
		l.retire()
		return ErrTryAnother
	}
	return err
}
