package mcp

import (
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
)

// visible returns what the request may see and MCP can call, and the services that could not be listed.
func (d *Door) visible(ctx context.Context, r *request) ([]*call.Tool, call.Incomplete, error) {
	c := r.call
	tools, err := d.gate.List(ctx, &c)
	missing, partial := errors.AsType[call.Incomplete](err)
	if err != nil && !partial {
		return nil, nil, err
	}
	return slices.DeleteFunc(slices.Clone(tools), (*call.Tool).Streams), missing, nil
}

// list answers with one page, so that no cursor can outlive a policy.
func (d *Door) list(ctx context.Context, r *request, kind mcpwire.Kind) (any, error) {
	if r.params.Cursor != "" {
		return nil, mcpwire.Errorf(mcpwire.CodeInvalidParams, "the cursor is not valid: lists have one page")
	}
	tools, missing, err := d.visible(ctx, r)
	if err != nil {
		return nil, err
	}
	var entries []jsontext.Value
	for _, tool := range tools {
		if k, id := mcpwire.KindOf(tool.Name); k == kind {
			entries = append(entries, r.entry(tool, kind, id).Sorted())
		}
	}
	result := map[string]any{mcpwire.Listings[kind].Field: entries}
	if len(missing) > 0 {
		result["_meta"] = map[string]any{"postern-problems": problems(missing)}
	}
	return r.cacheable(result), nil
}

func problems(missing call.Incomplete) map[string]string {
	texts := make(map[string]string, len(missing))
	for service, err := range missing {
		if denial, ok := errors.AsType[*call.Denial](err); ok {
			texts[service] = denial.Error()
		} else {
			texts[service] = call.AsFailure(err).Message
		}
	}
	return texts
}

// entry describes a tool as an item of its kind's list.
func (r *request) entry(tool *call.Tool, kind mcpwire.Kind, id string) mcpwire.Object {
	entry := mcpwire.Members(tool.Extra)
	// Extra cannot stand in for the definition, and tasks are not relayed.
	for _, key := range []string{"description", "inputSchema", "outputSchema", "execution"} {
		delete(entry, key)
	}
	if tool.Description != "" {
		entry["description"] = mcpwire.Quote(tool.Description)
	}
	key := mcpwire.Listings[kind].Key
	if key == "name" && r.call.Service == "" {
		id = tool.Service + separator + id
	}
	if entry[key] = mcpwire.Quote(id); entry.Text("name") == "" {
		entry["name"] = entry[key]
	}
	if kind == mcpwire.Tool {
		r.addSchemas(entry, tool)
	}
	return entry
}

// addSchemas gives clients the schemas of type object that they insist on.
func (r *request) addSchemas(entry mcpwire.Object, tool *call.Tool) {
	entry["inputSchema"] = tool.InputSchema
	if input := mcpwire.Members(tool.InputSchema); input.Text("type") != "object" {
		input["type"] = mcpwire.Quote("object")
		entry["inputSchema"] = input.Sorted()
	}
	if output := mcpwire.Members(tool.OutputSchema); output.Text("type") == "object" || r.stateless && len(output) > 0 {
		entry["outputSchema"] = tool.OutputSchema
	}
}
