package call

import (
	"cmp"

	"github.com/postern/postern/pkg/policy"
)

// Tool is a tool as its server describes it. It is never changed once shared.
type Tool struct {
	// Service is set by a gate. The Definition's name is the bare one.
	Service string
	policy.Definition
	// ReadOnly is set by a gate, from the policy alone.
	ReadOnly bool
	// Method is set if the tool is a plain gRPC method.
	Method *Method
}

// Method describes a plain gRPC method.
type Method struct {
	ClientStreams, ServerStreams bool
	// Descriptors is a FileDescriptorSet with this method and its types, and
	// nothing of any other method.
	Descriptors []byte
	// Canonical gives arguments the one spelling in which the server will decode
	// them, with defaults filled in, so that the policy judges what will run.
	// Only an upstream sets it.
	Canonical func(args []byte) ([]byte, error)
}

// FullName returns "service/name", or the bare name if there is no service.
func (t *Tool) FullName() string {
	if t.Service == "" {
		return t.Name
	}
	return t.Service + "/" + t.Name
}

// Streams reports whether the tool takes or returns more than one message.
func (t *Tool) Streams() bool {
	return t.Method != nil && (t.Method.ClientStreams || t.Method.ServerStreams)
}

// Catalog is a set of tools that one service announces. It is immutable.
type Catalog struct {
	Name, Endpoint string
	// Announcement is the catalog as the policy sees it.
	Announcement *policy.Announcement
	Tools        []*Tool
	// Headers names the callers' headers that the service passes to its tools.
	Headers []string
	// Version changes whenever anything else does.
	Version string
	// Card is set if these are the claims of an Agent Card.
	Card Card

	byName map[string]*Tool
}

// NewCatalog indexes what a service announces. Of tools that share a name, the first counts.
func NewCatalog(name, endpoint, version string, tools []*Tool, headers []string) *Catalog {
	c := &Catalog{Name: name, Endpoint: endpoint, Tools: tools, Headers: headers, Version: version}
	c.byName = make(map[string]*Tool, len(tools))
	definitions := make([]policy.Definition, len(tools))
	for i, t := range tools {
		definitions[i], c.byName[t.Name] = t.Definition, cmp.Or(c.byName[t.Name], t)
	}
	c.Announcement = policy.NewAnnouncement(name, endpoint, definitions)
	return c
}

// Tool returns the tool of that bare name, or nil.
func (c *Catalog) Tool(name string) *Tool { return c.byName[name] }

// Select returns the tools that have these definitions.
func (c *Catalog) Select(definitions []policy.Definition) []*Tool {
	tools := make([]*Tool, len(definitions))
	for i, d := range definitions {
		tools[i] = c.byName[d.Name]
	}
	return tools
}

// Only returns the catalog cut down to these definitions.
func (c *Catalog) Only(definitions []policy.Definition) *Catalog {
	return NewCatalog(c.Name, c.Endpoint, c.Version, c.Select(definitions), c.Headers)
}
