// Package rig starts a tool server and the contestants in front of it, as real processes on loopback.
package rig

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/postern/postern/bench/config"
	"github.com/postern/postern/bench/internal/tool"
	"github.com/postern/postern/internal/fleet"
)

const patience = 2 * time.Minute

// ServeCommand is the first argument that makes this program a tool server. A protocol's name and an address follow.
const ServeCommand = "serve-tools"

// ErrMissing is wrapped by the error for a peer that is not installed.
var ErrMissing = errors.New("not installed")

// Paths says where programs are.
type Paths struct {
	// Sidecar is Postern's binary. Tools holds the peers, and the runs' files while they last.
	Sidecar, Tools string
}

// Rig is one tool server and whatever has been started in front of it.
type Rig struct {
	*fleet.Fleet
	// Upstream is what the tool server speaks.
	Upstream *tool.Protocol

	paths     Paths
	processes []*exec.Cmd
}

// New starts a tool server. Even after an error the rig must be closed.
func New(paths Paths, upstream *tool.Protocol) (*Rig, error) {
	r := &Rig{Upstream: upstream, paths: paths}
	dir, err := os.MkdirTemp(paths.Tools, "run-")
	if err != nil {
		return r, err
	}
	if r.Fleet, err = fleet.New(dir, paths.Sidecar); err != nil {
		return r, err
	}
	self, err := os.Executable()
	if err != nil {
		return r, err
	}
	_, err = r.start("tools", []string{"GOMAXPROCS=1"}, self, ServeCommand, upstream.Name, r.Address("tools"))
	return r, err
}

// Close stops every process and removes the files.
func (r *Rig) Close() error {
	if r.Fleet == nil {
		return nil
	}
	err := r.Fleet.Close()
	for _, cmd := range slices.Backward(r.processes) {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // with its workers; it may have ended already
		_ = cmd.Wait()                                      // reports the signal
	}
	return errors.Join(err, os.RemoveAll(r.Dir))
}

// start runs a program, and returns its PID once it listens at the address of its name.
func (r *Rig) start(name string, env []string, program string, args ...string) (int, error) {
	if _, err := exec.LookPath(program); err != nil {
		return 0, fmt.Errorf("%s is %w", filepath.Base(program), ErrMissing)
	}
	log, err := os.Create(r.path(name + ".log"))
	if err != nil {
		return 0, err
	}
	defer log.Close()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = r.Dir, append(os.Environ(), env...), log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	r.processes = append(r.processes, cmd)
	return cmd.Process.Pid, r.await(name, cmd.Process.Pid)
}

func (r *Rig) await(name string, pid int) error {
	for limit := time.Now().Add(patience); time.Now().Before(limit); time.Sleep(10 * time.Millisecond) {
		if socket, err := net.Dial("tcp", r.Address(name)); err == nil {
			return socket.Close()
		}
		if ended, _ := syscall.Wait4(pid, nil, syscall.WNOHANG, nil); ended == pid {
			r.processes = r.processes[:len(r.processes)-1]
			break
		}
	}
	text, _ := os.ReadFile(r.path(name + ".log")) // only adds to the error
	return fmt.Errorf("%s did not start:\n%s", name, text[max(0, len(text)-4000):])
}

func (r *Rig) path(name string) string { return filepath.Join(r.Dir, name) }

func (r *Rig) write(name string, content []byte) error {
	return os.WriteFile(r.path(name), content, 0o600)
}

// configure copies a committed configuration file, with its addresses filled in.
func (r *Rig) configure(name string) error { return r.write(name, []byte(r.Expand(config.Text(name)))) }
