package grpc_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/reflection"
	rpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/internal/transcode"
	"github.com/postern/postern/internal/wire"
)

func noReflection(*grpc.Server, reflection.ServerOptions) {}

func TestDescriptorsFromTheOlderReflection(t *testing.T) {
	s := newShop(t)
	s.reflect = func(server *grpc.Server, options reflection.ServerOptions) {
		grpc_reflection_v1alpha.RegisterServerReflectionServer(server, reflection.NewServer(options))
	}
	s.start(t, fleet.Settings{}).call(t, "Get", order(`id: 1`), call.HeaderService, "shop").is(t, order(`id: 1`))
}

func TestDescriptorsFromAFile(t *testing.T) {
	s, path := newShop(t), filepath.Join(t.TempDir(), "shop.binpb")
	s.reflect = noReflection
	testbed.Must(t, os.WriteFile(path, must(transcode.Set(shopFile())), 0o600))
	s.start(t, fleet.Settings{"descriptors": path}).call(t, "Get", order(`id: 1`)).is(t, order(`id: 1`))
	tools := must(wire.List(t.Context(), s.agent.API(), &call.Call{}))
	i := slices.IndexFunc(tools, func(t *call.Tool) bool { return t.Name == "shop.Orders.Get" })
	if i < 0 || tools[i].Description != "Returns one order." || !bytes.Contains(tools[i].InputSchema, []byte(`"id":{"type":"integer"}`)) {
		t.Errorf("got %v", tools)
	}
}

func TestAServerWithNoDescriptorsIsExplained(t *testing.T) {
	s := newShop(t)
	s.reflect = noReflection
	s.serve(t)
	service := s.Add(fleet.Service("shop", fleet.Settings{"grpc": s.Address("server")}))
	testbed.Must(t, service.Launch())
	testbed.Eventually(t, "the log has the remedy", func() bool { return strings.Contains(service.Log(), "turn reflection on") })
	if service.Ready() {
		t.Error("it is ready with no tools")
	}
}

func TestReflectionShowsOnlyVisibleMethods(t *testing.T) {
	s := openShop(t)
	for _, conn := range []*grpc.ClientConn{s.agent.Conn, s.Direct("clerk", s.service).Conn} {
		stream := must(rpb.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context()))
		ask := func(request *rpb.ServerReflectionRequest) *rpb.ServerReflectionResponse {
			testbed.Must(t, stream.Send(request))
			response := must(stream.Recv())
			response.OriginalRequest = nil
			return response
		}
		symbol := func(name string) *rpb.ServerReflectionResponse {
			return ask(&rpb.ServerReflectionRequest{MessageRequest: &rpb.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: name}})
		}
		listed := ask(&rpb.ServerReflectionRequest{MessageRequest: &rpb.ServerReflectionRequest_ListServices{}}).String()
		described := symbol("shop.Orders").String() + symbol("postern.v1.ToolService").String() + symbol("google.rpc.ErrorInfo").String()
		for text, want := range map[string]bool{"shop.Orders": true, "postern.v1.ToolService": true, "Admin": false} {
			if strings.Contains(listed, text) != want {
				t.Errorf("%s in %s", text, listed)
			}
		}
		for text, want := range map[string]bool{"Upload": true, "CallTool": true, "RetryInfo": true, "Wipe": false, "Admin": false} {
			if strings.Contains(described, text) != want {
				t.Errorf("%s is described: %v", text, !want)
			}
		}
		if symbol("shop.WipeRequest").GetErrorResponse() == nil {
			t.Error("a hidden method's request is described")
		}
		testbed.Must(t, stream.CloseSend())
	}
}

func TestACallerThatMayListNothingSeesThePortsOwnServices(t *testing.T) {
	stream := must(rpb.NewServerReflectionClient(openShop(t).Agent("portal").Conn).ServerReflectionInfo(t.Context()))
	testbed.Must(t, stream.Send(&rpb.ServerReflectionRequest{MessageRequest: &rpb.ServerReflectionRequest_ListServices{}}))
	if listed := must(stream.Recv()).String(); !strings.Contains(listed, "grpc.health.v1.Health") || strings.Contains(listed, "shop") {
		t.Errorf("got %s", listed)
	}
	testbed.Must(t, stream.CloseSend())
}
