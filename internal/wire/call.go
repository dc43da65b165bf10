// Package wire turns calls, results and errors into protobuf messages and
// back, and holds the settings that every gRPC leg shares.
package wire

import (
	"strings"
	"unsafe"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/audit"
	pb "github.com/postern/postern/proto/postern/v1"
)

// Options encodes o, as nil if it says nothing.
func Options(o call.Options) *pb.CallOptions {
	if o == (call.Options{}) {
		return nil
	}
	m := &pb.CallOptions{
		UserToken: o.UserToken, Session: o.Session, Intent: o.Intent, Confidence: o.Confidence, Task: o.Task,
		IdempotencyKey: o.Key, CorrelationId: o.CorrelationID, ReadOnly: o.ReadOnly, DontAsk: o.DontAsk,
	}
	if o.Wait != 0 {
		m.Wait = durationpb.New(o.Wait)
	}
	return m
}

// ParseOptions decodes m, which may be nil.
func ParseOptions(m *pb.CallOptions) call.Options {
	if m == nil {
		return call.Options{}
	}
	return call.Options{
		UserToken: m.GetUserToken(), Session: m.GetSession(), Intent: m.GetIntent(), Confidence: m.GetConfidence(),
		Task: m.GetTask(), Key: m.GetIdempotencyKey(), CorrelationID: m.GetCorrelationId(),
		Wait: m.GetWait().AsDuration(), ReadOnly: m.GetReadOnly(), DontAsk: m.GetDontAsk(),
	}
}

// ParseCall decodes a caller's request, less its claim to have been verified.
func ParseCall(m *pb.CallToolRequest) *call.Call {
	c := &call.Call{Args: bytesOf(m.GetArgumentsJson()), Options: ParseOptions(m.GetOptions())}
	c.Service, c.Tool = call.SplitName(m.GetTool())
	return c
}

// ToolRequest encodes c for a tool server, which never sees the user's token.
func ToolRequest(c *call.Call) *pb.CallToolRequest {
	m := &pb.CallToolRequest{
		Tool: c.Tool, ArgumentsJson: textOf(c.Args),
		Options: Options(call.Options{Session: c.Session, Task: c.Task, Key: c.Key, CorrelationID: c.CorrelationID}),
	}
	if v := c.Verified; v != nil {
		m.Verified = &pb.Verified{Caller: v.Caller, Subject: v.Subject, UserIssuer: v.UserIssuer, UserId: v.UserID}
		for name, values := range v.Scope {
			m.Verified.Scope = append(m.Verified.Scope, &pb.Dimension{Name: name, Values: values})
		}
	}
	return m
}

// Result encodes r for a caller.
func Result(r *call.Result) *pb.CallToolResponse {
	m := &pb.CallToolResponse{ResultJson: textOf(r.Structured), IsError: r.IsError, Degraded: r.Degraded, Receipt: receipt(r.Receipt)}
	for _, block := range r.Content {
		m.ContentJson = append(m.ContentJson, string(block))
	}
	return m
}

// ParseToolResult decodes a tool server's answer, less what only a sidecar may say.
func ParseToolResult(m *pb.CallToolResponse) *call.Result {
	r := &call.Result{Structured: bytesOf(m.GetResultJson()), IsError: m.GetIsError()}
	for _, block := range m.GetContentJson() {
		r.Content = append(r.Content, []byte(block))
	}
	return r
}

// ParseResult decodes a sidecar's answer.
func ParseResult(m *pb.CallToolResponse) *call.Result {
	r := ParseToolResult(m)
	r.Degraded, r.Receipt = m.GetDegraded(), parseReceipt(m.GetReceipt())
	return r
}

// Progress encodes p.
func Progress(p *call.Progress) *pb.Progress {
	return &pb.Progress{Done: p.Done, Total: p.Total, Message: valid(p.Message)}
}

// ParseProgress decodes m.
func ParseProgress(m *pb.Progress) *call.Progress {
	return &call.Progress{Done: m.GetDone(), Total: m.GetTotal(), Message: m.GetMessage()}
}

func receipt(r audit.Receipt) *pb.Receipt {
	if r == (audit.Receipt{}) {
		return nil
	}
	return &pb.Receipt{Service: r.Service, Log: r.Log, Sequence: r.Sequence, Hash: r.Hash}
}

func parseReceipt(m *pb.Receipt) audit.Receipt {
	return audit.Receipt{Service: m.GetService(), Log: m.GetLog(), Sequence: m.GetSequence(), Hash: m.GetHash()}
}

// valid makes s fit for a protobuf string, which must be UTF-8.
func valid(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

// JSON is a string in messages and bytes in the pipeline, where nothing changes
// it in place. These two share its memory, which spares a call four copies.

func textOf(json []byte) string { return unsafe.String(unsafe.SliceData(json), len(json)) }

func bytesOf(json string) []byte {
	if json == "" {
		return nil
	}
	return unsafe.Slice(unsafe.StringData(json), len(json))
}
