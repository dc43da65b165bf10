package policy

import (
	"fmt"
	"slices"
	"sync"
)

// Definition is a tool as its service describes it: everything about it that a model sees.
type Definition struct {
	// Name is the bare name.
	Name        string
	Description string
	// InputSchema and OutputSchema are JSON Schemas as JSON text, or empty.
	InputSchema, OutputSchema []byte
	// Extra is other JSON that a model sees, such as a title and annotations, or empty.
	Extra []byte
}

// Pin returns a hash of the whole definition, for a policy's pin: "sha256:" and hex. The order of
// keys, spacing and escapes in its JSON make no difference.
func (d Definition) Pin() string {
	text := []byte("postern pin 1")
	for _, part := range [][]byte{[]byte(d.Name), []byte(d.Description), canonicalJSON(d.InputSchema), canonicalJSON(d.OutputSchema), canonicalJSON(d.Extra)} {
		text = append(fmt.Appendf(text, "\n%d:", len(part)), part...)
	}
	return digest(text)
}

// canonicalJSON leaves text that is not strict JSON as it is.
func canonicalJSON(text []byte) []byte {
	if v, err := parseJSON(text); err == nil {
		return v.canonical()
	}
	return text
}

// Announcement is what a service says of itself. It grants nothing, and never changes.
type Announcement struct {
	name, endpoint string
	origin         Origin
	originErr      error
	tools          []Definition
	byName         map[string]*announcedTool
}

type announcedTool struct {
	Definition
	pin func() string
	// schema gives nil if the tool announces none.
	schema func() (*schema, error)
}

// NewAnnouncement indexes a service's tools, whose JSON must not change afterwards. Of tools that
// share a name, only the first counts. Schemas are compiled when first needed, once.
func NewAnnouncement(name, endpoint string, tools []Definition) *Announcement {
	a := &Announcement{name: name, endpoint: endpoint, byName: make(map[string]*announcedTool, len(tools))}
	a.origin, a.originErr = OriginOf(endpoint)
	for _, d := range tools {
		if a.byName[d.Name] == nil {
			a.tools = append(a.tools, d)
			a.byName[d.Name] = &announcedTool{d, sync.OnceValue(d.Pin), sync.OnceValues(d.compileInput)}
		}
	}
	return a
}

func (d Definition) compileInput() (*schema, error) {
	if len(d.InputSchema) == 0 {
		return nil, nil
	}
	return compileSchema(d.InputSchema, compileAnnouncedPattern)
}

// Name returns the name that the service claims.
func (a *Announcement) Name() string { return a.name }

// Endpoint returns the URL that the service claims.
func (a *Announcement) Endpoint() string { return a.endpoint }

// Tools returns the definitions in the order given. They must not be changed.
func (a *Announcement) Tools() []Definition { return a.tools }

// Tool returns the definition with that bare name.
func (a *Announcement) Tool(name string) (Definition, bool) {
	if t := a.byName[name]; t != nil {
		return t.Definition, true
	}
	return Definition{}, false
}

// filter returns the definitions whose names pass.
func (a *Announcement) filter(keep func(name string) bool) []Definition {
	return slices.DeleteFunc(slices.Clone(a.tools), func(d Definition) bool { return !keep(d.Name) })
}
