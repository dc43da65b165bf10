package grpc

import (
	"context"
	"errors"
	"io"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/wire"
	pb "github.com/postern/postern/proto/postern/v1"
)

// toolService reaches a server that implements postern.v1.ToolService.
type toolService struct {
	client pb.ToolServiceClient
	// streams is what the last listing said of StreamCall. It is never found
	// out by trying, since a second try could run a call twice.
	streams atomic.Bool
}

func newToolService(conn grpc.ClientConnInterface) *toolService {
	return &toolService{client: pb.NewToolServiceClient(conn)}
}

func (s *toolService) List(ctx context.Context, c *call.Call) ([]*call.Tool, error) {
	listed, err := s.client.ListTools(withHeaders(ctx, c), &pb.ListToolsRequest{})
	if err != nil {
		return nil, wire.ToolError(err)
	}
	s.streams.Store(listed.GetReportsProgress())
	tools := make([]*call.Tool, len(listed.GetTools()))
	for i, t := range listed.GetTools() {
		tools[i] = wire.ParseTool(t)
		tools[i].Method = nil
	}
	return tools, nil
}

func (s *toolService) Call(ctx context.Context, c *call.Call) (*call.Result, error) {
	ctx = withHeaders(ctx, c)
	if c.Emit != nil && s.streams.Load() {
		return s.stream(ctx, c)
	}
	var server peer.Peer
	answer, err := s.client.CallTool(ctx, wire.ToolRequest(c), grpc.Peer(&server))
	switch {
	case err == nil:
		return wire.ParseToolResult(answer), nil
	case server.Addr == nil:
		return nil, notSent(err)
	}
	return nil, wire.ToolError(err)
}

func (s *toolService) stream(ctx context.Context, c *call.Call) (*call.Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	events, err := s.client.StreamCall(ctx, &pb.StreamCallRequest{Call: wire.ToolRequest(c)})
	if err != nil {
		return nil, notSent(err)
	}
	for {
		event, err := events.Recv()
		switch {
		case errors.Is(err, io.EOF):
			return nil, call.Failf(codes.Internal, "the tool server ended its stream without a result")
		case err != nil:
			return nil, wire.ToolError(err)
		case event.GetResult() != nil:
			return wire.ParseToolResult(event.GetResult()), nil
		}
		if err := c.Emit(call.Event{Progress: wire.ParseProgress(event.GetProgress())}); err != nil {
			return nil, err
		}
	}
}

func withHeaders(ctx context.Context, c *call.Call) context.Context {
	if len(c.Headers) == 0 {
		return ctx
	}
	return metadata.NewOutgoingContext(ctx, metadata.MD(c.Headers))
}

// notSent is the failure of a call for which no stream could be opened.
func notSent(err error) *call.Failure {
	if s := status.Convert(err); s.Code() != codes.Unavailable {
		return &call.Failure{Code: s.Code(), Message: s.Message(), NotSent: true}
	}
	return call.Unsentf("the tool server is down; try again later")
}
