package tool

import (
	"net"

	"github.com/postern/postern/bench/internal/order"
)

// Protocol is a way to serve and to call a tool.
type Protocol struct {
	Name string
	// Tool is the name that Postern gives to the server's read.
	Tool  string
	Serve func(net.Listener) error
	Dial  func(Target) (Client, error)
}

// Target is where a client sends its orders.
type Target struct {
	Address, Tool string
}

// Client sends orders, from any number of goroutines.
type Client struct {
	// Send returns nil only if the same order came back.
	Send  func(order.Order) error
	Close func() error
}

// The protocols, each both a door and an upstream of Postern.
var (
	ToolService = &Protocol{Name: "CallTool", Tool: "read", Serve: serveToolService, Dial: dialToolService}
	Plain       = &Protocol{Name: "plain gRPC", Tool: "bench.Orders.Read", Serve: servePlain, Dial: dialPlain}

	Protocols = []*Protocol{ToolService, Plain}
)
