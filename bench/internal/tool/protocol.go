package tool

import (
	"fmt"
	"net"
	"slices"

	"github.com/postern/postern/bench/internal/order"
)

// Protocol is a way to serve and to call a tool.
type Protocol struct {
	Name string
	// Tool is the name that Postern gives to the server's read, and Tools the number that it serves.
	Tool  string
	Tools int
	// Path is that of the server, if it speaks HTTP/1.
	Path  string
	Serve func(net.Listener) error
	Dial  func(Target) (Client, error)
}

// Target is where a client sends its orders. Path, Token (a bearer token) and Session are for HTTP/1.
type Target struct {
	Address, Tool, Path, Token, Session string
}

// Client sends orders, from any number of goroutines.
type Client struct {
	// Send returns nil only if the same order came back.
	Send  func(order.Order) error
	Close func()
}

// The protocols, each both a door and an upstream of Postern.
var (
	ToolService = toolService("CallTool", 10)
	Plain       = &Protocol{Name: "plain gRPC", Tool: "bench.Orders.Read", Tools: 1, Serve: servePlain, Dial: dialPlain}
	MCP         = &Protocol{Name: "MCP", Tool: "read", Tools: 1, Path: "/mcp", Serve: serveMCP, Dial: dialMCP}
	A2A         = &Protocol{Name: "A2A", Tool: "read", Tools: 1, Path: "/a2a", Serve: serveA2A, Dial: dialA2A}

	Protocols = []*Protocol{ToolService, Plain, MCP, A2A}
	// Catalogs are ToolService with more and more tools.
	Catalogs = []*Protocol{ToolService, toolService("1,000 tools", 1000), toolService("10,000 tools", 10_000)}
)

func toolService(name string, tools int) *Protocol {
	serve := func(l net.Listener) error { return serveToolService(l, tools) }
	return &Protocol{Name: name, Tool: "read", Tools: tools, Serve: serve, Dial: dialToolService}
}

// Named returns the protocol of that name.
func Named(name string) (*Protocol, error) {
	for _, p := range slices.Concat(Protocols, Catalogs) {
		if p.Name == name {
			return p, nil
		}
	}
	return nil, fmt.Errorf("no protocol is named %q", name)
}

// Serve runs the tool server of the named protocol until the process ends.
func Serve(name, address string) error {
	p, err := Named(name)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return p.Serve(listener)
}
