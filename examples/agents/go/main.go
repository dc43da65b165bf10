// An agent in Go uses the generated stubs of postern.v1.ToolService.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/postern/postern/proto/postern/v1"
)

func main() {
	conn, err := grpc.NewClient(cmp.Or(os.Getenv("POSTERN_ADDR"), "127.0.0.1:7400"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	a := agent{pb.NewToolServiceClient(conn), os.Getenv("POSTERN_USER_TOKEN")}
	if err := a.work(context.Background()); err != nil {
		log.Fatal(err)
	}
}

type agent struct {
	sidecar pb.ToolServiceClient
	token   string
}

func (a agent) work(ctx context.Context) error {
	list, err := a.sidecar.ListTools(ctx, &pb.ListToolsRequest{Service: "inventory", Options: &pb.CallOptions{UserToken: a.token}})
	if err != nil {
		return err
	}
	var names []string
	for _, tool := range list.GetTools() {
		names = append(names, strings.TrimPrefix(tool.GetName(), "inventory/"))
	}
	slices.Sort(names)
	fmt.Println("tools:", strings.Join(names, " "))
	for _, part := range []string{"compressor", "board"} {
		result, err := a.call(ctx, "inventory/allocate_spare_part", `{"part": "`+part+`", "quantity": 1, "from": "east-1", "to": "east-3"}`)
		switch d := denial(err); {
		case d != nil:
			fmt.Printf("told: %s: %s\n", d.GetReason(), status.Convert(err).Message())
		case err != nil:
			return err
		default:
			fmt.Println("told:", result.GetResultJson())
		}
	}
	return nil
}

// call runs a tool, and waits for approval if that is needed.
func (a agent) call(ctx context.Context, tool, args string) (*pb.CallToolResponse, error) {
	result, err := a.sidecar.CallTool(ctx, &pb.CallToolRequest{Tool: tool, ArgumentsJson: args, Options: &pb.CallOptions{UserToken: a.token}})
	d := denial(err)
	if d.GetReason() != "APPROVAL_PENDING" {
		return result, err
	}
	id := d.GetMetadata()["approval_id"]
	fmt.Println("waiting for approval:", id)
	options := &pb.CallOptions{UserToken: a.token, Wait: durationpb.New(5 * time.Minute)}
	resumed, err := a.sidecar.ResumeCall(ctx, &pb.ResumeCallRequest{ApprovalId: id, Options: options})
	return resumed.GetResult(), err
}

// denial returns nil unless err is a gate's refusal.
func denial(err error) *errdetails.ErrorInfo {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.GetDomain() == "postern" {
			return info
		}
	}
	return nil
}
