package wrap

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"go.uber.org/zap"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/credential"
	"github.com/postern/postern/internal/draft"
	"github.com/postern/postern/internal/upstream/mcp"
)

// EnsurePolicy writes a draft policy, unless the folder has a policy.
func (h *Home) EnsurePolicy(ctx context.Context, log *zap.Logger) error {
	lock := flock.New(filepath.Join(h.Dir, ".draft.lock"))
	if _, err := lock.TryLockContext(ctx, pollEvery); err != nil {
		return err
	}
	defer lock.Close()
	if _, err := os.Stat(h.PolicyFile()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	text, err := h.Draft(ctx, log)
	if err != nil {
		return err
	}
	next := filepath.Join(h.Dir, ".policy.next")
	if err := os.WriteFile(next, text, 0o600); err != nil {
		return err
	}
	log.Info("wrote a draft policy, which asks before every call", zap.String("file", h.PolicyFile()))
	return os.Rename(next, h.PolicyFile())
}

// Draft runs the server to list its tools, and returns a policy that pins them
// and asks the developer before each call.
func (h *Home) Draft(ctx context.Context, log *zap.Logger) ([]byte, error) {
	tools, err := h.listTools(ctx, log)
	if err != nil {
		return nil, fmt.Errorf("%s did not list its tools: %w", h.server.Command[0], err)
	}
	address, err := h.address()
	if err != nil {
		address = freeAddress()
	}
	workload := func(name string) draft.Workload { return draft.Workload{Name: name, Subject: h.ca.Subject(name)} }
	service := draft.Service{
		Workload: workload(Service), Origin: "https://" + address,
		Callers: []draft.Workload{workload(Client)}, Approver: new(workload(Developer)),
	}
	for _, tool := range tools {
		service.Tools = append(service.Tools, tool.Definition)
	}
	return draft.Policy(service)
}

// listTools sees the tools as the sidecar will, with credentials removed, so that the pins match.
func (h *Home) listTools(ctx context.Context, log *zap.Logger) ([]*call.Tool, error) {
	credentials := credential.New(h.upstream(), nil, log)
	server, err := mcp.New(mcp.Config{Command: h.server.Command, Dir: h.server.Dir, Env: h.server.Env, Log: credentials.Logger(log)})
	if err != nil {
		return nil, err
	}
	defer server.Close()
	return credentials.Guard(server).List(ctx, &call.Call{})
}

// freeAddress picks below the ephemeral range, where no outgoing connection takes the port between runs.
func freeAddress() (address string) {
	for range 100 {
		address = fmt.Sprintf("127.0.0.1:%d", 10000+rand.N(22000))
		if l, err := net.Listen("tcp", address); err == nil && l.Close() == nil {
			break
		}
	}
	return address // if none was free, the sidecar will say why
}
