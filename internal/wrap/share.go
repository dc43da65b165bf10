package wrap

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/policysource"
	"github.com/postern/postern/internal/wait"
)

// Clients often start one server several times, as for each of their windows.
// Each such process has a client's sidecar, and one at a time has the server's.

const pollEvery = 100 * time.Millisecond

// ClientConfig returns the settings of this process's sidecar for its client,
// whose data is its own until the lock is closed.
func (h *Home) ClientConfig() (*config.Config, io.Closer, error) {
	for n := 1; ; n++ {
		data := filepath.Join(h.Dir, Client+"-"+strconv.Itoa(n))
		if err := os.MkdirAll(data, 0o700); err != nil {
			return nil, nil, err
		}
		lock := flock.New(filepath.Join(data, ".lock"))
		if locked, err := lock.TryLock(); locked || err != nil {
			return &config.Config{Identity: h.identity(Client), Policy: config.Policy{Path: h.PolicyFile()}, DataDir: data, Agent: &config.Agent{}}, lock, err
		}
	}
}

// TryServe returns the settings of the server's sidecar, which is this process's
// to run until the lock is closed. It returns nil if another process runs it,
// and an error if that one runs a different server.
func (h *Home) TryServe(ctx context.Context) (*config.Config, io.Closer, error) {
	// The turn makes taking the lock and saying for which server one step.
	turn, lock := flock.New(filepath.Join(h.Dir, ".turn.lock")), flock.New(filepath.Join(h.Dir, ".serve.lock"))
	if _, err := turn.TryLockContext(ctx, pollEvery/10); err != nil {
		return nil, nil, err
	}
	defer turn.Close()
	running := filepath.Join(h.Dir, ".running")
	locked, err := lock.TryLock()
	if err != nil {
		return nil, nil, err
	}
	if !locked {
		if theirs, _ := os.ReadFile(running); string(theirs) != h.server.fingerprint() {
			err = fmt.Errorf("%s is in use by a server with another command, working directory or environment; give this one its own --dir", h.Dir)
		}
		return nil, nil, err
	}
	c, err := h.serviceConfig()
	if err == nil {
		err = os.WriteFile(running, []byte(h.server.fingerprint()), 0o600)
	}
	if err != nil {
		_ = lock.Close()
		return nil, nil, err
	}
	return c, lock, nil
}

// AwaitServe is TryServe, again and again until it is this process's turn.
func (h *Home) AwaitServe(ctx context.Context) (*config.Config, io.Closer, error) {
	for wait.For(ctx, 5*pollEvery) {
		if c, lock, err := h.TryServe(ctx); c != nil || err != nil {
			return c, lock, err
		}
	}
	return nil, nil, ctx.Err()
}

func (h *Home) serviceConfig() (*config.Config, error) {
	address, err := h.address()
	return &config.Config{
		Identity: h.identity(Service), Policy: config.Policy{Path: h.PolicyFile()}, DataDir: filepath.Join(h.Dir, Service),
		Serve: &config.Serve{Listen: address, Upstreams: []config.Upstream{h.upstream()}},
	}, err
}

func (h *Home) upstream() config.Upstream {
	return config.Upstream{Command: h.server.Command, Dir: h.server.Dir, Env: h.server.Env, OneCaller: true}
}

// address returns the server's origin in the policy, which is where its sidecar listens.
func (h *Home) address() (string, error) {
	p, err := policysource.Load(h.PolicyFile())
	if err != nil {
		return "", err
	}
	entry := p.Entry(Service)
	if entry == nil || len(entry.Origins) != 1 || !config.IsLocal(entry.Origins[0].Address) {
		return "", fmt.Errorf("%s: registry.%s needs one origin on loopback, such as https://127.0.0.1:17443", h.PolicyFile(), Service)
	}
	return entry.Origins[0].Address, nil
}
