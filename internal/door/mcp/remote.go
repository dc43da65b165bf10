package mcp

import (
	"context"
	"errors"
	"io"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

// unreadable stands for arguments that the sidecar must refuse, as it is not JSON.
const unreadable = "unreadable"

// Remote is the Gate of a sidecar that is reached at its agent port.
type Remote struct {
	Sidecar pb.ToolServiceClient
	// UserToken gives the token for each request, or "" to leave that to the
	// client. It is asked each time, since a client outlasts a token.
	UserToken func() (string, error)
}

// List returns the tools that the sidecar lists for c.
func (r Remote) List(ctx context.Context, c *call.Call) ([]*call.Tool, error) {
	if err := r.addToken(c); err != nil {
		return nil, err
	}
	return wire.List(ctx, r.Sidecar, c)
}

// Call has the sidecar run or resume c.
func (r Remote) Call(ctx context.Context, c *call.Call) (*call.Result, error) {
	if err := r.addToken(c); err != nil {
		return nil, err
	}
	if c.Approval != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, call.HeaderApprovalID, c.Approval)
	}
	if !utf8.Valid(c.Args) {
		c.Args = []byte(unreadable)
	}
	request := &pb.CallToolRequest{Tool: c.Service + "/" + c.Tool, ArgumentsJson: string(c.Args), Options: wire.Options(c.Options)}
	if c.Emit != nil {
		return r.stream(ctx, request, c.Emit)
	}
	return parsed(r.Sidecar.CallTool(ctx, request))
}

// Refuse has the sidecar deny and record c, by sending it with unreadable
// arguments: the agent port has no other way to record a refusal.
func (r Remote) Refuse(c *call.Call, why error) error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	_, _ = r.Call(ctx, &call.Call{Service: c.Service, Tool: c.Tool, Args: []byte(unreadable), Options: c.Options})
	return &call.Denial{Reason: policy.InvalidArguments, Message: why.Error()}
}

func (r Remote) addToken(c *call.Call) error {
	token, err := r.UserToken()
	if err != nil {
		return call.Unsentf("the user's token cannot be read: %v", err)
	}
	if token != "" {
		c.UserToken = token
	}
	return nil
}

func (r Remote) stream(ctx context.Context, request *pb.CallToolRequest, emit func(call.Event) error) (*call.Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	events, err := r.Sidecar.StreamCall(ctx, &pb.StreamCallRequest{Call: request})
	if err != nil {
		return nil, wire.ParseStatus(err)
	}
	for {
		event, err := events.Recv()
		if errors.Is(err, io.EOF) {
			return nil, call.Failf(codes.Internal, "the sidecar ended the call without a result")
		} else if err != nil || event.GetResult() != nil {
			return parsed(event.GetResult(), err)
		}
		if err := emit(call.Event{Progress: wire.ParseProgress(event.GetProgress())}); err != nil {
			return nil, err
		}
	}
}

func parsed(response *pb.CallToolResponse, err error) (*call.Result, error) {
	if err != nil {
		return nil, wire.ParseStatus(err)
	}
	return wire.ParseResult(response), nil
}
