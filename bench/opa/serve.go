package main

import (
	"context"
	"net"
	"os"
	"strings"

	auth "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"github.com/open-policy-agent/opa/v1/ast"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
)

type authorizer struct {
	auth.UnimplementedAuthorizationServer
	policy policy
	log    *zap.Logger
}

// serve tunes gRPC as Postern does its own ports.
func serve(socket string) error {
	p, err := prepare("", object{"spiffe://example.org/clerk": agent("clerk", "north")}, object{"clerk": role("shop")})
	if err != nil {
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	log := zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig()), os.Stdout, zap.InfoLevel))
	server := grpc.NewServer(grpc.MaxRecvMsgSize(16<<20), grpc.NumStreamWorkers(64),
		grpc.StaticStreamWindowSize(2<<20), grpc.StaticConnWindowSize(8<<20))
	auth.RegisterAuthorizationServer(server, &authorizer{policy: p, log: log})
	return server.Serve(listener)
}

// Check decides and logs one call. An error makes Envoy refuse it.
func (a *authorizer) Check(ctx context.Context, r *auth.CheckRequest) (*auth.CheckResponse, error) {
	subject, http := r.GetAttributes().GetSource().GetPrincipal(), r.GetAttributes().GetRequest().GetHttp()
	name, args, err := decode(http.GetPath(), http.GetRawBody())
	if err != nil {
		return nil, err
	}
	service, tool, _ := strings.Cut(name, "/")
	allowed, err := a.policy.allows(ctx, ast.NewObject(
		item("subject", ast.StringTerm(subject)), item("service", ast.StringTerm(service)),
		item("tool", ast.StringTerm(tool)), item("args", ast.NewTerm(args))))
	if err != nil {
		return nil, err
	}
	a.log.Info("decision", zap.String("id", http.GetId()), zap.String("subject", subject), zap.String("tool", name),
		zap.Stringer("shop", args.Get(ast.InternedTerm("shop"))), zap.Stringer("amount", args.Get(ast.InternedTerm("amount"))), zap.Bool("allowed", allowed))
	if !allowed {
		return &auth.CheckResponse{Status: &status.Status{Code: int32(codes.PermissionDenied)}}, nil
	}
	return &auth.CheckResponse{Status: &status.Status{}}, nil
}

func item(key string, value *ast.Term) [2]*ast.Term { return ast.Item(ast.InternedTerm(key), value) }
