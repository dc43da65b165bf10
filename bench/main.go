// Command bench measures Postern beside its peers. docs/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/postern/postern/bench/internal/load"
	"github.com/postern/postern/bench/internal/report"
	"github.com/postern/postern/bench/internal/rig"
	"github.com/postern/postern/bench/internal/tool"
)

var (
	root     = flag.String("root", "..", "the repository")
	cell     = flag.Duration("cell", 2*time.Second, "how long one contestant is measured in one round")
	rounds   = flag.Int("rounds", 3, "rounds, of which the median counts")
	hold     = flag.Duration("hold", 0, "only keep Postern under load for this long, and print its PIDs, for a profiler")
	size     = flag.Int("size", 256, "bytes in a call")
	inFlight = flag.Int("in-flight", 64, "calls in flight")
)

func main() {
	debug.SetGCPercent(800)
	runtime.GOMAXPROCS(1) // the other cores are for the contestants
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	if flag.Parse(); flag.Arg(0) == rig.ServeCommand {
		return serve(flag.Arg(1), flag.Arg(2))
	}
	dir, err := filepath.Abs(*root)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	s := &session{ctx: ctx, cell: *cell, rounds: *rounds, paths: rig.Paths{Sidecar: filepath.Join(dir, "bin", "sidecar"), Tools: filepath.Join(dir, ".tools", "bench")}}
	if err := os.MkdirAll(s.paths.Tools, 0o750); err != nil {
		return err
	}
	shape := load.Shape{InFlight: *inFlight}
	if *hold > 0 {
		return s.withRig(tool.ToolService, []starter{rig.Postern}, func(_ *rig.Rig, c []rig.Contestant) error {
			fmt.Printf("PIDs (agent's, service's): %d,%d\n", c[0].PIDs[0], c[0].PIDs[1])
			s.rounds = 1
			scores, err := s.race(entries(c, *size, shape), *hold)
			fmt.Println(scoreTable("Held", scores, "", func(score) string { return "" }))
			return err
		})
	}
	return s.withRig(tool.ToolService, []starter{rig.Direct, rig.HAProxy, rig.Postern}, func(_ *rig.Rig, c []rig.Contestant) error {
		scores, err := s.race(entries(c, *size, shape), s.cell)
		if err != nil {
			return err
		}
		fmt.Println(scoreTable("Reads", scores, "Postern's rate", func(o score) string { return report.Ratio(scores[2].PerSecond, o.PerSecond) }))
		fmt.Printf("Postern / HAProxy, calls a second: %.2f\n", scores[2].PerSecond/scores[1].PerSecond)
		return nil
	})
}

func serve(protocol, address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	for _, p := range tool.Protocols {
		if p.Name == protocol {
			return p.Serve(listener)
		}
	}
	return errors.New("no such protocol")
}
