//go:build unix

package mcp

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
)

func TestAChildHasAMinimalEnvironment(t *testing.T) {
	t.Setenv("CLOUD_SECRET", "s3cret")
	env := ask(t, open(t, childConfig(mcpwire.LastHandshake)), "ann", "env")
	if strings.Contains(env, "s3cret") || !strings.Contains(env, "PATH=") || !strings.Contains(env, roleVariable) {
		t.Errorf("the child has %s", env)
	}
}

func TestACrashedChildIsReplacedAndItsFamilyEnds(t *testing.T) {
	t.Parallel()
	u := open(t, childConfig(mcpwire.LastHandshake))
	family, other := ask(t, u, "ann", "spawn"), ask(t, u, "bob", "session")
	if _, err := u.Call(t.Context(), as("ann", "crash", "{}")); fate(err) != "unknown" {
		t.Fatalf("%s: %v", fate(err), err)
	}
	awaitEnd(t, family)
	if ask(t, u, "ann", "echo") != "ok" || ask(t, u, "bob", "session") != other {
		t.Error("the crash reached another caller")
	}
}

// freeze stops a child, lets a call to it time out, and returns the child's family.
func freeze(t *testing.T, u *Upstream, meanwhile func()) (family string, pid int) {
	t.Helper()
	family = ask(t, u, "ann", "spawn")
	pid, _ = strconv.Atoi(strings.Fields(family)[0])
	_ = syscall.Kill(pid, syscall.SIGSTOP)
	meanwhile()
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := u.Call(ctx, as("ann", "hang", "{}")); fate(err) != "unknown" {
		t.Fatalf("%s: %v", fate(err), err)
	}
	return family, pid
}

func impatient(revision string) Config {
	cfg := childConfig(revision)
	cfg.hangLimit = 50 * time.Millisecond
	return cfg
}

func TestAHungChildIsReplaced(t *testing.T) {
	for _, revision := range bothEras {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			u := open(t, impatient(revision))
			family, _ := freeze(t, u, func() {})
			awaitEnd(t, family)
			if got := ask(t, u, "ann", "echo"); got != "ok" {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestASilentChildLivesWhileACallHasTimeLeft(t *testing.T) {
	t.Parallel()
	u := open(t, impatient(mcpwire.LastHandshake))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	patient := make(chan error, 1)
	_, pid := freeze(t, u, func() {
		go func() { _, err := u.Call(ctx, as("ann", "echo", "{}")); patient <- err }()
	})
	time.Sleep(3 * grace) // long enough for a stop to end in a kill
	_ = syscall.Kill(pid, syscall.SIGCONT)
	if err := <-patient; err != nil {
		t.Error(err)
	}
}

func TestCloseLeavesNoProcess(t *testing.T) {
	t.Parallel()
	u := open(t, childConfig(mcpwire.LastHandshake))
	family := ask(t, u, "ann", "spawn")
	_ = u.Close()
	awaitEnd(t, family)
}

func TestAKilledSidecarLeavesNoProcess(t *testing.T) {
	t.Parallel()
	parent := exec.Command(childConfig("").Command[0])
	parent.Env = append(os.Environ(), roleVariable+"=parent")
	out, _ := parent.StdoutPipe()
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	family, _ := bufio.NewReader(out).ReadString('\n')
	_ = parent.Process.Kill()
	_ = parent.Wait()
	awaitEnd(t, family)
}

func TestAChildsLastWordsAreLogged(t *testing.T) {
	t.Parallel()
	core, logs := observer.New(zap.InfoLevel)
	u := open(t, Config{Command: []string{"/bin/sh", "-c", "echo no such folder >&2; exit 2"}, Log: zap.New(core)})
	if _, err := u.List(t.Context(), &call.Call{}); err == nil || !strings.Contains(err.Error(), "exited") {
		t.Fatalf("got %v", err)
	}
	if logs.FilterField(zap.ByteString("line", []byte("no such folder"))).Len() != 1 {
		t.Errorf("the log has %v", logs.All())
	}
}

// awaitEnd waits for the two processes that the tool "spawn" reported. One
// that only waits for a container's first process to reap it has ended.
func awaitEnd(t *testing.T, family string) {
	t.Helper()
	pids := strings.Fields(family)
	if len(pids) != 2 {
		t.Fatalf("got %q, want two process IDs", family)
	}
	for _, text := range pids {
		pid, _ := strconv.Atoi(text)
		eventually(t, "process "+text+" ends", func() bool {
			stat, _ := os.ReadFile("/proc/" + text + "/stat")
			return syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z ")
		})
	}
}
