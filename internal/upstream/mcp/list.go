package mcp

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
	"github.com/postern/postern/pkg/policy"
)

const maxPages = 1000

// catalog is what calls need from the last listing.
type catalog struct {
	resources func() *mcpwire.Resources
	// mirrored has, by tool, the arguments that are repeated in headers.
	mirrored map[string][]mirror
	// problems is why some lists were left out, so that it is logged once.
	problems string
}

// List returns the server's tools, prompts, resources and templates. If it
// refuses to list its prompts or resources, its tools are served without them.
func (u *Upstream) List(ctx context.Context, _ *call.Call) ([]*call.Tool, error) {
	s, headers, release, err := u.session(ctx, &call.Call{})
	if err != nil {
		return nil, unsent(err)
	}
	defer release()
	var tools []*call.Tool
	var problems string
	// Templates are safe only beside the whole list of resources.
	for _, kinds := range [][]mcpwire.Kind{{mcpwire.Tool}, {mcpwire.Prompt}, {mcpwire.Resource, mcpwire.Template}} {
		listed, err := s.listKinds(ctx, kinds, headers)
		if err != nil && (kinds[0] == mcpwire.Tool || !failure(err).Answered) {
			return nil, failure(err)
		} else if err != nil {
			problems += fmt.Sprintf("%s: %v; ", mcpwire.Listings[kinds[0]].Capability, err)
		}
		tools = append(tools, listed...)
	}
	u.remember(tools, problems)
	return tools, nil
}

func (u *Upstream) remember(tools []*call.Tool, problems string) {
	next := &catalog{mirrored: map[string][]mirror{}, problems: problems}
	next.resources = sync.OnceValue(func() *mcpwire.Resources { return mcpwire.NewResources(tools) })
	for _, tool := range tools {
		if mirrors := findMirrors(tool.InputSchema, nil); mirrors != nil {
			next.mirrored[tool.Name] = mirrors
		}
	}
	if last := u.catalog.Swap(next); problems != "" && (last == nil || last.problems != problems) {
		u.cfg.Log.Warn("an MCP server is served without some of its lists", zap.String("cause", problems))
	}
}

func (s *session) listKinds(ctx context.Context, kinds []mcpwire.Kind, headers call.Headers) (tools []*call.Tool, _ error) {
	for _, kind := range kinds {
		listing := mcpwire.Listings[kind]
		if _, offered := s.capabilities[listing.Capability]; !offered && kind != mcpwire.Tool {
			continue
		}
		entries, err := s.listPages(ctx, listing, headers)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			// A tool called "prompt:x" would take over the grants of a prompt.
			tool := define(kind, entry)
			if actual, id := mcpwire.KindOf(tool.Name); actual == kind && id != "" {
				tools = append(tools, tool)
			}
		}
	}
	return tools, nil
}

func (s *session) listPages(ctx context.Context, listing mcpwire.Listing, headers call.Headers) (all []mcpwire.Object, _ error) {
	var cursor jsontext.Value
	for pages, size := 0, 0; pages < maxPages && size <= call.MaxMessage; pages++ {
		result, err := s.send(ctx, &request{method: listing.Method, params: params{Cursor: cursor}, headers: headers})
		if pages == 0 && noSuchMethod(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		var page mcpwire.Object
		var entries []mcpwire.Object
		if json.Unmarshal(result, &page) != nil || json.Unmarshal(page[listing.Field], &entries) != nil {
			return nil, answeredf(codes.Internal, "the MCP server's answer to %s is not a list", listing.Method)
		}
		all, size = append(all, entries...), size+len(result)
		if cursor = page["nextCursor"]; !present(cursor) {
			return all, nil
		}
	}
	return nil, answeredf(codes.ResourceExhausted, "the MCP server's answer to %s is over %d pages or %d MiB", listing.Method, maxPages, call.MaxMessage>>20)
}

// define turns an entry of a list into a tool, with all its other members as Extra.
func define(kind mcpwire.Kind, entry mcpwire.Object) *call.Tool {
	listing := mcpwire.Listings[kind]
	d := policy.Definition{Name: listing.Prefix + entry.Text(listing.Key), Description: entry.Text("description")}
	switch kind {
	case mcpwire.Tool:
		d.InputSchema, d.OutputSchema = orNil(entry["inputSchema"]), orNil(entry["outputSchema"])
	case mcpwire.Prompt:
		d.InputSchema = promptSchema(entry["arguments"])
	case mcpwire.Resource:
		d.InputSchema = []byte(`{"type":"object","additionalProperties":false}`)
	case mcpwire.Template:
		d.InputSchema = []byte(templateSchema)
	}
	for _, key := range []string{listing.Key, "description", "inputSchema", "outputSchema"} {
		delete(entry, key)
	}
	if len(entry) > 0 {
		d.Extra = entry.Sorted()
	}
	return &call.Tool{Definition: d}
}

func orNil(text jsontext.Value) []byte {
	if !present(text) {
		return nil
	}
	return text
}

const templateSchema = `{"type":"object","properties":{"uri":{"type":"string"},` +
	`"variables":{"type":"object","additionalProperties":{"type":"string"}}},"required":["uri","variables"],"additionalProperties":false}`

func promptSchema(arguments jsontext.Value) []byte {
	var declared []mcpwire.Object
	_ = json.Unmarshal(arguments, &declared) // with none, or malformed ones, any strings are allowed
	text := jsontext.Value(`{"type":"string"}`)
	properties, required := mcpwire.Object{}, []string{}
	for _, argument := range declared {
		name := argument.Text("name")
		if properties[name] = text; argument["required"].Kind() == 't' && !slices.Contains(required, name) {
			required = append(required, name)
		}
	}
	out, _ := json.Marshal(map[string]any{ // all of it was decoded from valid JSON
		"type": "object", "properties": properties, "required": required, "additionalProperties": text,
	}, json.Deterministic(true))
	return out
}
