// Command repo serves a git repository as tools: go run ./examples/repo DIR
//
// Edits go to the working tree, and a merge commits them. A DIR that does not
// exist becomes a new repository with a few files.
package main

import (
	"context"
	"flag"
	"log"
	"net"

	"github.com/postern/postern/pkg/toolserver"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:9000", "the address that the sidecar dials")
	if flag.Parse(); flag.NArg() != 1 {
		log.Fatal("usage: repo [-listen ADDRESS] DIR")
	}
	r, err := openRepository(context.Background(), flag.Arg(0))
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		log.Fatal(err)
	}
	log.Print("serving ", flag.Arg(0), " at ", listener.Addr())
	log.Fatal(toolserver.New(r.tools()...).Serve(listener))
}
