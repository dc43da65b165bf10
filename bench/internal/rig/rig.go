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
	"strings"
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
	// Shop and Clerk are set by Postern.
	Shop, Clerk *fleet.Sidecar

	paths Paths
	stops []func()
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
	_, err = r.start(process{name: "tools", command: []string{self, ServeCommand, upstream.Name, r.Address("tools")}})
	return r, err
}

// Close stops every process and removes the files.
func (r *Rig) Close() error {
	if r.Fleet == nil {
		return nil
	}
	err := r.Fleet.Close()
	for _, stop := range slices.Backward(r.stops) {
		stop()
	}
	return errors.Join(err, os.RemoveAll(r.Dir))
}

// process is a program that listens at the address of its name, or else at a Unix socket in the rig's directory.
type process struct {
	name, socket string
	command, env []string
}

// start runs a process, and returns its PID once it listens.
func (r *Rig) start(p process) (int, error) {
	if _, err := exec.LookPath(p.command[0]); err != nil {
		return 0, fmt.Errorf("%s is %w", strings.Split(p.name, "-")[0], ErrMissing)
	}
	log, err := os.Create(r.path(p.name + ".log"))
	if err != nil {
		return 0, err
	}
	defer log.Close()
	cmd := exec.Command(p.command[0], p.command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = r.Dir, append(os.Environ(), p.env...), log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait(); close(ended) }()
	r.stops = append(r.stops, func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // with its workers; it may have ended already
		<-ended
	})
	return cmd.Process.Pid, r.await(p, ended)
}

func (r *Rig) await(p process, ended chan error) error {
	for limit := time.Now().Add(patience); len(ended) == 0 && time.Now().Before(limit); time.Sleep(10 * time.Millisecond) {
		if r.listens(p) {
			return nil
		}
	}
	return fmt.Errorf("%s did not start:\n%s", p.name, r.logTail(p.name))
}

func (r *Rig) listens(p process) bool {
	if p.socket != "" {
		_, err := os.Stat(r.path(p.socket))
		return err == nil
	}
	socket, err := net.Dial("tcp", r.Address(p.name))
	return err == nil && socket.Close() == nil
}

func (r *Rig) logTail(name string) []byte {
	text, _ := os.ReadFile(r.path(name + ".log")) // only adds to an error
	return text[max(0, len(text)-4000):]
}

func (r *Rig) path(name string) string { return filepath.Join(r.Dir, name) }

func (r *Rig) write(name, content string) error {
	return os.WriteFile(r.path(name), []byte(content), 0o600)
}

// expanded returns a committed configuration file, with its addresses filled in.
func (r *Rig) expanded(name string) string { return r.Expand(config.Text(name)) }

func (r *Rig) startAll(processes ...process) (pids []int, err error) {
	for _, p := range processes {
		pid, err := r.start(p)
		if err != nil {
			return nil, err
		}
		pids = append(pids, pid)
	}
	return pids, nil
}
