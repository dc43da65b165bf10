package grpc

import (
	"bytes"
	"maps"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/reflection"
	rpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/transcode"
	"github.com/postern/postern/internal/wire"
)

// registerReflection serves both versions of reflection, which have the same messages.
func registerReflection(s *Server, gate call.Gate) {
	r := &reflector{server: s, gate: gate}
	older := rpb.ServerReflection_ServiceDesc
	older.ServiceName = grpc_reflection_v1alpha.ServerReflection_ServiceDesc.ServiceName
	s.RegisterService(&rpb.ServerReflection_ServiceDesc, r)
	s.RegisterService(&older, r)
}

type reflector struct {
	rpb.UnimplementedServerReflectionServer
	server *Server
	gate   call.Gate
}

func (r *reflector) ServerReflectionInfo(stream rpb.ServerReflection_ServerReflectionInfoServer) error {
	own := slices.Sorted(maps.Keys(r.server.GetServiceInfo()))
	set, err := transcode.Linked(append(own, "google.rpc.ErrorInfo")...) // with which a client can print a denial
	if err != nil {
		return wire.Status(err)
	}
	v := &view{ServerReflection_ServerReflectionInfoServer: stream, gate: r.gate, own: set, ownServices: own}
	options := reflection.ServerOptions{Services: v, DescriptorResolver: v, ExtensionResolver: new(protoregistry.Types)}
	return reflection.NewServerV1(options).ServerReflectionInfo(v)
}

// view is what one caller may see: the port's own services and its visible
// methods. It is brought up to date for each request.
type view struct {
	rpb.ServerReflection_ServerReflectionInfoServer
	*protoregistry.Files
	gate        call.Gate
	own         []byte
	ownServices []string
	sets        [][]byte // that Files was made from
	services    map[string]grpc.ServiceInfo
}

func (v *view) GetServiceInfo() map[string]grpc.ServiceInfo { return v.services }

func (v *view) Recv() (*rpb.ServerReflectionRequest, error) {
	request, err := v.ServerReflection_ServerReflectionInfoServer.Recv()
	if err != nil {
		return nil, err
	}
	return request, wire.Status(v.update())
}

func (v *view) update() error {
	c := &call.Call{}
	if err := identify(v.Context(), v.gate, c); err != nil {
		return err
	}
	tools, _ := v.gate.List(v.Context(), c) // a caller that may list nothing still sees the port's own services
	v.show(tools)
	return nil
}

func (v *view) show(tools []*call.Tool) {
	groups, services := [][][]byte{{v.own}}, slices.Clone(v.ownServices)
	places := map[[2]string]int{}
	for _, t := range tools {
		if t.Method == nil {
			continue
		}
		key := [2]string{t.Service, string(protoreflect.FullName(t.Name).Parent())}
		if places[key] == 0 {
			places[key], groups, services = len(groups), append(groups, nil), append(services, key[1])
		}
		groups[places[key]] = append(groups[places[key]], t.Method.Descriptors)
	}
	if sets := slices.Concat(groups...); !slices.EqualFunc(sets, v.sets, bytes.Equal) {
		v.sets, v.Files = sets, mergeCompatible(groups)
	}
	v.services = map[string]grpc.ServiceInfo{}
	for _, name := range services {
		if _, err := v.FindDescriptorByName(protoreflect.FullName(name)); err == nil {
			v.services[name] = grpc.ServiceInfo{}
		}
	}
}

// mergeCompatible takes the sets of each gRPC service, and leaves out a service
// that conflicts with an earlier one, so that it cannot spoil reflection for the others.
func mergeCompatible(groups [][][]byte) *protoregistry.Files {
	files, err := transcode.Merge(slices.Concat(groups...))
	if err == nil {
		return files
	}
	var kept [][]byte
	for _, sets := range groups {
		if merged, err := transcode.Merge(append(kept, sets...)); err == nil {
			kept, files = append(kept, sets...), merged
		}
	}
	return files
}
