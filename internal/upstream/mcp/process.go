package mcp

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/postern/postern/internal/mcpwire"
)

// grace is how long a process gets to exit, first after its input ends and then after a signal.
const grace = time.Second

// process is a server with all that it starts. None of that outlives the
// server's first process, or the sidecar.
type process struct {
	stdin, stdout *os.File
	family        *family
	log           *zap.Logger
	exited        chan struct{}
	// cleared is closed once the family is dead and its output is closed.
	cleared  chan struct{}
	stopping chan struct{}
	stopOnce sync.Once
}

// inherited names the variables that a program needs to find its files. None holds a credential.
var inherited = []string{
	"HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER",
	"APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROCESSOR_ARCHITECTURE",
	"PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "USERNAME", "USERPROFILE",
}

func environment(extra map[string]string) []string {
	env := []string{} // nil would mean the sidecar's own
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	for name, value := range extra {
		env = append(env, name+"="+value)
	}
	return env
}

func startProcess(cfg Config) (*process, error) {
	childIn, stdin, inErr := os.Pipe()
	stdout, childOut, outErr := os.Pipe()
	stderr, childErr, errErr := os.Pipe()
	defer closeAll(childIn, childOut, childErr)

	cmd := exec.Command(cfg.Command[0], cfg.Command[1:]...)
	cmd.Dir, cmd.Env = cfg.Dir, environment(cfg.Env)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = childIn, childOut, childErr
	p := &process{stdin: stdin, stdout: stdout, exited: make(chan struct{}), cleared: make(chan struct{}), stopping: make(chan struct{})}
	err := errors.Join(inErr, outErr, errErr)
	if err == nil {
		p.family, err = startFamily(cmd)
	}
	if err != nil {
		closeAll(stdin, stdout, stderr)
		return nil, err
	}
	p.log = cfg.Log.With(zap.String("program", cfg.Command[0]), zap.Int("pid", cmd.Process.Pid))
	go p.supervise(cmd, stderr)
	return p, nil
}

func (p *process) supervise(cmd *exec.Cmd, stderr *os.File) {
	defer close(p.cleared)
	logged := make(chan struct{})
	go func() {
		defer close(logged)
		logLines(stderr, p.log)
	}()
	_ = cmd.Wait() // the state says the same
	close(p.exited)
	p.family.kill()
	// A daemon that left the family may hold the pipes open.
	withinGrace(logged)
	select {
	case <-p.stopping:
	default:
		p.log.Warn("an MCP server exited", zap.Stringer("state", cmd.ProcessState))
		withinGrace(p.stopping) // for its last answers to be read
	}
	closeAll(p.stdin, p.stdout, stderr)
}

func logLines(stderr io.Reader, log *zap.Logger) {
	for reader := bufio.NewReader(stderr); ; {
		line, err := mcpwire.ReadLine(reader)
		if err != nil && !errors.Is(err, mcpwire.ErrTooLarge) {
			return
		}
		if len(line) > 0 {
			log.Info("an MCP server wrote to its standard error", zap.ByteString("line", line))
		}
	}
}

// stop ends the process as gently as works, and waits for that.
func (p *process) stop() {
	p.stopOnce.Do(func() {
		close(p.stopping)
		p.stdin.Close()
		if !withinGrace(p.exited) {
			p.family.terminate()
		}
		if !withinGrace(p.exited) {
			p.family.kill()
		}
	})
	<-p.cleared
}

func withinGrace(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-time.After(grace):
		return false
	}
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		f.Close()
	}
}
