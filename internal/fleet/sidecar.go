package fleet

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

const patience = 60 * time.Second

// Sidecar is one `sidecar run`. It may be stopped and started again, from one goroutine at a time.
type Sidecar struct {
	// Dir holds its sidecar.yaml, its log and its data.
	Dir string
	// Addr is its agent port, ServeAddr its mTLS port, and Admin its HTTP port.
	Addr, ServeAddr, Admin string

	fleet *Fleet
	cmd   *exec.Cmd
	ended chan struct{}
}

// ConfigFile returns the path of its sidecar.yaml.
func (s *Sidecar) ConfigFile() string { return filepath.Join(s.Dir, "sidecar.yaml") }

// AuditDir returns the folder of its audit log.
func (s *Sidecar) AuditDir() string { return filepath.Join(s.Dir, "data", "audit") }

// Log returns all that it has printed.
func (s *Sidecar) Log() string {
	text, _ := os.ReadFile(s.logFile()) // there is none before the first start
	return string(text)
}

func (s *Sidecar) logFile() string { return filepath.Join(s.Dir, "sidecar.log") }

// Process returns the running process.
func (s *Sidecar) Process() *os.Process { return s.cmd.Process }

// Command returns a `sidecar` command that runs in the fleet's directory.
func (f *Fleet) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(f.Binary, args...)
	cmd.Dir, cmd.Env = f.Dir, append(os.Environ(), f.Env...)
	return cmd
}

// Launch starts the process and does not wait for it to be ready.
func (s *Sidecar) Launch() error {
	log, err := os.OpenFile(s.logFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd, ended := s.fleet.Command("run", "-c", s.ConfigFile()), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	s.cmd, s.ended = cmd, ended
	go func() {
		_ = cmd.Wait() // Stop reads the exit status
		close(ended)
	}()
	return nil
}

// Start launches the process and waits until it is ready.
func (s *Sidecar) Start() error {
	if err := s.Launch(); err != nil {
		return err
	}
	for limit := time.After(patience); !s.Ready(); {
		select {
		case <-s.ended:
			return fmt.Errorf("the sidecar in %s ended before it was ready:\n%s", s.Dir, s.Log())
		case <-limit:
			return fmt.Errorf("the sidecar in %s did not become ready:\n%s", s.Dir, s.Log())
		case <-time.After(5 * time.Millisecond):
		}
	}
	return nil
}

var probes = &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// Ready asks /readyz.
func (s *Sidecar) Ready() bool {
	response, err := probes.Get("http://" + s.Admin + "/readyz")
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// Stop sends SIGTERM and waits. It is an error if the sidecar does not then exit cleanly.
func (s *Sidecar) Stop() error {
	if s.cmd == nil {
		return nil
	}
	if err := s.cmd.Process.Signal(syscall.SIGTERM); err != nil && !errors.Is(err, os.ErrProcessDone) {
		s.Kill() // Windows has no SIGTERM
		return nil
	}
	select {
	case <-s.ended:
	case <-time.After(patience):
	}
	cmd := s.cmd
	s.Kill()
	if !cmd.ProcessState.Success() {
		return fmt.Errorf("the sidecar in %s ended with %s:\n%s", s.Dir, cmd.ProcessState, s.Log())
	}
	return nil
}

// Kill ends the process at once, as a crash would.
func (s *Sidecar) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill() // it may have ended already
		<-s.ended
		s.cmd = nil
	}
}
