// Package policytools_test runs the policy commands as their users do.
package policytools_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/postern/postern/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// world is what the commands of one script share.
type world struct {
	*testbed.Bed
	tools       *testbed.Tools
	shop, clerk *testbed.Sidecar
}

func TestScripts(t *testing.T) {
	examples, err := filepath.Abs("../../examples")
	testbed.Must(t, err)
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("EXAMPLES", examples)
			env.Values[world{}] = &world{Bed: testbed.New(env.T().(testing.TB), "")}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"sidecar": command(func(w *world, ts *testscript.TestScript, args []string) {
				w.exits(ts, append([]string{"0", "sidecar"}, args...))
			}),
			"exits": command((*world).exits),
			"start": command((*world).start),
			"adopt": command((*world).adopt),
			"saw":   command((*world).saw),
			"edit":  command((*world).edit),
		},
	})
}

func command(run func(*world, *testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated {
			ts.Fatalf("say what is expected; ! is not supported")
		}
		run(ts.Value(world{}).(*world), ts, args)
	}
}

// exits CODE sidecar ARG... runs a command in the script's directory.
func (w *world) exits(ts *testscript.TestScript, args []string) {
	cmd := w.Command(args[2:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = ts.MkAbs("."), ts.Stdout(), ts.Stderr()
	if err := cmd.Run(); strconv.Itoa(cmd.ProcessState.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// start POLICY runs the service shop, whose tools echo their arguments, and the agent clerk.
func (w *world) start(ts *testscript.TestScript, args []string) {
	ts.Check(w.WritePolicy(ts.ReadFile(args[0])))
	w.tools = w.Tools(testbed.Echo("read", "pay", "lookup", "note")...)
	w.shop, w.clerk = w.Service("shop", w.tools), w.Agent("clerk")
	for name, value := range map[string]string{
		"LIVE": filepath.Join(w.Dir, "policy.yaml"), "CERTS": filepath.Join(w.Dir, "certs"), "TOOLS": w.tools.Addr, "SHOP": w.shop.ServeAddr,
		"AGENT": w.clerk.Addr, "SHOP_LOG": w.shop.AuditDir(), "CLERK_LOG": w.clerk.AuditDir(),
	} {
		ts.Setenv(name, value)
		w.Env = append(w.Env, name+"="+value)
	}
}

// adopt POLICY puts a policy in force in both sidecars.
func (w *world) adopt(ts *testscript.TestScript, args []string) {
	w.SetPolicy(ts.ReadFile(args[0]), w.shop, w.clerk)
}

// saw N checks how many calls have reached the tool server.
func (w *world) saw(ts *testscript.TestScript, args []string) {
	if got := strconv.Itoa(len(w.tools.Calls())); got != args[0] {
		ts.Fatalf("the tool server saw %s calls", got)
	}
}

// edit FROM TO OLD NEW copies a file with one piece of text replaced.
func (w *world) edit(ts *testscript.TestScript, args []string) {
	text := ts.ReadFile(args[0])
	if !strings.Contains(text, args[2]) {
		ts.Fatalf("%s has no %q", args[0], args[2])
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(strings.Replace(text, args[2], args[3], 1)), 0o600))
}
