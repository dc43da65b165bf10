// Command bench measures Postern beside its peers. docs/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/postern/postern/bench/internal/rig"
	"github.com/postern/postern/bench/internal/tool"
)

var (
	root     = flag.String("root", ".", "the repository")
	run      = flag.String("run", "", "the scenarios to run, with commas between (default all): "+strings.Join(names(), ", "))
	cell     = flag.Duration("cell", time.Second, "how long most rows are measured in one round")
	rounds   = flag.Int("rounds", 3, "rounds, of which the median counts")
	rate     = flag.Int("rate", 1000, "calls a second in the scenario paced")
	write    = flag.Bool("write", false, "put the tables and the plot of a whole run in docs/")
	quick    = flag.Bool("quick", false, "only compare reads with HAProxy, and print the ratio last")
	hold     = flag.Duration("hold", 0, "only keep Postern under load for this long, and print its PIDs for a profiler")
	protocol = flag.String("protocol", tool.ToolService.Name, "with -hold: CallTool, 'plain gRPC', MCP or A2A")
	size     = flag.Int("size", small, "with -quick or -hold: bytes in a call")
	inFlight = flag.Int("in-flight", busy.InFlight, "with -quick or -hold: calls in flight")
)

type scenario struct {
	name string
	run  func(*session) error
}

var scenarios = []scenario{
	{"reads", reads}, {"latency", latency}, {"paced", paced}, {"plain", plain}, {"mcp", mcp},
	{"sizes", sizes}, {"concurrency", concurrency}, {"doors", doors}, {"features", features}, {"listing", listing},
	{"connections", connections}, {"lifecycle", lifecycle}, {"decision", decision}, {"parts", parts},
}

func names() (all []string) {
	for _, s := range scenarios {
		all = append(all, s.name)
	}
	return all
}

func main() {
	// The load generator and the tool server keep to one core each, and seldom collect.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(800)
	if err := start(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func start() error {
	if flag.Parse(); flag.Arg(0) == rig.ServeCommand {
		return tool.Serve(flag.Arg(1), flag.Arg(2))
	}
	if err := checkFlags(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	s, err := newSession(ctx)
	switch {
	case err != nil:
		return err
	case *hold > 0:
		return holdLoad(s)
	case *quick:
		return quickRatio(s)
	}
	return runScenarios(s)
}

func checkFlags() error {
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("%q is not a flag; choose scenarios with -run", flag.Arg(0))
	case *cell < 10*time.Millisecond || *rounds < 1 || *size < 1 || *inFlight < 1 || *rate < 1 || *rate > 1e6:
		return errors.New("-cell is at least 10ms, -rate from 1 to 1000000, and -rounds, -size and -in-flight at least 1")
	case *write && (*run != "" || *quick || *hold > 0):
		return errors.New("-write replaces every table, so it needs a whole run")
	}
	for _, name := range chosen() {
		if !slices.Contains(names(), name) {
			return fmt.Errorf("no scenario is named %q; there are %s", name, strings.Join(names(), ", "))
		}
	}
	return nil
}

func chosen() []string {
	if *run == "" {
		return names()
	}
	return strings.Split(*run, ",")
}

// runScenarios goes on after a failure, but then writes nothing.
func runScenarios(s *session) error {
	var failures []error
	for _, sc := range scenarios {
		if slices.Contains(chosen(), sc.name) && s.ctx.Err() == nil {
			if err := sc.run(s); err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", sc.name, err))
			}
		}
	}
	fmt.Println(s.summary())
	if err := errors.Join(append(failures, s.ctx.Err())...); err != nil || !*write {
		return err
	}
	return s.publish(filepath.Join(s.root, "docs"))
}
