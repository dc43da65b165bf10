package config_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/yamlfile"
)

func cleanEnvironment(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("SPIFFE_ENDPOINT_SOCKET", "")
	t.Setenv("SECRET", "hunter2")
	t.Setenv("TRICKY", "a: [b] ${SECRET}")
	t.Setenv("EMPTY", "")
}

func TestLoadCompletesEverySetting(t *testing.T) {
	cleanEnvironment(t)
	cfg, err := config.Load("testdata/full.yaml")
	if err != nil {
		t.Fatal(err)
	}
	dir, _ := filepath.Abs("testdata")
	in := func(name string) string { return filepath.Join(dir, name) }
	ups := cfg.Serve.Upstreams
	for _, pair := range [][2]any{
		{cfg.Identity, config.Identity{Socket: "unix:///run/spire/agent.sock", ID: "spiffe://example.org/market"}},
		{[]string{cfg.Policy.Path, cfg.CandidatePolicy, cfg.DataDir}, []string{in("policy.yaml"), in("../next"), in("data")}},
		{cfg.Store.Postgres(), "postgres://postern:hunter2@db/postern?sslmode=verify-full"},
		{cfg.Audit, config.Audit{Retain: yamlfile.Duration(30 * 24 * time.Hour), KeyFile: in("k")}},
		{*cfg.Agent, config.Agent{Listen: "unix:" + in("agent.sock"), MCP: "[::1]:7401", Ceiling: []string{"market/*", "a/b"}}},
		{cfg.Resolve, map[string]yamlfile.List[string]{"refund.example:443": {"127.0.0.1:7443"}, "b.example:8443": {"10.0.0.1:8443", "[::1]:8443"}}},
		{cfg.JWKS, map[string]string{"https://login.example": in("jwks.json")}},
		{cfg.Serve.ForwardHeaders, []string{"x-request-id"}},
		{*cfg.Serve.Webhook, config.Webhook{URL: "https://hooks.example/postern", SecretFile: in("hook")}},
		{ups[0].Descriptors, yamlfile.List[string]{in("api.binpb")}},
		{ups[0].Headers, map[string]config.Header{"authorization": {JWTSVID: "api", Prefix: "Bearer "}, "x-version": {Value: "1.10"}}},
		{ups[1].Headers["x-key"], config.Header{File: in("key"), Prefix: "Key "}},
		{ups[1].Headers["authorization"].TokenExchange.ClientSecretFile, in("client")},
		{append(ups[2].Command, ups[2].Dir), []string{in("bin/server"), "--port", "0080", "${HOME}", dir}},
		{ups[2].Env, map[string]string{"A": "a: [b] ${SECRET}", "DEBUG": "true"}},
		{append(ups[3].PushURLs, ups[3].Binding), []string{"https://hooks.example/", "jsonrpc"}},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("got %+v, want %+v", pair[0], pair[1])
		}
	}
	asJSON, _ := json.Marshal(cfg)
	if printed := fmt.Sprintf("%v %+v %#v %s", cfg, cfg, cfg, asJSON); strings.Contains(printed, "hunter2") {
		t.Errorf("the password is in %s", printed)
	}
}

const (
	head    = "identity: {dir: certs}\npolicy: p.yaml\n"
	agent   = head + "agent: {listen: '127.0.0.1:7400'}\n"
	serving = head + "serve:\n  listen: :7443\n  upstreams:\n"
	mcp     = serving + "  - mcp: http://127.0.0.1:1\n"
	rest    = "\npolicy: p\nagent: {listen: 'localhost:1'}"
)

func TestFaultsNameLineCauseAndRemedy(t *testing.T) {
	cleanEnvironment(t)
	for text, want := range map[string]string{
		head:                                               "1: the sidecar has nothing to do",
		head + "agent:":                                    "3: agent: the agent has no address",
		head + "agent:\n  listen: 0.0.0.0:7400":            "4: listen: whoever reaches 0.0.0.0:7400",
		head + "agent:\n  mcp: :7400":                      "4: mcp: whoever reaches",
		head + "agent:\n  listen: 7400":                    "4: listen: this is not an address",
		head + "agent:\n  mcp: localhost.x:1":              "4: mcp: whoever reaches",
		head + "agent:\n  mcp: 'unix:'":                    "4: mcp: the path is empty",
		head + "agent:\n  ceiling: [quote]":                `4: ceiling: "quote" matches no tool`,
		head + "agent:\n  ceiling: ['a/*/b']":              "matches no tool",
		"policy: {configmap: policy}":                      "1: configmap: \"policy\" does not name a ConfigMap",
		"policy: {configmap: a/../b}":                      "does not name a ConfigMap",
		"policy: {deny_after: 1m}":                         "configmap",
		"policy: {configmap: a/b, deny_after: 0}":          "1: deny_after: one slow answer",
		agent + "admin: 127.0.0.1:7400":                    "3: listen: 127.0.0.1:7400 is also used on line 4",
		agent + "data-dir: x":                              `4: unknown key "data-dir"; did you mean "data_dir"?`,
		agent + "data_dir: ${POSTERN_UNSET}":               "4: data_dir: the variable POSTERN_UNSET is not set",
		agent + "data_dir: ${A:-b}":                        "4: data_dir: ${ does not start a variable",
		agent + "data_dir: ${EMPTY}":                       "4: data_dir: the path is empty",
		agent + "data_dir: ~/x":                            "~ is not expanded",
		agent + "store: mysql://a:hunter2@b":               "4: store: this is not a kind of store",
		agent + "store: postgres://a:hunter2%@":            "4: store: the URL is malformed",
		agent + "store: postgres://a:1/hunter2@b/c":        "4: store: the URL is malformed",
		agent + "resolve: {a.example: 127.0.0.1}":          "not an origin's host and port",
		agent + "resolve: {'a:1': 'https://b'}":            "not an address to dial",
		agent + "resolve: {'a:1': b, 'A:1': c}":            "a:1 is given twice",
		rest:                                               "2: there is no identity",
		"identity: {dir: a, socket: b}" + rest:             "1: identity: there is more than one source",
		"identity: {cert: a, key: b}" + rest:               "give all three",
		"identity: {socket: /a.sock}" + rest:               "such as unix:///",
		"identity: {socket: 'unix:/a', id: b}" + rest:      "write a SPIFFE ID",
		"identity: {dir: a, id: b}" + rest:                 "id: this works only with socket",
		"identity: {dir: a, federated: {B.org: c}}" + rest: "not a trust domain",
		serving:                                    "5: upstreams: there is no tool server",
		mcp + "    grpc: a:1":                      "6: upstreams: an upstream is exactly one of",
		mcp + "    env: {A: b}":                    "7: env: this works only with command",
		mcp + "  approvals: {max_pending: 0}":      "7: max_pending: this must be more than zero",
		mcp + "    prefix: a*":                     "7: prefix:",
		mcp + "  endpoint: http://a":               "7: endpoint: callers refuse",
		mcp + "  forward_headers: [Authorization]": "authorization never passes",
		mcp + "  webhook: {url: 'http://a.example', secret_file: s}":    "use https",
		mcp + "    headers: {Postern_Caller: a}":                        "the sidecar sets this header itself",
		mcp + "    headers: {A: a, a: b}":                               "given twice",
		mcp + "    headers: {a: \"hunter2\\n\"}":                        "a line break",
		mcp + "    headers: {a: {file: f, env: SECRET}}":                "a header has one source",
		mcp + "    headers: {a: {env: '${SECRET}'}}":                    "the variable ${SECRET} is not set",
		mcp + "    headers: {a: {jwt_svid: b}}":                         "only the Workload API",
		mcp + "    headers: {a: {token_exchange: {url: 'http://idp'}}}": "use https",
		serving + "  - mcp: http://a:hunter2@b":                         "a user or a password",
		serving + "  - mcp: 127.0.0.1:1":                                "not an http or https URL",
		serving + "  - grpc: http://a:1":                                "with no scheme",
		serving + "  - command: npx server":                             "write a list",
		serving + "  - command: []":                                     "there is no program",
		serving + "  - {a2a: 'http://a', binding: rest}":                "not a binding",
	} {
		_, err := config.Parse("sidecar.yaml", []byte(text))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "sidecar.yaml:") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestAServiceInKubernetesMustChooseItsStore(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "kubernetes.example")
	for text, ok := range map[string]bool{mcp: false, mcp + "store: embedded": true, agent: true} {
		if _, err := config.Parse("sidecar.yaml", []byte(text)); (err == nil) != ok {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestIdentityDefaultsToTheWorkloadAPI(t *testing.T) {
	t.Setenv("SPIFFE_ENDPOINT_SOCKET", "unix:///run/agent.sock")
	cfg, err := config.Parse("sidecar.yaml", []byte(rest))
	if err != nil || cfg.Identity.Socket != os.Getenv("SPIFFE_ENDPOINT_SOCKET") {
		t.Errorf("got %+v, %v", cfg, err)
	}
}

func TestABlankCeilingAllowsNothing(t *testing.T) {
	cfg, err := config.Parse("sidecar.yaml", []byte(head+"agent:\n  listen: localhost:1\n  ceiling:\n"))
	if err != nil || cfg.Agent.Ceiling == nil {
		t.Errorf("got %+v, %v", cfg, err)
	}
}

func TestAConfigMapHasDefaultsAndASecondReplicaNeedsASharedStore(t *testing.T) {
	cleanEnvironment(t)
	text := strings.Replace(mcp, "p.yaml", "{configmap: postern/policy}", 1)
	t.Setenv("POSTERN_POD_INDEX", "1")
	if _, err := config.Parse("sidecar.yaml", []byte(text+"store: embedded")); err == nil || !strings.Contains(err.Error(), "this is replica 1") {
		t.Errorf("got %v for a second replica with its own store", err)
	}
	cfg, err := config.Parse("sidecar.yaml", []byte(text+"store: postgres://db/postern"))
	if err != nil {
		t.Fatal(err)
	}
	if got, want := fmt.Sprint(cfg.Policy.ConfigMap, " ", time.Duration(cfg.Policy.DenyAfter), " ", cfg.Policy.ServiceAccount),
		"postern/policy 10m0s /var/run/secrets/kubernetes.io/serviceaccount"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
