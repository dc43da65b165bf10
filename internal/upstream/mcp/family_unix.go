//go:build unix

package mcp

import (
	"io"
	"os/exec"
	"sync"
	"syscall"
)

// family is a process group. Its leader is a shell that waits on a pipe from
// the sidecar and then kills the group, so that the group dies with the sidecar
// however that ends. An image without a shell has no such keeper, but there the
// sidecar is the container's first process, which takes all others with it.
type family struct {
	mu       sync.Mutex
	group    int // zero once killed, since the number may be used again
	keeper   *exec.Cmd
	lifeline io.Closer
}

func startFamily(cmd *exec.Cmd) (*family, error) {
	f := &family{keeper: exec.Command("/bin/sh", "-c", `trap '' HUP INT TERM; read -r _; kill -s KILL 0`)}
	f.keeper.Env, f.keeper.SysProcAttr = []string{}, &syscall.SysProcAttr{Setpgid: true}
	var err error
	if f.lifeline, err = f.keeper.StdinPipe(); err != nil {
		return nil, err
	}
	if f.keeper.Start() == nil {
		f.group = f.keeper.Process.Pid
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: f.group}
	if err := cmd.Start(); err != nil {
		f.kill()
		return nil, err
	}
	if f.group == 0 {
		f.group = cmd.Process.Pid
	}
	return f, nil
}

func (f *family) terminate() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.group != 0 {
		_ = syscall.Kill(-f.group, syscall.SIGTERM)
	}
}

func (f *family) kill() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.group != 0 {
		_ = syscall.Kill(-f.group, syscall.SIGKILL)
		f.lifeline.Close()
		_ = f.keeper.Wait() // it was killed, or never started
		f.group = 0
	}
}
