package mcpwire

import "strings"

// Prompts and resources are tools to the pipeline, with names that start so.
// After ResourcePrefix comes a URI or a URI template.
const (
	PromptPrefix   = "prompt:"
	ResourcePrefix = "resource:"
)

// Kind is what a tool of the pipeline is to MCP.
type Kind int

// The kinds, each of which has a list of its own.
const (
	Tool Kind = iota
	Prompt
	Resource
	Template
)

// Listing says how the things of one kind are listed.
type Listing struct {
	// Method asks for the list, which is the member Field of the result.
	Method, Field string
	// Key is the member of an entry that identifies it.
	Key string
	// Prefix turns that identifier into the name of a tool.
	Prefix string
	// Capability announces the kind, and is part of the names of its notices.
	Capability string
}

// Listings describes each Kind.
var Listings = [...]Listing{
	Tool:     {"tools/list", "tools", "name", "", "tools"},
	Prompt:   {"prompts/list", "prompts", "name", PromptPrefix, "prompts"},
	Resource: {"resources/list", "resources", "uri", ResourcePrefix, "resources"},
	Template: {"resources/templates/list", "resourceTemplates", "uriTemplate", ResourcePrefix, "resources"},
}

// KindOf returns what a bare tool name stands for, and its identifier in MCP.
func KindOf(tool string) (Kind, string) {
	if name, ok := strings.CutPrefix(tool, PromptPrefix); ok {
		return Prompt, name
	}
	uri, ok := strings.CutPrefix(tool, ResourcePrefix)
	switch {
	case !ok:
		return Tool, tool
	case strings.Contains(uri, "{"):
		return Template, uri
	}
	return Resource, uri
}

// WithPrefix returns the name of a tool whose upstream has a prefix. A prompt
// stays a prompt, and a URI is left as it is.
func WithPrefix(prefix, tool string) string {
	switch kind, id := KindOf(tool); kind {
	case Tool, Prompt:
		return Listings[kind].Prefix + prefix + id
	}
	return tool
}
