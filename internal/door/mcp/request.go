package mcp

import (
	"bytes"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/http/httpguts"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
)

// separator joins a service and a name where one endpoint has every service.
const separator = "__"

// request is a client's message. It is a notification or a response if it has no ID or no method.
type request struct {
	mcpwire.Message
	params params
	// stateless says that the request is of the revision without a handshake.
	stateless bool
	// call has the endpoint's service, if any, and the request's options.
	call call.Call
}

// params holds the parameters of every method that the door serves.
type params struct {
	Meta          mcpwire.Object `json:"_meta"`
	Name          string         `json:"name"`
	URI           string         `json:"uri"`
	Arguments     jsontext.Value `json:"arguments"`
	Cursor        string         `json:"cursor"`
	Revision      string         `json:"protocolVersion"`
	RequestID     jsontext.Value `json:"requestId"`
	Notifications mcpwire.Object `json:"notifications"`
	Other         mcpwire.Object `json:",embed"` //nolint:staticcheck // an option of json v2
}

// decode reads one message that came to service's endpoint with these headers.
// Even with an error it returns whatever could be read, for the audit record.
func decode(text []byte, service string, headers http.Header) (*request, *mcpwire.Error) {
	r := &request{call: call.Call{Service: service}}
	if jsontext.Value(text).Kind() == '[' {
		return r, mcpwire.Errorf(mcpwire.CodeInvalidRequest, "batches are not accepted: send each request by itself")
	}
	if err := r.unmarshal(text, strict); err != nil && !r.faultInArguments(text) {
		return r, malformed(text, err)
	}
	if err := r.checkShape(); err != nil {
		return r, err
	}
	if err := r.readOptions(headers); err != nil {
		return r, mcpwire.Errorf(mcpwire.CodeInvalidParams, "%v", err)
	}
	return r, r.readRevision()
}

func (r *request) unmarshal(text []byte, opts json.Options) error {
	if err := json.Unmarshal(text, &r.Message, opts); err != nil || r.Params == nil {
		return err
	}
	return json.Unmarshal(r.Params, &r.params, mcpwire.Lenient) // the first pass was as strict as opts
}

var strict = json.RejectUnknownMembers(true)

// faultInArguments reads leniently what strict reading refused, and reports
// whether the message is sound without its arguments. Those are the gate's to
// refuse, as they are at every door.
func (r *request) faultInArguments(text []byte) bool {
	r.Message = mcpwire.Message{}
	if r.unmarshal(text, mcpwire.Lenient) != nil || r.Method != "tools/call" || r.params.Arguments.IsValid() {
		return false
	}
	rest := bytes.Replace(text, r.params.Arguments, []byte("{}"), 1)
	return new(request).unmarshal(rest, strict) == nil
}

// malformed says what is wrong with text, without quoting its values.
func malformed(text []byte, err error) *mcpwire.Error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		switch {
		case errors.Is(err, jsontext.ErrDuplicateName):
			return mcpwire.Errorf(mcpwire.CodeInvalidRequest, "the key at %.128q is repeated", syntax.JSONPointer)
		case bytes.HasPrefix(text, []byte("\xef\xbb\xbf")):
			return mcpwire.Errorf(mcpwire.CodeParse, "the message starts with a byte order mark")
		}
		return mcpwire.Errorf(mcpwire.CodeParse, "the message is not valid JSON in UTF-8, at byte %d", syntax.ByteOffset)
	}
	where := ""
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		where = semantic.JSONPointer.LastToken()
	}
	return mcpwire.Errorf(mcpwire.CodeInvalidRequest, "the message is not JSON-RPC: the member %.64q is unknown or of the wrong type", where)
}

func (r *request) checkShape() *mcpwire.Error {
	switch {
	case r.JSONRPC != "2.0":
		return mcpwire.Errorf(mcpwire.CodeInvalidRequest, `"jsonrpc" must be "2.0"`)
	case r.Method == "" && r.Result == nil && r.Error == nil:
		return mcpwire.Errorf(mcpwire.CodeInvalidRequest, `the message has no "method"`)
	case r.Method == "" || r.ID == nil && strings.HasPrefix(r.Method, "notifications/"):
		return nil
	case !r.hasID():
		return mcpwire.Errorf(mcpwire.CodeInvalidRequest, `a request needs an "id" that is a string or a number`)
	}
	for key := range r.params.Other {
		sameLetters := func(known string) bool { return strings.EqualFold(key, known) }
		if slices.ContainsFunc([]string{"name", "uri", "arguments", "_meta"}, sameLetters) {
			return mcpwire.Errorf(mcpwire.CodeInvalidRequest, "the parameter %q differs only in case from one of the protocol's", key)
		}
	}
	return nil
}

func (r *request) hasID() bool { return r.ID.Kind() == '"' || r.ID.Kind() == '0' }

func (r *request) wantsAnswer() bool { return r.Method != "" && r.ID != nil }

// readOptions takes the call's options from the headers and from _meta, neither
// of which may contradict the other or the endpoint.
func (r *request) readOptions(headers http.Header) error {
	endpoint := r.call.Service
	if err := r.call.ReadHeaders(headers); err != nil {
		return err
	}
	for key, value := range r.params.Meta {
		if err := r.readMeta(key, value, headers); err != nil {
			return err
		}
	}
	if endpoint != "" && r.call.Service != endpoint {
		r.call.Service = endpoint
		return errors.New(call.HeaderService + " names another service than the endpoint does")
	}
	return nil
}

func (r *request) readMeta(key string, value jsontext.Value, headers http.Header) error {
	if slices.Contains(mcpwire.TraceKeys, key) {
		if text := r.params.Meta.Text(key); text != "" && httpguts.ValidHeaderFieldValue(text) {
			return r.call.ReadHeaders(map[string][]string{key: {text}})
		}
	}
	lower := strings.ToLower(key)
	if !strings.HasPrefix(lower, "postern") {
		return nil
	}
	text := mcpwire.Scalar(value)
	switch given := headers.Values(key); {
	case key != lower || !strings.HasPrefix(key, "postern-"):
		return errors.New("options in _meta are spelled like postern-read-only, in lower case")
	case strings.ContainsRune("{[n", rune(value.Kind())):
		return errors.New("an option in _meta must be a string, a number or a boolean")
	case len(given) > 0 && given[0] != text:
		return errors.New(key + " in _meta contradicts the value that the connection sets")
	}
	return r.call.ReadHeaders(map[string][]string{key: {text}})
}

func (r *request) readRevision() *mcpwire.Error {
	revision := r.params.Meta.Text(mcpwire.MetaRevision)
	r.stateless = revision == mcpwire.Stateless
	switch {
	case revision != "" && !slices.Contains(mcpwire.Revisions, revision):
		return badRevision(revision)
	case r.stateless && r.wantsAnswer() && r.params.Meta[mcpwire.MetaCapabilities].Kind() != '{':
		return mcpwire.Errorf(mcpwire.CodeInvalidParams, "_meta needs %s", mcpwire.MetaCapabilities)
	}
	return nil
}

func badRevision(revision string) *mcpwire.Error {
	err := mcpwire.Errorf(mcpwire.CodeBadRevision, "protocol revision %.32q is not supported", revision)
	err.Data = map[string]any{"supported": mcpwire.Revisions, "requested": revision}
	return err
}

// named returns the call of the tool or prompt that the request names.
func (r *request) named() *call.Call {
	c := r.call
	c.Tool, c.Args = r.params.Name, r.params.Arguments
	if service, name, ok := strings.Cut(c.Tool, separator); ok && c.Service == "" {
		c.Service, c.Tool = service, name
	}
	if r.Method == "prompts/get" {
		c.Tool = mcpwire.PromptPrefix + c.Tool
	}
	if kind := r.params.Arguments.Kind(); kind == 0 || kind == 'n' {
		c.Args = []byte("{}")
	}
	return &c
}

// complete marks a result as final, where the revision has other kinds.
func (r *request) complete(result map[string]any) map[string]any {
	if r.stateless {
		result["resultType"] = "complete"
	}
	return result
}

// cacheable completes a result that must not be shared or reused, since it
// holds for one caller under one policy.
func (r *request) cacheable(result map[string]any) map[string]any {
	if r.stateless {
		result["ttlMs"], result["cacheScope"] = 0, "private"
	}
	return r.complete(result)
}

// refuse records a message that cannot be served, and returns its answer. A
// probe for a revision is part of connecting, and is not recorded.
func (d *Door) refuse(r *request, why *mcpwire.Error) mcpwire.Outgoing {
	if why.Code != mcpwire.CodeBadRevision || r.Method != "server/discover" {
		c := r.named()
		c.Args = nil
		if denial, ok := errors.AsType[*call.Denial](d.gate.Refuse(c, why)); ok && why.Data == nil {
			why.Data = denialMeta(denial)
		}
	}
	if !r.hasID() {
		return mcpwire.Outgoing{ID: jsontext.Value("null"), Error: why}
	}
	return mcpwire.Outgoing{ID: r.ID, Error: why}
}
