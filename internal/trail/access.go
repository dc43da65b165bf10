package trail

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/policy"
	"github.com/postern/postern/pkg/policy/cases"
	pb "github.com/postern/postern/proto/postern/v1"
)

// DescribeAccess implements pb.AuditServiceServer.
func (s *Service) DescribeAccess(ctx context.Context, m *pb.DescribeAccessRequest) (*pb.DescribeAccessResponse, error) {
	response := &pb.DescribeAccessResponse{}
	return response, s.answer(ctx, m, func(v *reader) error {
		own, denial := v.policy.Service(v.catalog.Name)
		if denial != nil {
			return call.Deny(denial)
		}
		access := &pb.ServiceAccess{
			Service: own.Name, Log: s.options.Log, PolicyHash: v.policy.Hash(), Endpoint: v.catalog.Endpoint, Grants: own.Grants,
			Tools: v.standings(own), PartialView: !v.coversWhole(own.Name),
		}
		v.addCallers(access, m)
		if record, from, err := s.counter.current(ctx).trackRecord(v); err == nil { // VerifyLogs tells of a damaged log
			access.TrackRecord, access.CountedFrom = record, from
		}
		response.Services = []*pb.ServiceAccess{access}
		return nil
	})
}

// standings lists the tools that are offered, and those that are granted by name.
func (v *reader) standings(own *policy.Entry) (tools []*pb.ToolStanding) {
	names := slices.DeleteFunc(slices.Clone(own.Grants), func(grant string) bool { return strings.HasSuffix(grant, "*") })
	for _, tool := range v.catalog.Tools {
		names = append(names, tool.Name)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		settings := v.policy.Settings(own.Name, name)
		standing := &pb.ToolStanding{Name: name, Granted: own.Granted(name), ReadOnly: settings.ReadOnly, Pinned: settings.Pin}
		if tool := v.catalog.Tool(name); tool != nil {
			standing.Advertised, standing.Description, standing.Pin = true, tool.Description, tool.Pin()
		}
		tools = append(tools, standing)
	}
	return tools
}

// Changed reports whether a tool's definition is not the pinned one.
func Changed(t *pb.ToolStanding) bool {
	return t.GetAdvertised() && t.GetPinned() != "" && t.GetPinned() != t.GetPin()
}

func (v *reader) addCallers(access *pb.ServiceAccess, m *pb.DescribeAccessRequest) {
	runner, dimensions := cases.NewRunner(v.policy, time.Now()), v.policy.WholeScope(access.Service)
	var names []string
	for _, tool := range access.Tools {
		names = append(names, tool.GetName())
	}
	for _, caller := range v.policy.Entries() {
		scope := maps.Clone(caller.Scope)
		maps.DeleteFunc(scope, func(name string, _ []string) bool { return dimensions[name] == nil })
		if len(caller.Roles) == 0 || !v.coversValues(scope) {
			continue
		}
		row := &pb.CallerAccess{Name: caller.Name, Roles: caller.Roles, Disabled: !caller.Enabled}
		for _, name := range slices.Sorted(maps.Keys(scope)) {
			row.Scope = append(row.Scope, &pb.Dimension{Name: name, Values: scope[name]})
		}
		for i, surveyed := range runner.SurveyTools(caller, access.Service, names) {
			c := newCase(surveyed, access.Tools[i], scope)
			if row.Cells = append(row.Cells, c.reach()); caller.Name == m.GetCaller() && c.Tool == m.GetTool() {
				access.Explanation = c.explain(!access.PartialView)
			}
		}
		access.Callers = append(access.Callers, row)
	}
}
