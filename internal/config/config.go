// Package config reads sidecar.yaml, the settings of one sidecar. docs/config.md has the format.
//
// A loaded Config is valid and complete: variables are expanded, defaults are filled in and paths
// are absolute. The files that it names are not opened, since some appear only later.
package config

import "github.com/postern/postern/internal/yamlfile"

// Config is the content of a sidecar.yaml. At least one of Agent and Serve is set.
type Config struct {
	Identity Identity `yaml:"identity"`
	Policy   Policy   `yaml:"policy,required"`
	// CandidatePolicy is a file, a directory or empty.
	CandidatePolicy string `yaml:"candidate_policy"`
	DataDir         string `yaml:"data_dir"`
	Store           Store  `yaml:"store"`
	Audit           Audit  `yaml:"audit"`
	// Admin is the address for health and metrics, or empty.
	Admin string `yaml:"admin"`
	Agent *Agent `yaml:"agent"`
	Serve *Serve `yaml:"serve"`
	// Resolve maps an origin's lower-case host:port to the host:port addresses to dial in its place.
	Resolve map[string]yamlfile.List[string] `yaml:"resolve"`
	// JWKS maps an issuer of user tokens to a file with its keys.
	JWKS map[string]string `yaml:"jwks"`

	// lines has the places of the keys that Locate knows.
	lines map[string]yamlfile.Pos
}

// Identity says where the SVID comes from. Exactly one of Dir, Cert (with Key and Bundle) and
// Socket is set.
type Identity struct {
	Dir    string `yaml:"dir"`
	Cert   string `yaml:"cert"`
	Key    string `yaml:"key"`
	Bundle string `yaml:"bundle"`
	// Socket is the Workload API's address, as go-spiffe takes it.
	Socket string `yaml:"socket"`
	// ID picks one of several SVIDs from the Workload API.
	ID string `yaml:"id"`
	// Federated maps a foreign trust domain to its bundle file. It is never set with Socket.
	Federated map[string]string `yaml:"federated"`
}

// Audit holds the settings of the audit log.
type Audit struct {
	// Retain is how long records are kept at least. Zero is for ever.
	Retain  yamlfile.Duration `yaml:"retain"`
	KeyFile string            `yaml:"key_file"`
	// Export is ExportStdout, ExportOTLP or empty.
	Export string `yaml:"export"`
}

// Where the audit log may be exported.
const (
	ExportStdout = "stdout"
	ExportOTLP   = "otlp"
)

// Agent is the half that makes calls. Its addresses are on loopback or Unix sockets; see [Network].
type Agent struct {
	// Listen and MCP are the gRPC and MCP addresses. Either may be empty, but not both.
	Listen string `yaml:"listen"`
	MCP    string `yaml:"mcp"`
	// Ceiling holds the patterns of all the tools that the agent may ever call. Nil is no ceiling;
	// empty allows nothing.
	Ceiling []string `yaml:"ceiling"`
}

// Serve is the half that serves tools.
type Serve struct {
	Listen string `yaml:"listen,required"`
	// Endpoint is the https URL to announce, or empty for the registered origin.
	Endpoint  string     `yaml:"endpoint"`
	Upstreams []Upstream `yaml:"upstreams,required"`
	// ForwardHeaders are the lower-case names of the callers' headers that reach a tool server.
	ForwardHeaders []string  `yaml:"forward_headers"`
	Webhook        *Webhook  `yaml:"webhook"`
	Approvals      Approvals `yaml:"approvals"`
}

// Approvals limits what is stored for approvals and idempotency keys. Zero means the default.
type Approvals struct {
	Keep        yamlfile.Duration `yaml:"keep"`
	MaxPending  int               `yaml:"max_pending"`
	MaxStoredMB int               `yaml:"max_stored_mb"`
}

// Webhook is where approval events are posted, and the file with the secret that signs them.
type Webhook struct {
	URL        string `yaml:"url,required"`
	SecretFile string `yaml:"secret_file,required"`
}

// Upstream is one tool server. Exactly one of GRPC, MCP, Command and A2A is set.
type Upstream struct {
	// Pos is where it stands in the file, for errors that show only when it is used.
	Pos yamlfile.Pos
	// GRPC is host:port or unix:/path, either of which is a gRPC target.
	GRPC string `yaml:"grpc"`
	// MCP and A2A are http or https URLs.
	MCP string `yaml:"mcp"`
	A2A string `yaml:"a2a"`
	// Command is a program that speaks MCP over stdio. It runs in Dir, the directory of the file,
	// with Env added to a minimal environment.
	Command []string          `yaml:"command"`
	Env     map[string]string `yaml:"env"`
	Dir     string

	// OneCaller is not in the file. It says that one MCP session or child serves listings and calls alike.
	OneCaller bool

	// Prefix is put before the name of each of its tools.
	Prefix string `yaml:"prefix"`
	// Headers, by lower-case name, are added to each request. A Command has none.
	Headers map[string]Header `yaml:"headers"`
	// Descriptors are FileDescriptorSet files for a gRPC server with no reflection.
	Descriptors yamlfile.List[string] `yaml:"descriptors"`
	// Card is the URL of an A2A agent's card, or empty for the usual place under A2A.
	Card string `yaml:"card"`
	// PushURLs are the prefixes of the URLs to which an A2A agent may be asked to push.
	PushURLs []string `yaml:"push_urls"`
	// Binding is BindingJSONRPC or BindingGRPC for an A2A agent, and otherwise empty.
	Binding string `yaml:"binding"`
}

// The protocol bindings of an A2A upstream.
const (
	BindingJSONRPC = "jsonrpc"
	BindingGRPC    = "grpc"
)

// Header is the source of a header's value. Exactly one field other than Prefix is set.
type Header struct {
	// Value is a literal.
	Value string
	// File holds the value, and may change while the sidecar runs.
	File string `yaml:"file"`
	// Env names a variable that was set, and not empty, when the file was loaded.
	Env string `yaml:"env"`
	// JWTSVID is the audience of a JWT-SVID from the Workload API.
	JWTSVID       string         `yaml:"jwt_svid"`
	TokenExchange *TokenExchange `yaml:"token_exchange"`
	// Prefix goes before the value. For a JWTSVID or a TokenExchange in the authorization header it
	// is "Bearer " unless the file says otherwise.
	Prefix string `yaml:"prefix"`
}

// TokenExchange is an RFC 8693 token endpoint and what to ask of it.
type TokenExchange struct {
	URL              string `yaml:"url,required"`
	Audience         string `yaml:"audience"`
	Scope            string `yaml:"scope"`
	ClientID         string `yaml:"client_id"`
	ClientSecretFile string `yaml:"client_secret_file"`
}

// UnmarshalNode decodes a literal or a mapping.
func (h *Header) UnmarshalNode(n yamlfile.Node) error {
	if !n.IsMapping() {
		return n.Decode(&h.Value)
	}
	type fields Header
	return n.Decode((*fields)(h))
}
