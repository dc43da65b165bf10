package testbed

import (
	"context"
	"errors"
	"testing"

	"google.golang.org/grpc"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

// Sidecar is a process and, if it has an agent port, a client of that port.
type Sidecar struct {
	*fleet.Sidecar
	Client
}

// Records returns the records of one kind in its audit log, oldest first.
func (s *Sidecar) Records(kind audit.Kind) []audit.Record {
	s.t.Helper()
	var records []audit.Record
	for entry, err := range audit.Read(s.AuditDir(), audit.Filter{}) {
		Must(s.t, err)
		if entry.Kind == kind {
			records = append(records, entry.Record)
		}
	}
	return records
}

func (s *Sidecar) policiesLoaded() int { return len(s.Records(audit.KindPolicyLoaded)) }

// Client calls a sidecar's ToolService. Its errors are a *call.Denial or a *call.Failure.
type Client struct {
	Conn *grpc.ClientConn
	t    testing.TB
}

// API returns the generated client.
func (c Client) API() pb.ToolServiceClient { return pb.NewToolServiceClient(c.Conn) }

// Call calls "service/tool" with no options.
func (c Client) Call(tool, args string) (*call.Result, error) {
	return c.CallWith(c.t.Context(), tool, args, call.Options{})
}

// CallWith calls "service/tool". It waits for a sidecar that is restarting.
func (c Client) CallWith(ctx context.Context, tool, args string, options call.Options) (*call.Result, error) {
	request := &pb.CallToolRequest{Tool: tool, ArgumentsJson: args, Options: wire.Options(options)}
	response, err := c.API().CallTool(ctx, request, grpc.WaitForReady(true))
	if err != nil {
		return nil, wire.ParseStatus(err)
	}
	return wire.ParseResult(response), nil
}

// Visible returns the full names of the tools that the caller sees in a service, or in all.
func (c Client) Visible(service string, options call.Options) ([]string, error) {
	tools, err := wire.List(c.t.Context(), c.API(), &call.Call{Service: service, Options: options})
	var names []string
	for _, t := range tools {
		names = append(names, t.FullName())
	}
	return names, err
}

// Reason returns the reason of a denial, and "" for any other error or none.
func Reason(err error) policy.Reason {
	if d, ok := errors.AsType[*call.Denial](err); ok {
		return d.Reason
	}
	return ""
}

// Denied ends the test unless err is a denial for this reason, and returns it.
func Denied(t testing.TB, err error, reason policy.Reason) *call.Denial {
	t.Helper()
	d, ok := errors.AsType[*call.Denial](err)
	if !ok || d.Reason != reason {
		t.Fatalf("got %v, want a denial with %s", err, reason)
	}
	return d
}
