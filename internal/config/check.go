package config

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/workloadapi"

	"github.com/postern/postern/internal/yamlfile"
	"github.com/postern/postern/pkg/policy"
)

// checker validates a decoded Config and completes it in place. Each method takes a value and the
// node that it came from; those for optional keys do nothing if the node is not set.
type checker struct {
	dir    string                  // where relative paths start
	bound  map[string]yamlfile.Pos // the addresses to listen on, so far
	faults []error
}

func (c *checker) fail(n yamlfile.Node, format string, args ...any) {
	c.faults = append(c.faults, n.Errorf(format, args...))
}

func (c *checker) config(cfg *Config, n yamlfile.Node) {
	c.identity(&cfg.Identity, n)
	c.policy(&cfg.Policy, n.Get("policy"))
	c.path(&cfg.CandidatePolicy, n.Get("candidate_policy"))
	c.path(&cfg.DataDir, n.Get("data_dir"))
	if cfg.DataDir == "" {
		cfg.DataDir = filepath.Join(c.dir, "data")
	}
	c.path(&cfg.Audit.KeyFile, n.Get("audit").Get("key_file"))
	c.export(&cfg.Audit.Export, n.Get("audit").Get("export"))
	c.listener(&cfg.Admin, n.Get("admin"))
	cfg.Resolve = c.resolve(cfg.Resolve, n.Get("resolve"))
	c.paths(cfg.JWKS, n.Get("jwks"))
	c.halves(cfg, n)
}

func (c *checker) export(to *string, n yamlfile.Node) {
	if *to = strings.ToLower(*to); n.IsSet() && *to != ExportStdout && *to != ExportOTLP {
		c.fail(n, "%q is not a place to export to; write %s or %s", *to, ExportStdout, ExportOTLP)
	}
}

func (c *checker) halves(cfg *Config, n yamlfile.Node) {
	if cfg.Agent == nil && cfg.Serve == nil {
		c.fail(n, "the sidecar has nothing to do; add agent to make calls, serve to serve tools, or both")
	}
	if cfg.Agent != nil {
		c.agent(cfg.Agent, n.Get("agent"))
	}
	if cfg.Serve == nil {
		return
	}
	c.serve(cfg.Serve, cfg.Identity, n.Get("serve"))
	if !n.Get("store").IsSet() && os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		c.fail(n.Get("serve"), "in Kubernetes, replicas with a store each could run one approved call twice; "+
			"add store: postgres://… for them to share, or store: embedded for one replica with a persistent volume")
	}
	// The manifests in deploy/ set this, since `kubectl scale` and autoscalers go around their own checks.
	if index := os.Getenv("POSTERN_POD_INDEX"); index != "" && index != "0" && cfg.Store.Postgres() == "" {
		c.fail(n.Get("serve"), "this is replica %s, and replicas with a store each could run one approved call twice; "+
			"scale back to one, or add store: postgres://… for them to share", index)
	}
}

func (c *checker) identity(id *Identity, root yamlfile.Node) {
	n := root.Get("identity")
	c.path(&id.Dir, n.Get("dir"))
	c.path(&id.Cert, n.Get("cert"))
	c.path(&id.Key, n.Get("key"))
	c.path(&id.Bundle, n.Get("bundle"))
	files := len(given(n, "cert", "key", "bundle"))
	switch sources := len(given(n, "dir", "socket")) + min(files, 1); {
	case sources > 1:
		c.fail(n, "there is more than one source; keep dir, or cert with key and bundle, or socket")
	case files == 1 || files == 2:
		c.fail(n, "cert, key and bundle go together; give all three, or use dir")
	case files == 3 || n.Get("dir").IsSet():
		c.identityFiles(id, n)
	default:
		c.workloadAPI(id, root)
	}
}

func (c *checker) identityFiles(id *Identity, n yamlfile.Node) {
	c.onlyWith(n, "socket", "id")
	c.paths(id.Federated, n.Get("federated"))
	for name := range id.Federated {
		if domain, err := spiffeid.TrustDomainFromString(name); err != nil || domain.Name() != name {
			c.fail(n.Get("federated").Get(name), "this is not a trust domain; write its lower-case name alone, such as partner.example")
		}
	}
}

func (c *checker) workloadAPI(id *Identity, root yamlfile.Node) {
	n := root.Get("identity")
	c.onlyWith(n, "identity files (the Workload API brings its own federated bundles)", "federated")
	if _, err := spiffeid.FromString(id.ID); err != nil && n.Get("id").IsSet() {
		c.fail(n.Get("id"), "%w; write a SPIFFE ID such as spiffe://example.org/support", err)
	}
	if socket := n.Get("socket"); socket.IsSet() {
		c.socket(&id.Socket, socket)
		return
	}
	if id.Socket = os.Getenv(workloadapi.SocketEnv); workloadapi.ValidateAddress(id.Socket) != nil {
		c.fail(root, "there is no identity, and $%s holds no Workload API address; add identity: {dir: …} or {socket: unix:///…}", workloadapi.SocketEnv)
	}
}

func (c *checker) socket(address *string, n yamlfile.Node) {
	if c.unixSocket(address, n) {
		*address = "unix://" + strings.TrimPrefix(*address, unixScheme)
	}
	if err := workloadapi.ValidateAddress(*address); err != nil {
		c.fail(n, "%w; write an address such as unix:///run/spire/sockets/agent.sock", err)
	}
}

func (c *checker) agent(agent *Agent, n yamlfile.Node) {
	if len(given(n, "listen", "mcp")) == 0 {
		c.fail(n, "the agent has no address to call; add listen: 127.0.0.1:7400, or mcp")
	}
	c.localListener(&agent.Listen, n.Get("listen"))
	c.localListener(&agent.MCP, n.Get("mcp"))
	for i, pattern := range agent.Ceiling {
		if err := policy.CheckPattern(pattern); err != nil {
			c.fail(n.Get("ceiling").Index(i), "%q matches no tool; %w", pattern, err)
		}
	}
}

// path makes a path absolute.
func (c *checker) path(path *string, n yamlfile.Node) {
	switch {
	case !n.IsSet() || filepath.IsAbs(*path):
	case *path == "":
		c.fail(n, "the path is empty; write one, or set its variable")
	case *path == "~" || strings.HasPrefix(*path, "~/"):
		c.fail(n, "~ is not expanded; write ${HOME}")
	default:
		*path = filepath.Join(c.dir, *path)
	}
}

func (c *checker) paths(paths map[string]string, n yamlfile.Node) {
	for key, path := range paths {
		c.path(&path, n.Get(key))
		paths[key] = path
	}
}

// onlyWith refuses keys that would mean nothing where they stand.
func (c *checker) onlyWith(n yamlfile.Node, what string, keys ...string) {
	for _, key := range given(n, keys...) {
		c.fail(n.Get(key), "this works only with %s; remove it", what)
	}
}

// given returns those of the keys that the mapping has.
func given(n yamlfile.Node, keys ...string) (present []string) {
	for _, key := range keys {
		if n.Get(key).IsSet() {
			present = append(present, key)
		}
	}
	return present
}
