package grpc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/transcode"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

// plain reaches a server's own gRPC services.
type plain struct {
	conn    *grpc.ClientConn
	paths   []string // of descriptor sets; with none, the server is asked
	current atomic.Pointer[methods]
}

// methods is what one version of the descriptors defines.
type methods struct {
	source [][]byte
	tools  []*call.Tool
	byName map[string]*method
}

type method struct {
	grpc.StreamDesc
	// load makes the codecs when they are first needed.
	load func() (*transcode.Method, error)
}

// List reads the descriptors again, and works on them only if they have changed.
func (p *plain) List(ctx context.Context) ([]*call.Tool, error) {
	source, served, err := p.describe(ctx)
	if err != nil {
		return nil, err
	}
	version := append(slices.Clone(source), []byte(strings.Join(served, " ")))
	if m := p.current.Load(); m != nil && slices.EqualFunc(m.source, version, bytes.Equal) {
		return m.tools, nil
	}
	files, err := transcode.Merge(source)
	if err != nil {
		return nil, fmt.Errorf("its descriptors are not usable: %w; make a set with `buf build -o FILE` or `protoc --include_imports -o FILE`", err)
	}
	m, err := methodsOf(transcode.NewAPI(files), served)
	if err != nil {
		return nil, err
	}
	m.source = version
	p.current.Store(m)
	return m.tools, nil
}

// describe returns descriptor sets and, if known, which of their services are served.
func (p *plain) describe(ctx context.Context) (sets [][]byte, served []string, err error) {
	if len(p.paths) == 0 {
		set, served, err := reflectOn(ctx, p.conn)
		return [][]byte{set}, served, err
	}
	for _, path := range p.paths {
		set, err := os.ReadFile(path)
		if err != nil {
			return nil, nil, fmt.Errorf("descriptors: %w", err)
		}
		sets = append(sets, set)
	}
	return sets, nil, nil
}

// isInfrastructure reports whether a service is about the server, not its work.
func isInfrastructure(service string) bool {
	return slices.ContainsFunc([]string{"grpc.reflection.", "grpc.health.", "grpc.channelz."}, func(prefix string) bool {
		return strings.HasPrefix(service, prefix)
	})
}

func methodsOf(api *transcode.API, served []string) (*methods, error) {
	m := &methods{byName: map[string]*method{}}
	for _, md := range api.Methods() {
		service := string(md.Parent().FullName())
		if isInfrastructure(service) || served != nil && !slices.Contains(served, service) {
			continue
		}
		if service == pb.ToolService_ServiceDesc.ServiceName {
			return nil, errors.New("it has postern.v1.ToolService, but ListTools fails")
		}
		if err := m.add(api, md); err != nil {
			return nil, fmt.Errorf("%s: %w", md.FullName(), err)
		}
	}
	return m, nil
}

func (m *methods) add(api *transcode.API, md protoreflect.MethodDescriptor) error {
	name := string(md.FullName())
	descriptors, cutErr := api.Cut(md)
	input, inputErr := api.Schema(md.Input())
	output, outputErr := api.Schema(md.Output())
	if err := errors.Join(cutErr, inputErr, outputErr); err != nil {
		return err
	}
	added := &method{
		StreamDesc: grpc.StreamDesc{ClientStreams: md.IsStreamingClient(), ServerStreams: md.IsStreamingServer()},
		load:       sync.OnceValues(func() (*transcode.Method, error) { return transcode.Load(descriptors, name) }),
	}
	m.byName[name] = added
	m.tools = append(m.tools, &call.Tool{
		Definition: policy.Definition{Name: name, Description: transcode.Comment(md), InputSchema: input, OutputSchema: output},
		Method: &call.Method{
			ClientStreams: added.ClientStreams, ServerStreams: added.ServerStreams, Descriptors: descriptors, Canonical: added.canonical,
		},
	})
	return nil
}

func (m *method) canonical(args []byte) ([]byte, error) {
	codecs, err := m.load()
	if err != nil {
		return nil, err
	}
	return codecs.Request.Canonical(args)
}
