package mcp

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/http/httpguts"
	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
)

// operation is the request that a call stands for.
type operation struct {
	kind    mcpwire.Kind
	request request
}

func (u *Upstream) plan(ctx context.Context, c *call.Call) (*operation, error) {
	if u.catalog.Load() == nil {
		if _, err := u.List(ctx, c); err != nil {
			return nil, err
		}
	}
	kind, id := mcpwire.KindOf(c.Tool)
	op, known := &operation{kind: kind}, u.catalog.Load()
	switch kind {
	case mcpwire.Tool:
		op.request = request{method: "tools/call", params: params{Name: id, Arguments: arguments(c)}}
		op.request.mirrors = mirrorValues(known.mirrored[id], c.Args)
	case mcpwire.Prompt:
		op.request = request{method: "prompts/get", params: params{Name: id, Arguments: arguments(c)}}
	case mcpwire.Resource:
		op.request = request{method: "resources/read", params: params{URI: id}}
	case mcpwire.Template:
		// The policy judged this template and these variables, so the URI must be just that.
		var claimed mcpwire.TemplateArgs
		err := json.Unmarshal(c.Args, &claimed)
		if owner, actual := known.resources().Owner(claimed.URI); err != nil || owner != c.Tool || !maps.Equal(actual.Variables, claimed.Variables) {
			return nil, call.Failf(codes.NotFound, "this template, with these variables, does not give that URI")
		}
		op.request = request{method: "resources/read", params: params{URI: claimed.URI}}
	}
	return op, nil
}

func arguments(c *call.Call) jsontext.Value {
	if len(c.Args) == 0 {
		return jsontext.Value("{}")
	}
	return c.Args
}

func (op *operation) failure(err error) *call.Failure {
	f := failure(err)
	if op.request.params.URI != "" && f.Code == codes.InvalidArgument {
		f.Code = codes.NotFound // a URI is the only parameter that can be invalid
	}
	return f
}

// answer holds the members of the results of all three methods.
type answer struct {
	Type        string           `json:"resultType"`
	Content     []jsontext.Value `json:"content"`
	Structured  jsontext.Value   `json:"structuredContent"`
	IsError     bool             `json:"isError"`
	Contents    []jsontext.Value `json:"contents"`
	Description jsontext.Value   `json:"description"`
	Messages    jsontext.Value   `json:"messages"`
}

// result puts all that is passed on where a result filter looks: a prompt is a
// structured value, and a resource is blocks of embedded resources.
func (op *operation) result(text jsontext.Value) (*call.Result, error) {
	var a answer
	if json.Unmarshal(text, &a) != nil {
		return nil, answeredf(codes.Internal, "the MCP server's answer to %s is malformed", op.request.method)
	}
	switch a.Type {
	case "", "complete":
	case "input_required":
		return nil, answeredf(codes.Unimplemented, "the MCP server asks the client for more input, which Postern does not relay")
	default: // a task, say, which may still be running
		return nil, call.Failf(codes.Unimplemented, "the MCP server answered with a %.32q result, which Postern does not relay", a.Type)
	}
	result := &call.Result{}
	switch op.kind {
	case mcpwire.Tool:
		result.Structured, result.IsError = orNil(a.Structured), a.IsError
		for _, block := range a.Content {
			result.Content = append(result.Content, block)
		}
	case mcpwire.Prompt:
		prompt := mcpwire.Object{"messages": a.Messages}
		if present(a.Description) {
			prompt["description"] = a.Description
		}
		result.Structured = prompt.Sorted()
	default:
		for _, contents := range a.Contents {
			result.Content = append(result.Content, slices.Concat([]byte(`{"type":"resource","resource":`), contents, []byte("}")))
		}
	}
	return result, nil
}

// mirror is an argument that its schema wants repeated in a header.
type mirror struct {
	path   []string
	header string
}

// maxMirrorDepth bounds the search, which decodes each level anew.
const maxMirrorDepth = 8

func findMirrors(schema jsontext.Value, path []string) (found []mirror) {
	var node struct {
		Header     string         `json:"x-mcp-header"`
		Properties mcpwire.Object `json:"properties"`
	}
	if !bytes.Contains(schema, []byte("x-mcp-header")) || len(path) > maxMirrorDepth || json.Unmarshal(schema, &node) != nil {
		return nil
	}
	if httpguts.ValidHeaderFieldName(node.Header) {
		found = append(found, mirror{path, "Mcp-Param-" + node.Header})
	}
	for name, property := range node.Properties {
		found = append(found, findMirrors(property, append(slices.Clip(path), name))...)
	}
	return found
}

// mirrorValues takes the headers' values from the arguments that the policy judged.
func mirrorValues(mirrors []mirror, args jsontext.Value) map[string]string {
	if mirrors == nil {
		return nil
	}
	values := map[string]string{}
	for _, m := range mirrors {
		value := args
		for _, name := range m.path {
			value = mcpwire.Members(value)[name]
		}
		if kind := value.Kind(); present(value) && kind != '{' && kind != '[' {
			values[m.header] = mcpwire.Scalar(value)
		}
	}
	return values
}
