package wire

import (
	"context"
	"errors"
	"maps"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

func tool(t *call.Tool, name string) *pb.Tool {
	m := &pb.Tool{
		Name: name, Description: t.Description, ReadOnly: t.ReadOnly, Pin: t.Pin(),
		InputSchemaJson: string(t.InputSchema), OutputSchemaJson: string(t.OutputSchema), ExtraJson: string(t.Extra),
	}
	if g := t.Method; g != nil {
		m.Grpc = &pb.GrpcMethod{ClientStreams: g.ClientStreams, ServerStreams: g.ServerStreams, Descriptors: g.Descriptors}
	}
	return m
}

// ParseTool decodes a tool with a bare name, less what only the policy may say.
func ParseTool(m *pb.Tool) *call.Tool {
	t := &call.Tool{Definition: policy.Definition{
		Name: m.GetName(), Description: m.GetDescription(), InputSchema: bytesOf(m.GetInputSchemaJson()),
		OutputSchema: bytesOf(m.GetOutputSchemaJson()), Extra: bytesOf(m.GetExtraJson()),
	}}
	if g := m.GetGrpc(); g != nil {
		t.Method = &call.Method{ClientStreams: g.GetClientStreams(), ServerStreams: g.GetServerStreams(), Descriptors: g.GetDescriptors()}
	}
	return t
}

// Listing encodes what a gate's List returned.
func Listing(tools []*call.Tool, err error) (*pb.ListToolsResponse, error) {
	missing, incomplete := errors.AsType[call.Incomplete](err)
	if err != nil && !incomplete {
		return nil, Status(err)
	}
	m := &pb.ListToolsResponse{}
	for _, t := range tools {
		m.Tools = append(m.Tools, tool(t, t.FullName()))
	}
	for _, service := range slices.Sorted(maps.Keys(missing)) {
		m.Problems = append(m.Problems, Problem(service, missing[service]))
	}
	return m, nil
}

// List asks a sidecar for the tools that c may see. It is the reverse of Listing.
func List(ctx context.Context, sidecar pb.ToolServiceClient, c *call.Call) ([]*call.Tool, error) {
	m, err := sidecar.ListTools(ctx, &pb.ListToolsRequest{Service: c.Service, Options: Options(c.Options)})
	if err != nil {
		return nil, ParseStatus(err)
	}
	var tools []*call.Tool
	for _, listed := range m.GetTools() {
		t := ParseTool(listed)
		t.Service, t.Name = call.SplitName(t.Name)
		t.ReadOnly = listed.GetReadOnly()
		tools = append(tools, t)
	}
	if len(m.GetProblems()) == 0 {
		return tools, nil
	}
	missing := call.Incomplete{}
	for _, p := range m.GetProblems() {
		missing[p.GetService()] = ParseProblem(p)
	}
	return tools, missing
}

// Problem encodes why a service could not be used, as nil if it could.
func Problem(service string, err error) *pb.ServiceProblem {
	if err == nil {
		return nil
	}
	if d, ok := errors.AsType[*call.Denial](err); ok {
		return &pb.ServiceProblem{Service: service, Reason: string(d.Reason), Message: valid(d.Message)}
	}
	return &pb.ServiceProblem{Service: service, Message: valid(call.AsFailure(err).Message)}
}

// ParseProblem decodes m, which must not be nil.
func ParseProblem(m *pb.ServiceProblem) error {
	if m.GetReason() == "" {
		return call.Unsentf("%s", m.GetMessage())
	}
	return &call.Denial{Reason: policy.Reason(m.GetReason()), Message: m.GetMessage()}
}

// Announcement encodes what a service says about itself.
func Announcement(c *call.Catalog) *pb.Announcement {
	if c == nil {
		return nil
	}
	m := &pb.Announcement{Name: c.Name, Endpoint: c.Endpoint}
	for _, t := range c.Tools {
		m.Tools = append(m.Tools, tool(t, t.Name))
	}
	return m
}

// ParseAnnouncement decodes m, whose tools belong to the service that it names.
func ParseAnnouncement(m *pb.Announcement, version string, headers []string) *call.Catalog {
	tools := make([]*call.Tool, len(m.GetTools()))
	for i, announced := range m.GetTools() {
		tools[i] = ParseTool(announced)
		tools[i].Service = m.GetName()
	}
	return call.NewCatalog(m.GetName(), m.GetEndpoint(), version, tools, headers)
}

// Report encodes r.
func Report(r *call.Report) *pb.ServiceReport {
	var signer *pb.Identity
	if r.CardSigner != nil {
		signer = &pb.Identity{Subject: r.CardSigner.Subject, KeyHash: r.CardSigner.KeyHash}
	}
	return &pb.ServiceReport{
		Service: r.Service, Claims: Announcement(r.Claims), Identity: Identity(r.Identity), Granted: r.Granted,
		Problem: Problem(r.Service, r.Problem), CardSigner: signer,
		TrackRecord: &pb.TrackRecord{
			Succeeded: r.Record.Succeeded, Failed: r.Record.Failed, Denied: r.Record.Denied,
			ResultsRefused: r.Record.ResultsRefused, Distrusted: r.Record.Distrusted,
		},
	}
}

// Identity encodes what p proved, as nil if p is.
func Identity(p *authn.Peer) *pb.Identity {
	if p == nil {
		return nil
	}
	return &pb.Identity{Subject: p.Subject(), KeyHash: p.KeyHash(), Expires: timestamppb.New(p.NotAfter())}
}
