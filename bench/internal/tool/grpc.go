// Package tool has the trivial tool servers, which send every order back, and the clients that check them.
package tool

import (
	"fmt"
	"net"

	"google.golang.org/protobuf/proto"

	"github.com/postern/postern/bench/internal/h2"
	"github.com/postern/postern/bench/internal/order"
	pb "github.com/postern/postern/proto/postern/v1"
)

// names are the tools served. Only the policy tells them apart.
var names = []string{"read", "write", "asked", "informed", "redacted", "lookup"}

func serveToolService(listener net.Listener, tools int) error {
	list := &pb.ListToolsResponse{}
	for i := range tools {
		name := fmt.Sprint("tool", i)
		if i < len(names) {
			name = names[i]
		}
		list.Tools = append(list.Tools, &pb.Tool{Name: name, Description: "Returns the order.", InputSchemaJson: order.Schema})
	}
	return h2.Serve(listener, map[string]h2.Handler{
		pb.ToolService_ListTools_FullMethodName: func([]byte) ([]byte, error) { return proto.Marshal(list) },
		pb.ToolService_CallTool_FullMethodName: func(message []byte) ([]byte, error) {
			var request pb.CallToolRequest
			if err := proto.Unmarshal(message, &request); err != nil {
				return nil, err
			}
			return proto.Marshal(&pb.CallToolResponse{ResultJson: request.GetArgumentsJson()})
		},
	})
}

func servePlain(listener net.Listener) error {
	return h2.Serve(listener, map[string]h2.Handler{order.Method: func(message []byte) ([]byte, error) { return message, nil }})
}

// Invoke makes a unary call.
func Invoke(c *h2.Client, path string, request, response proto.Message) error {
	message, err := proto.Marshal(request)
	if err != nil {
		return err
	}
	if message, err = c.Call(path, message); err != nil {
		return err
	}
	return proto.Unmarshal(message, response)
}

// CallTool sends an order to a tool, and checks that it comes back.
func CallTool(c *h2.Client, name string, o order.Order, options *pb.CallOptions) error {
	request, response := &pb.CallToolRequest{Tool: name, ArgumentsJson: o.JSON(), Options: options}, &pb.CallToolResponse{}
	if err := Invoke(c, pb.ToolService_CallTool_FullMethodName, request, response); err != nil {
		return err
	}
	return order.Check(response.GetResultJson(), request.GetArgumentsJson())
}

// DialGRPC connects to a gRPC port without TLS.
func DialGRPC(address string) (*h2.Client, error) {
	socket, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	return h2.NewClient(socket), nil
}

func dialToolService(to Target) (Client, error) {
	c, err := DialGRPC(to.Address)
	return Client{Close: c.Close, Send: func(o order.Order) error { return CallTool(c, "shop/"+to.Tool, o, nil) }}, err
}

func dialPlain(to Target) (Client, error) {
	c, err := DialGRPC(to.Address)
	return Client{Close: c.Close, Send: func(o order.Order) error {
		request := o.Proto()
		response, err := c.Call(order.Method, request)
		if err != nil {
			return err
		}
		return order.Check(response, request)
	}}, err
}
