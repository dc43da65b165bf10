package grpc

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/postern/postern/internal/call"
)

// methodsIn returns n methods of a service that, like many, calls its file service.proto.
func methodsIn(pkg string, n int) (tools []*call.Tool) {
	for i := range n {
		name, message := fmt.Sprint("Get", pkg, i), new("."+pkg+".Item")
		set, _ := proto.Marshal(&descriptorpb.FileDescriptorSet{File: []*descriptorpb.FileDescriptorProto{{
			Name: new("service.proto"), Package: &pkg, MessageType: []*descriptorpb.DescriptorProto{{Name: new("Item")}},
			Service: []*descriptorpb.ServiceDescriptorProto{{
				Name: new("Items"), Method: []*descriptorpb.MethodDescriptorProto{{Name: &name, InputType: message, OutputType: message}},
			}},
		}}})
		tool := &call.Tool{Service: pkg, Method: &call.Method{Descriptors: set}}
		tool.Name = pkg + ".Items." + name
		tools = append(tools, tool)
	}
	return tools
}

func TestConflictingDescriptorsCostNoMoreThanTheirNumber(t *testing.T) {
	allocations := func(n int) float64 {
		tools := append(methodsIn("shop", n), methodsIn("bank", n)...)
		return testing.AllocsPerRun(1, func() {
			v := &view{}
			if v.show(tools); len(v.services) != 1 {
				t.Fatalf("the services are %v", v.services)
			}
		})
	}
	if few, many := allocations(20), allocations(80); many > 6*few {
		t.Errorf("%v allocations for 40 methods, and %v for 160", few, many)
	}
}
