// Command server runs the tools of one example: go run ./examples/server refund
package main

import (
	"flag"
	"log"
	"net"

	"github.com/postern/postern/examples/fund"
	"github.com/postern/postern/examples/parts"
	"github.com/postern/postern/examples/refund"
	"github.com/postern/postern/pkg/toolserver"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:9000", "the address that the sidecar dials")
	flag.Parse()
	tools := map[string]func() []toolserver.Tool{"refund": refund.Tools, "parts": parts.Tools, "fund": fund.Tools}[flag.Arg(0)]
	if tools == nil {
		log.Fatal("usage: server [-listen ADDRESS] refund|parts|fund")
	}
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		log.Fatal(err)
	}
	log.Print("serving ", flag.Arg(0), " at ", listener.Addr())
	log.Fatal(toolserver.New(tools()...).Serve(listener))
}
