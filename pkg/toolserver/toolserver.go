// Package toolserver serves Go functions as tools behind a sidecar. It is a
// small implementation of postern.v1.ToolService and checks no permissions, so
// listen only where the sidecar alone can reach it.
package toolserver

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/postern/postern/proto/postern/v1"
)

// Tool is a function with its description.
type Tool struct {
	Name, Description string
	// Schema is the JSON Schema of the arguments. The sidecar enforces it.
	Schema string
	// Run returns a value to send as JSON. An error made by package status
	// keeps its code; the caller reads the text of any error.
	Run func(ctx context.Context, c *Call) (any, error)
}

// Call is one call that the sidecar has allowed.
type Call struct {
	*pb.CallToolRequest
	// Progress tells the caller how far the call has come, if it wants to know.
	Progress func(done, total float64, message string) error
}

// Decode reads the arguments into v.
func (c *Call) Decode(v any) error {
	if err := json.Unmarshal([]byte(c.GetArgumentsJson()), v); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	return nil
}

// InScope reports whether the caller may touch a value of an exact dimension.
func (c *Call) InScope(dimension, value string) bool {
	return slices.ContainsFunc(c.GetVerified().GetScope(), func(d *pb.Dimension) bool {
		return d.GetName() == dimension && (slices.Contains(d.GetValues(), "*") || slices.Contains(d.GetValues(), value))
	})
}

// New returns a gRPC server with these tools, ready to Serve.
func New(tools ...Tool) *grpc.Server {
	server := grpc.NewServer(grpc.MaxRecvMsgSize(16 << 20))
	pb.RegisterToolServiceServer(server, &service{tools: tools})
	return server
}

type service struct {
	pb.UnimplementedToolServiceServer
	tools []Tool
}

func (s *service) ListTools(context.Context, *pb.ListToolsRequest) (*pb.ListToolsResponse, error) {
	list := &pb.ListToolsResponse{ReportsProgress: true}
	for _, t := range s.tools {
		list.Tools = append(list.Tools, &pb.Tool{Name: t.Name, Description: t.Description, InputSchemaJson: t.Schema})
	}
	return list, nil
}

func (s *service) CallTool(ctx context.Context, r *pb.CallToolRequest) (*pb.CallToolResponse, error) {
	return s.run(ctx, &Call{CallToolRequest: r, Progress: func(float64, float64, string) error { return nil }})
}

func (s *service) StreamCall(r *pb.StreamCallRequest, stream pb.ToolService_StreamCallServer) error {
	result, err := s.run(stream.Context(), &Call{CallToolRequest: r.GetCall(), Progress: func(done, total float64, message string) error {
		progress := &pb.Progress{Done: done, Total: total, Message: message}
		return stream.Send(&pb.StreamCallResponse{Event: &pb.StreamCallResponse_Progress{Progress: progress}})
	}})
	if err != nil {
		return err
	}
	return stream.Send(&pb.StreamCallResponse{Event: &pb.StreamCallResponse_Result{Result: result}})
}

func (s *service) run(ctx context.Context, c *Call) (*pb.CallToolResponse, error) {
	i := slices.IndexFunc(s.tools, func(t Tool) bool { return t.Name == c.GetTool() })
	if i < 0 {
		return nil, status.Errorf(codes.NotFound, "no tool is named %q", c.GetTool())
	}
	value, err := s.tools[i].Run(ctx, c)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(value, json.Deterministic(true))
	return &pb.CallToolResponse{ResultJson: string(text)}, err
}
