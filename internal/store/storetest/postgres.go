//go:build interop && unix

package storetest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// shared is the server of all tests that do not need their own.
var shared struct {
	once   sync.Once
	server *Server
	err    error
}

// Main runs a package's tests, stops PostgreSQL and returns their exit code.
func Main(m interface{ Run() int }) int {
	defer func() { shared.server.remove() }()
	return m.Run()
}

var kinds = []kind{{"sqlite", SQLite}, {"postgres", Postgres}}

// Postgres returns a new database on a server that the package's tests share.
func Postgres(t testing.TB) *Database {
	t.Helper()
	shared.once.Do(func() { shared.server, shared.err = newServer() })
	if shared.err != nil {
		t.Fatal(shared.err)
	}
	return shared.server.Database(t)
}

// Server is a PostgreSQL server on loopback, with its files in a temporary directory.
type Server struct {
	bin, dir, port, password string
	owner                    *syscall.Credential
	process                  *exec.Cmd
}

// NewServer starts a server for one test, which may stop and start it.
func NewServer(t testing.TB) *Server {
	t.Helper()
	s, err := newServer()
	t.Cleanup(s.remove)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func newServer() (s *Server, err error) {
	s = &Server{password: rand.Text()}
	for _, step := range []func() error{s.findPrograms, s.makeDirectory, s.choosePort, s.initialise, s.Start} {
		if err := step(); err != nil {
			return s, fmt.Errorf("starting PostgreSQL: %w", err)
		}
	}
	return s, nil
}

func (s *Server) findPrograms() error {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if path, err := exec.LookPath("initdb"); err == nil {
		found = append(found, path)
	}
	if len(found) == 0 {
		return errors.New("initdb is neither on PATH nor in /usr/lib/postgresql; install the postgresql package")
	}
	s.bin = filepath.Dir(found[len(found)-1])
	return nil
}

// makeDirectory gives the directory to nobody if we are root, whom PostgreSQL refuses.
func (s *Server) makeDirectory() (err error) {
	if s.dir, err = os.MkdirTemp("", "postern-postgres-"); err != nil || os.Geteuid() != 0 {
		return err
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return os.Chown(s.dir, uid, gid)
}

func (s *Server) choosePort() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.port = strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	return listener.Close()
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.bin, program), append([]string{"-D", "data"}, args...)...)
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.owner}
	return cmd
}

func (s *Server) initialise() error {
	if err := os.WriteFile(filepath.Join(s.dir, "password"), []byte(s.password), 0o644); err != nil {
		return err
	}
	out, err := s.command("initdb", "-U", "postern", "-A", "password", "--pwfile", "password", "-E", "UTF8", "--no-locale", "--no-sync").CombinedOutput()
	if err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, out)
	}
	return nil
}

// Start starts a stopped server and waits until it answers.
func (s *Server) Start() error {
	var log strings.Builder
	s.process = s.command("postgres", "-h", "127.0.0.1", "-p", s.port, "-k", "", "-c", "shared_buffers=32MB")
	s.process.Stderr = &log
	if err := s.process.Start(); err != nil {
		s.process = nil
		return err
	}
	for deadline := time.Now().Add(time.Minute); s.exec("SELECT 1") != nil; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Stop()
			return fmt.Errorf("it does not answer:\n%s", &log)
		}
	}
	return nil
}

// Stop ends the server at once, as a crash would.
func (s *Server) Stop() {
	if s.process != nil {
		_ = s.process.Process.Signal(syscall.SIGQUIT)
		_ = s.process.Wait()
		s.process = nil
	}
}

func (s *Server) remove() {
	if s != nil {
		s.Stop()
		os.RemoveAll(s.dir)
	}
}

// Database makes an empty database.
func (s *Server) Database(t testing.TB) *Database {
	t.Helper()
	name := "test_" + strings.ToLower(rand.Text())
	if err := s.exec("CREATE DATABASE " + name); err != nil {
		t.Fatal(err)
	}
	return &Database{URL: s.url(name), Dir: t.TempDir()}
}

func (s *Server) url(database string) string {
	return fmt.Sprintf("postgres://postern:%s@127.0.0.1:%s/%s?sslmode=disable", s.password, s.port, database)
}

func (s *Server) exec(statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, s.url("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}
