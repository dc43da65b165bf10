package grpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	rpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
)

// reflectOn asks a server for its services, and a descriptor set that defines them.
func reflectOn(ctx context.Context, conn *grpc.ClientConn) (set []byte, services []string, err error) {
	// The two versions have the same messages.
	for _, path := range []string{
		rpb.ServerReflection_ServerReflectionInfo_FullMethodName,
		grpc_reflection_v1alpha.ServerReflection_ServerReflectionInfo_FullMethodName,
	} {
		if set, services, err = reflectAt(ctx, conn, path); status.Code(err) != codes.Unimplemented {
			return set, services, err
		}
	}
	return nil, nil, errors.New("it has neither postern.v1.ToolService nor reflection; turn reflection on, or give the upstream `descriptors`")
}

func reflectAt(ctx context.Context, conn *grpc.ClientConn, path string) (set []byte, services []string, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, path)
	if err != nil {
		return nil, nil, err
	}
	r := reflector{stream, map[string]*descriptorpb.FileDescriptorProto{}}
	if services, err = r.services(); err == nil {
		err = r.fetchImports()
	}
	if err != nil {
		return nil, nil, fmt.Errorf("reflection: %w", err)
	}
	r.finish()
	var files descriptorpb.FileDescriptorSet
	for _, name := range slices.Sorted(maps.Keys(r.files)) {
		files.File = append(files.File, r.files[name])
	}
	set, err = proto.MarshalOptions{Deterministic: true}.Marshal(&files)
	return set, services, err
}

type reflector struct {
	stream grpc.ClientStream
	files  map[string]*descriptorpb.FileDescriptorProto
}

// ask sends one request, and keeps the files that come back.
func (r *reflector) ask(request *rpb.ServerReflectionRequest) (*rpb.ServerReflectionResponse, error) {
	if err := r.stream.SendMsg(request); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	response := &rpb.ServerReflectionResponse{}
	if err := r.stream.RecvMsg(response); err != nil {
		return nil, err
	}
	for _, data := range response.GetFileDescriptorResponse().GetFileDescriptorProto() {
		file := &descriptorpb.FileDescriptorProto{}
		if err := proto.Unmarshal(data, file); err != nil {
			return nil, err
		}
		r.files[file.GetName()] = file
	}
	return response, nil
}

// services lists the services and fetches their files. One that the server
// cannot describe is left out, unless that leaves nothing.
func (r *reflector) services() ([]string, error) {
	listed, err := r.ask(&rpb.ServerReflectionRequest{MessageRequest: &rpb.ServerReflectionRequest_ListServices{}})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, service := range listed.GetListServicesResponse().GetService() {
		if isInfrastructure(service.GetName()) {
			continue
		}
		symbol := &rpb.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: service.GetName()}
		if _, err := r.ask(&rpb.ServerReflectionRequest{MessageRequest: symbol}); err != nil {
			return nil, err
		}
		names = append(names, service.GetName())
	}
	if len(r.files) == 0 {
		return nil, errors.New("the server describes no service; give the upstream `descriptors`")
	}
	slices.Sort(names)
	return names, nil
}

// fetchImports asks for the files that the server did not send unasked. One that
// it lacks is taken as empty, which does no harm if it defines only options.
func (r *reflector) fetchImports() error {
	for name := r.missing(); name != ""; name = r.missing() {
		r.files[name] = &descriptorpb.FileDescriptorProto{Name: proto.String(name)}
		file := &rpb.ServerReflectionRequest_FileByFilename{FileByFilename: name}
		if _, err := r.ask(&rpb.ServerReflectionRequest{MessageRequest: file}); err != nil {
			return err
		}
	}
	return nil
}

func (r *reflector) missing() string {
	for _, file := range r.files {
		for _, name := range file.GetDependency() {
			if r.files[name] == nil {
				return name
			}
		}
	}
	return ""
}

// finish ends the stream in good order, so that the server logs no cancellation.
func (r *reflector) finish() {
	if r.stream.CloseSend() == nil {
		_ = r.stream.RecvMsg(&rpb.ServerReflectionResponse{}) // all that was wanted has been read
	}
}
