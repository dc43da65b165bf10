package grpc

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/postern/postern/internal/a2awire"
	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/wire"
	pb "github.com/postern/postern/proto/postern/v1"
)

// toolService decodes postern.v1.ToolService into calls.
type toolService struct {
	pb.UnimplementedToolServiceServer
	gate Gate
}

func (s *toolService) ListTools(ctx context.Context, r *pb.ListToolsRequest) (*pb.ListToolsResponse, error) {
	c := &call.Call{Service: r.GetService(), Options: wire.ParseOptions(r.GetOptions())}
	if err := identify(ctx, s.gate, c); err != nil {
		return nil, wire.Status(err)
	}
	return wire.Listing(s.gate.List(ctx, c))
}

func (s *toolService) CallTool(ctx context.Context, r *pb.CallToolRequest) (*pb.CallToolResponse, error) {
	return s.run(ctx, wire.ParseCall(r))
}

func (s *toolService) StreamCall(r *pb.StreamCallRequest, stream pb.ToolService_StreamCallServer) error {
	c := wire.ParseCall(r.GetCall())
	c.Emit = func(e call.Event) error {
		if e.Progress == nil {
			return nil
		}
		return stream.Send(&pb.StreamCallResponse{Event: &pb.StreamCallResponse_Progress{Progress: wire.Progress(e.Progress)}})
	}
	result, err := s.run(stream.Context(), c)
	if err != nil {
		return err
	}
	return stream.Send(&pb.StreamCallResponse{Event: &pb.StreamCallResponse_Result{Result: result}})
}

func (s *toolService) ResumeCall(ctx context.Context, r *pb.ResumeCallRequest) (*pb.ResumeCallResponse, error) {
	c := &call.Call{Approval: r.GetApprovalId(), Options: wire.ParseOptions(r.GetOptions())}
	if c.Approval == "" {
		return nil, status.Error(codes.InvalidArgument, "approval_id is empty")
	}
	result, err := s.run(ctx, c)
	return &pb.ResumeCallResponse{Result: result}, err
}

func (s *toolService) Discover(ctx context.Context, r *pb.DiscoverRequest) (*pb.DiscoverResponse, error) {
	c := &call.Call{Service: r.GetService()}
	if err := identify(ctx, s.gate, c); err != nil {
		return nil, wire.Status(err)
	}
	claims, err := claimsIn(r, c.Service)
	if err != nil {
		return nil, wire.Status(s.gate.Refuse(c, err))
	}
	reports, err := s.gate.Discover(ctx, c, claims)
	if err != nil {
		return nil, wire.Status(err)
	}
	response := &pb.DiscoverResponse{}
	for _, report := range reports {
		response.Services = append(response.Services, wire.Report(report))
	}
	return response, nil
}

// claimsIn returns what r asks to have vetted, if anything.
func claimsIn(r *pb.DiscoverRequest, service string) (*call.Catalog, error) {
	switch a, text := r.GetAnnouncement(), r.GetAgentCardJson(); {
	case a != nil && text != "":
		return nil, errors.New("give an announcement or an Agent Card, not both")
	case a != nil:
		return wire.ParseAnnouncement(a, "", nil), nil
	case text == "":
		return nil, nil
	}
	card, err := a2awire.ParseCard([]byte(r.GetAgentCardJson()))
	if err != nil {
		return nil, err
	}
	return card.Claims(service), nil
}

func (s *toolService) run(ctx context.Context, c *call.Call) (*pb.CallToolResponse, error) {
	if err := identify(ctx, s.gate, c); err != nil {
		return nil, wire.Status(err)
	}
	result, err := s.gate.Call(ctx, c)
	if err != nil {
		return nil, wire.Status(err)
	}
	return wire.Result(result), nil
}
