package mcp

import (
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
	"github.com/postern/postern/pkg/policy"
)

// run passes c through the gate, and its progress to a client that asked for it.
func (d *Door) run(ctx context.Context, r *request, c *call.Call, send sender) (*call.Result, error) {
	if token := r.params.Meta[mcpwire.MetaProgress]; token != nil && send != nil {
		c.Emit = func(e call.Event) error {
			if e.Progress == nil {
				return nil
			}
			progress := mcpwire.Progress{Token: token, Done: e.Progress.Done, Total: e.Progress.Total, Message: e.Progress.Message}
			return send(mcpwire.Outgoing{Method: "notifications/progress", Params: progress})
		}
	}
	return d.gate.Call(ctx, c)
}

func (d *Door) callTool(ctx context.Context, r *request, send sender) (any, error) {
	c := r.named()
	if kind, _ := mcpwire.KindOf(c.Tool); kind != mcpwire.Tool {
		why := mcpwire.Errorf(mcpwire.CodeInvalidParams, "prompts and resources are not called as tools")
		return nil, d.refuse(r, why).Error
	}
	result, err := d.run(ctx, r, c, send)
	switch {
	case r.hidden(err):
		return nil, unknown(mcpwire.CodeInvalidParams, "Unknown tool", r.params.Name)
	case err != nil:
		text, about := explain(err)
		return r.toolResult(&call.Result{Content: [][]byte{textBlock(text)}, IsError: true}, about), nil
	}
	return r.toolResult(result, resultMeta(result)), nil
}

type toolResult struct {
	Type       string           `json:"resultType,omitzero"`
	Content    []jsontext.Value `json:"content"`
	Structured jsontext.Value   `json:"structuredContent,omitzero"`
	IsError    bool             `json:"isError,omitzero"`
	Meta       meta             `json:"_meta,omitzero"`
}

func (r *request) toolResult(result *call.Result, about meta) *toolResult {
	out := &toolResult{IsError: result.IsError, Meta: about, Content: blocks(result)}
	if r.stateless {
		out.Type = "complete"
	}
	// Earlier revisions allow only an object.
	if kind := jsontext.Value(result.Structured).Kind(); kind == '{' || kind != 0 && r.stateless {
		out.Structured = result.Structured
	}
	return out
}

// blocks returns a result's content, or else its structured value as text.
func blocks(result *call.Result) []jsontext.Value {
	if len(result.Content) == 0 && len(result.Structured) > 0 {
		return []jsontext.Value{textBlock(string(result.Structured))}
	}
	content := make([]jsontext.Value, len(result.Content))
	for i, block := range result.Content {
		content[i] = block
	}
	return content
}

func textBlock(text string) []byte {
	return slices.Concat([]byte(`{"type":"text","text":`), mcpwire.Quote(text), []byte("}"))
}

func (d *Door) getPrompt(ctx context.Context, r *request, send sender) (any, error) {
	result, err := d.run(ctx, r, r.named(), send)
	switch {
	case r.hidden(err):
		return nil, unknown(mcpwire.CodeInvalidParams, "Unknown prompt", r.params.Name)
	case err != nil:
		return nil, err
	}
	prompt := mcpwire.Members(result.Structured)
	if result.IsError || prompt["messages"].Kind() != '[' {
		return nil, mcpwire.Errorf(mcpwire.CodeInternal, "the service did not answer with a prompt")
	}
	out := map[string]any{"messages": prompt["messages"], "_meta": resultMeta(result)}
	if description := prompt.Text("description"); description != "" {
		out["description"] = description
	}
	return r.complete(out), nil
}

func (d *Door) readResource(ctx context.Context, r *request, send sender) (any, error) {
	c, err := d.resourceCall(ctx, r)
	if err != nil {
		return nil, err
	}
	result, err := d.run(ctx, r, c, send)
	if failure, ok := errors.AsType[*call.Failure](err); r.hidden(err) || ok && failure.Code == codes.NotFound {
		return nil, r.noResource()
	} else if err != nil {
		return nil, err
	}
	contents, ok := resourceContents(r.params.URI, result)
	if !ok {
		return nil, mcpwire.Errorf(mcpwire.CodeInternal, "the service did not answer with a resource")
	}
	return r.cacheable(map[string]any{"contents": contents, "_meta": resultMeta(result)}), nil
}

// resourceCall finds the visible tool that the request's URI belongs to. If
// there is none it names the URI itself, for the gate to deny and record.
func (d *Door) resourceCall(ctx context.Context, r *request) (*call.Call, error) {
	tools, _, err := d.visible(ctx, r)
	if err != nil {
		return nil, err
	}
	byService := map[string][]*call.Tool{}
	for _, tool := range tools {
		byService[tool.Service] = append(byService[tool.Service], tool)
	}
	c, found := r.call, false
	c.Tool, c.Args = mcpwire.ResourcePrefix+r.params.URI, []byte("{}")
	for service, tools := range byService {
		name, args := mcpwire.NewResources(tools).Owner(r.params.URI)
		if name == "" {
			continue
		}
		if found {
			return nil, mcpwire.Errorf(mcpwire.CodeInvalidParams, "more than one service has this resource: name one with %s", call.HeaderService)
		}
		c.Service, c.Tool, found = service, name, true
		if args != nil {
			c.Args, _ = json.Marshal(args, json.Deterministic(true)) // an owned URI is valid UTF-8
		}
	}
	return &c, nil
}

func (r *request) noResource() *mcpwire.Error {
	err := unknown(mcpwire.CodeNoResource, "Resource not found", r.params.URI)
	if r.stateless {
		err.Code = mcpwire.CodeInvalidParams
	}
	err.Data = map[string]string{"uri": r.params.URI}
	return err
}

// resourceContents unwraps embedded resources. Text, which is what a result
// filter makes of a result that it rebuilds, becomes the content of uri.
func resourceContents(uri string, result *call.Result) (contents []any, ok bool) {
	for _, text := range blocks(result) {
		switch block := mcpwire.Members(text); block.Text("type") {
		case "resource":
			contents = append(contents, block["resource"])
		case "text":
			contents = append(contents, map[string]string{"uri": uri, "text": block.Text("text")})
		default:
			return nil, false
		}
	}
	return contents, !result.IsError
}

// hidden reports whether err says that the name is unknown. At the endpoint
// of all services, the service is part of the name.
func (r *request) hidden(err error) bool {
	denial, ok := errors.AsType[*call.Denial](err)
	if !ok {
		return false
	}
	switch denial.Reason {
	case policy.ServiceNotRegistered:
		return r.call.Service == ""
	case policy.NotAdvertised: // a model is told this of a tool; a client needs the protocol's code
		return r.Method != "tools/call"
	}
	return denial.Reason == policy.ToolNotFound
}

func unknown(code int, what, name string) *mcpwire.Error {
	err := mcpwire.Errorf(code, "%s: %.200q", what, name)
	err.Data = meta{Reason: policy.ToolNotFound}
	return err
}
