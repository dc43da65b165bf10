// Command sidecar is Postern: the gate beside each agent and each tool server.
package main

import (
	"os"

	"github.com/postern/postern/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:]))
}
