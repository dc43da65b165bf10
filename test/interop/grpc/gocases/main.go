// Command gocases runs grpc-go's interop server, or one of its cases. It is a
// module of its own because they import xDS and cloud libraries.
//
//	gocases serve ADDRESS
//	gocases CASE ADDRESS
package main

import (
	"context"
	"log"
	"net"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/interop"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/reflection"
)

var cases = map[string]func(context.Context, pb.TestServiceClient, ...grpc.CallOption){
	"empty_unary":                 interop.DoEmptyUnaryCall,
	"large_unary":                 interop.DoLargeUnaryCall,
	"client_streaming":            interop.DoClientStreaming,
	"server_streaming":            interop.DoServerStreaming,
	"ping_pong":                   interop.DoPingPong,
	"empty_stream":                interop.DoEmptyStream,
	"timeout_on_sleeping_server":  interop.DoTimeoutOnSleepingServer,
	"cancel_after_begin":          interop.DoCancelAfterBegin,
	"cancel_after_first_response": interop.DoCancelAfterFirstResponse,
	"custom_metadata":             interop.DoCustomMetadata,
	"status_code_and_message":     interop.DoStatusCodeAndMessage,
	"special_status_message":      interop.DoSpecialStatusMessage,
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: gocases serve|CASE ADDRESS")
	}
	if os.Args[1] == "serve" {
		log.Fatal(serve(os.Args[2]))
	}
	run(os.Args[1], os.Args[2])
}

func serve(address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	pb.RegisterTestServiceServer(server, interop.NewTestServer())
	reflection.Register(server)
	return server.Serve(listener)
}

// run exits with a failure if the case fails.
func run(name, address string) {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	switch {
	case name == "unimplemented_service":
		interop.DoUnimplementedService(ctx, pb.NewUnimplementedServiceClient(conn))
	case name == "unimplemented_method":
		interop.DoUnimplementedMethod(ctx, conn)
	case cases[name] != nil:
		cases[name](ctx, pb.NewTestServiceClient(conn))
	default:
		log.Fatalf("no case is named %s", name)
	}
}
