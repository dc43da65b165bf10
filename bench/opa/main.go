// Command opa is the benchmark's policy peer: OPA as a library, with a prepared
// query. It is a module of its own so that nothing else has to build OPA.
//
//	opa serve SOCKET      answers Envoy's ext_authz, and logs decisions to standard output
//	opa time AGENTS SPAN  prints the nanoseconds that one decision takes
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
)

func main() {
	debug.SetGCPercent(400)
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "opa:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	switch {
	case len(args) == 2 && args[0] == "serve":
		return serve(args[1])
	case len(args) == 3 && args[0] == "time":
		return timeDecision(args[1], args[2])
	}
	return errors.New("usage: opa serve SOCKET | opa time AGENTS SPAN")
}
