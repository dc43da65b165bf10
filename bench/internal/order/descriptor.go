package order

import (
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
)

// Method is the path of the plain gRPC method that takes and returns an order.
const Method = "/bench.Orders/Read"

const descriptors = `file {
  name: "order.proto" package: "bench" syntax: "proto3"
  message_type {
    name: "Order"
    field { name: "amount" number: 1 label: LABEL_OPTIONAL type: TYPE_INT64 }
    field { name: "id" number: 2 label: LABEL_OPTIONAL type: TYPE_STRING }
    field { name: "note" number: 3 label: LABEL_OPTIONAL type: TYPE_STRING }
    field { name: "shop" number: 4 label: LABEL_OPTIONAL type: TYPE_STRING }
  }
  service { name: "Orders" method { name: "Read" input_type: ".bench.Order" output_type: ".bench.Order" } }
}`

// DescriptorSet returns what protoc would write for the service of Method.
func DescriptorSet() ([]byte, error) {
	var set descriptorpb.FileDescriptorSet
	if err := prototext.Unmarshal([]byte(descriptors), &set); err != nil {
		return nil, err
	}
	return proto.Marshal(&set)
}
