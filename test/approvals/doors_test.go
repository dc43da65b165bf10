package approvals_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/grpc"
	plain "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/policy"
)

func TestAnMCPClientRepeatsItsCall(t *testing.T) {
	w := onSQLite(t)
	w.Start(fleet.Spec{Name: "clerk", Agent: fleet.Settings{"mcp": "@mcp@"}})
	transport := &mcp.StreamableClientTransport{Endpoint: "http://" + w.Address("mcp") + "/mcp/shop"}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
	testbed.Must(t, err)
	defer session.Close()
	pay := func(amount int, meta mcp.Meta) (string, bool) {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "pay", Arguments: map[string]int{"amount": amount}, Meta: meta})
		testbed.Must(t, err)
		return result.Content[0].(*mcp.TextContent).Text, result.IsError
	}
	text, refused := pay(5, nil)
	id := w.boss.nextPending()
	equal(t, refused && strings.Contains(text, id), true)
	w.boss.approve(id)
	w.tools.Saw(0)
	text, _ = pay(5, nil)
	equal(t, text, `{"amount":5}`)
	text, _ = pay(5000, mcp.Meta{call.HeaderApprovalID: id})
	equal(t, strings.Contains(text, "INVALID_ARGUMENTS"), true)
	text, _ = pay(5, mcp.Meta{call.HeaderApprovalID: id})
	equal(t, text, `{"amount":5}`)
	w.tools.Saw(1)
}

// counter is a plain gRPC service that counts the messages that reach it.
type counter struct {
	plain.UnimplementedTestServiceServer
	messages atomic.Int32
}

func (c *counter) UnaryCall(ctx context.Context, m *plain.SimpleRequest) (*plain.SimpleResponse, error) {
	c.messages.Add(1)
	return &plain.SimpleResponse{Payload: m.GetPayload(), Username: strings.Join(metadata.ValueFromIncomingContext(ctx, "x-tenant"), ",")}, nil
}

// StreamingOutputCall stays open after its message if the request has a payload.
func (c *counter) StreamingOutputCall(m *plain.StreamingOutputCallRequest, stream plain.TestService_StreamingOutputCallServer) error {
	c.messages.Add(1)
	err := stream.Send(&plain.StreamingOutputCallResponse{})
	if m.GetPayload() != nil {
		<-stream.Context().Done()
	}
	return err
}

func (c *counter) StreamingInputCall(stream plain.TestService_StreamingInputCallServer) error {
	for {
		if _, err := stream.Recv(); errors.Is(err, io.EOF) {
			return stream.SendAndClose(&plain.StreamingInputCallResponse{})
		} else if err != nil {
			return err
		}
		c.messages.Add(1)
	}
}

// plainShop returns a client of a counter whose every call asks, and a function that
// approves a pending call and returns the context that resumes it.
func plainShop(t *testing.T) (*counter, plain.TestServiceClient, func(error) context.Context) {
	t.Parallel()
	w := &world{t: t, Bed: testbed.New(t, strings.NewReplacer(
		"grants: [pay, note", `grants: ["*", note`, "[shop/pay,", `["shop/grpc.*",`,
		"shop/test:", "shop/grpc.testing.TestService.StreamingOutputCall:",
	).Replace(shopPolicy))}
	tool, server := &counter{}, grpc.NewServer()
	plain.RegisterTestServiceServer(server, tool)
	reflection.Register(server)
	listener, err := net.Listen("tcp", w.Address("tool"))
	testbed.Must(t, err)
	go server.Serve(listener) //nolint:errcheck // ends with Stop
	t.Cleanup(server.Stop)
	spec := fleet.Service("shop", fleet.Settings{"grpc": "@tool@"})
	spec.Serve["forward_headers"] = []string{"x-tenant"}
	boss := w.as("boss", w.Start(spec))
	return tool, plain.NewTestServiceClient(w.Agent("clerk").Conn), func(err error) context.Context {
		id := testbed.Denied(t, wire.ParseStatus(err), policy.ApprovalPending).ApprovalID
		boss.approve(id)
		return metadata.AppendToOutgoingContext(t.Context(), call.HeaderApprovalID, id)
	}
}

func payload(text string) *plain.Payload { return &plain.Payload{Body: []byte(text)} }

func TestHangingUpDoesNotWinAnApprovedStreamBack(t *testing.T) {
	tool, client, approved := plainShop(t)
	peek := func(ctx context.Context) error {
		ctx, hangUp := context.WithCancel(ctx)
		defer hangUp()
		stream, err := client.StreamingOutputCall(ctx, &plain.StreamingOutputCallRequest{Payload: payload("all")})
		if err == nil {
			_, err = stream.Recv()
		}
		return err
	}
	resuming := approved(peek(t.Context()))
	testbed.Must(t, peek(resuming))
	equal(t, peek(resuming) != nil, true)
	equal(t, tool.messages.Load(), 1)
}

func TestForwardedHeadersAreApprovedWithTheArguments(t *testing.T) {
	_, client, approved := plainShop(t)
	tenantOf := func(ctx context.Context, tenant string) (string, error) {
		response, err := client.UnaryCall(metadata.AppendToOutgoingContext(ctx, "x-tenant", tenant), &plain.SimpleRequest{})
		return response.GetUsername(), err
	}
	_, err := tenantOf(t.Context(), "north")
	resuming := approved(err)
	_, err = tenantOf(t.Context(), "south")
	_ = testbed.Denied(t, wire.ParseStatus(err), policy.ApprovalPending)
	equal(t, outcome(tenantOf(resuming, "south")), "north")
}

func TestPlainGRPC(t *testing.T) {
	tool, client, approved := plainShop(t)
	_, err := client.UnaryCall(t.Context(), &plain.SimpleRequest{Payload: payload("approved")})
	resuming := approved(err)
	for range 2 { // a run, and a replay
		_, err := client.UnaryCall(resuming, &plain.SimpleRequest{Payload: payload("changed")})
		_ = testbed.Denied(t, wire.ParseStatus(err), policy.InvalidArguments)
		response, err := client.UnaryCall(resuming, &plain.SimpleRequest{Payload: payload("approved")})
		testbed.Must(t, err)
		equal(t, string(response.GetPayload().GetBody()), "approved")
	}
	_, err = client.EmptyCall(resuming, &plain.Empty{})
	_ = testbed.Denied(t, wire.ParseStatus(err), policy.InvalidArguments)
	equal(t, tool.messages.Load(), 1)

	download := func(ctx context.Context) error {
		stream, err := client.StreamingOutputCall(ctx, &plain.StreamingOutputCallRequest{})
		for err == nil {
			_, err = stream.Recv()
		}
		return err
	}
	resuming = approved(download(t.Context()))
	equal(t, download(resuming), io.EOF)
	_ = testbed.Denied(t, wire.ParseStatus(download(resuming)), call.NoReplay)
	equal(t, tool.messages.Load(), 2)

	upload := func(ctx context.Context, messages ...string) error {
		stream, err := client.StreamingInputCall(ctx)
		testbed.Must(t, err)
		for _, text := range messages {
			_ = stream.Send(&plain.StreamingInputCallRequest{Payload: payload(text)}) // CloseAndRecv has the cause
		}
		_, err = stream.CloseAndRecv()
		return err
	}
	resuming = approved(upload(t.Context(), "first"))
	_ = testbed.Denied(t, wire.ParseStatus(upload(resuming, "changed")), policy.ApprovalPending)
	testbed.Must(t, upload(resuming, "first"))
	equal(t, tool.messages.Load(), 3)
	_ = testbed.Denied(t, wire.ParseStatus(upload(approved(upload(t.Context(), "again")), "again", "second")), policy.CannotAsk)
}
