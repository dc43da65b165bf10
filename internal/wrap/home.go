// Package wrap keeps the files with which one developer's MCP server runs behind
// both gates: a CA of its own, three identities, a policy and the sidecars' data.
package wrap

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/pkg/authn/devca"
)

// The registry names of the MCP client, of the wrapped server and of the person who approves.
const (
	Client    = "client"
	Service   = "server"
	Developer = "developer"
)

const trustDomain = "wrap.localhost"

// Server is the program that is wrapped.
type Server struct {
	Command []string
	// Dir is its working directory, and Env is added to its minimal environment.
	Dir string
	Env map[string]string
}

// Home is the folder of one wrapped server.
type Home struct {
	Dir    string
	server Server
	ca     *devca.CA
}

// DefaultDir returns a folder that differs between servers with other arguments
// or another working directory, so that they share no policy and no approval.
func DefaultDir(s Server) (string, error) {
	root, err := defaultRoot()
	if err != nil {
		return "", fmt.Errorf("%w; give a folder with --dir", err)
	}
	s.Env = nil // a new token must not cost the policy
	return filepath.Join(root, label(s.Command)+"-"+s.fingerprint()[:12]), nil
}

func defaultRoot() (string, error) {
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".postern", "wrap"), err
}

// label names a server by its program or, if a runner starts it, by its package or script.
func label(command []string) string {
	runners := []string{"bunx", "node", "npx", "python", "python3", "run", "uv", "uvx"}
	for _, word := range command {
		if name := filepath.Base(word); !strings.HasPrefix(word, "-") && !slices.Contains(runners, strings.TrimSuffix(name, filepath.Ext(name))) {
			return fmt.Sprintf("%.40s", regexp.MustCompile(`\W+`).ReplaceAllString(name, "-"))
		}
	}
	return Service
}

func (s Server) fingerprint() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", s.Command, s.Dir, s.Env))
	return hex.EncodeToString(sum[:])
}

// Open opens the folder, which it makes if need be, and issues fresh certificates.
// It refuses a folder that the server is given.
func Open(dir string, s Server) (*Home, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = s.checkReach(dir)
	}
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return nil, err
	}
	h := &Home{Dir: dir, server: s}
	if h.ca, err = devca.OpenOrInit(filepath.Join(dir, "certs"), trustDomain); err != nil {
		return nil, err
	}
	return h, h.issue()
}

// PolicyFile returns the path of the policy, which the developer edits.
func (h *Home) PolicyFile() string { return filepath.Join(h.Dir, "policy.yaml") }

func (h *Home) identity(name string) config.Identity {
	return config.Identity{Dir: filepath.Join(h.ca.Dir(), name)}
}

// ApprovalsFlags returns the flags with which the developer uses `sidecar approvals`, quoted for a shell.
func (h *Home) ApprovalsFlags() string {
	return "--identity " + shellWord(h.identity(Developer).Dir) + " --policy " + shellWord(h.PolicyFile())
}

func shellWord(s string) string {
	if regexp.MustCompile(`^[\w/.:-]+$`).MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
