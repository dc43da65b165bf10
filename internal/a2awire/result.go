package a2awire

import (
	"bytes"
	"cmp"
	"fmt"
	"net/url"
	"reflect"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern/postern/internal/call"
)

// block is an MCP content block, as far as parts and blocks have anything in common.
type block struct {
	Type     string   `json:"type"`
	Text     *string  `json:"text,omitzero"`
	Data     []byte   `json:"data,omitzero"`
	URI      string   `json:"uri,omitempty"`
	Name     string   `json:"name,omitempty"`
	MimeType string   `json:"mimeType,omitempty"`
	Resource resource `json:"resource,omitzero"`
	Meta     struct {
		Answer jsontext.Value `json:"postern/a2a,omitzero"`
	} `json:"_meta,omitzero"`
}

type resource struct {
	URI      string  `json:"uri"`
	MimeType string  `json:"mimeType,omitempty"`
	Text     *string `json:"text,omitzero"`
	Blob     []byte  `json:"blob,omitzero"`
}

// Result gives an agent's answer, a task or a message, the form of a tool's.
// Its sole data part is the structured result, and its parts are the content.
// The answer itself rides on the last block, so a result rule that keeps only
// the structured value leaves no other copy behind.
func (e *Event) Result() *call.Result {
	result, dataParts := &call.Result{}, 0
	for _, p := range e.output() {
		if p.Data != nil {
			result.Structured = p.Data
			dataParts++
		}
		result.Content = append(result.Content, Encode(p.block()))
	}
	if dataParts != 1 {
		result.Structured = nil
	}
	last := block{Type: "text", Text: new(e.summary())}
	last.Meta.Answer = Readable(e)
	result.Content = append(result.Content, Encode(last))
	if e.Task != nil {
		state := e.Task.Status.State
		result.IsError = state.Terminal() && state != a2a.TaskStateCompleted
	}
	return result
}

func (e *Event) output() (parts []Part) {
	if e.Message != nil {
		return e.Message.Parts
	}
	for _, artifact := range e.Task.Artifacts {
		parts = append(parts, JoinText(artifact.Parts)...)
	}
	if said := e.Task.Status.Message; said != nil {
		parts = append(parts, said.Parts...)
	}
	return parts
}

// summary tells a model how to go on.
func (e *Event) summary() string {
	switch {
	case e.Task != nil:
		return fmt.Sprintf("A2A task: %s (taskId %q, contextId %q)", e.Task.Status.State, e.Task.ID, e.Task.ContextID)
	case e.Message.ContextID != "":
		return fmt.Sprintf("A2A message (contextId %q)", e.Message.ContextID)
	}
	return "A2A message"
}

func (p Part) block() block {
	name := cmp.Or(p.Filename, "file")
	switch {
	case p.Data != nil:
		return block{Type: "text", Text: new(string(p.Data))}
	case p.URL != nil:
		return block{Type: "resource_link", URI: *p.URL, Name: name, MimeType: p.MediaType}
	case p.Raw != nil:
		return block{Type: "resource", Resource: resource{URI: "a2a:" + url.PathEscape(name), MimeType: p.MediaType, Blob: p.Raw}}
	}
	return block{Type: "text", Text: p.Text}
}

// Answer returns the answer that rides on a result of an agent's, or nil if the result filter dropped it.
func Answer(result *call.Result) (*Event, error) {
	var last block
	if n := len(result.Content); n > 0 {
		if err := json.Unmarshal(result.Content[n-1], &last); err != nil {
			return nil, err
		}
	}
	if last.Meta.Answer == nil {
		return nil, nil
	}
	answer := &Event{}
	return answer, json.Unmarshal(last.Meta.Answer, answer)
}

// Parts gives any tool's result as parts: its structured value, then the
// content that does not repeat it. A block that no part resembles becomes data.
func Parts(result *call.Result) (parts []Part) {
	if len(result.Structured) > 0 {
		parts = append(parts, Part{Data: result.Structured})
	}
	for _, text := range result.Content {
		var b block
		if json.Unmarshal(text, &b) != nil {
			b = block{}
		}
		if b.Text == nil || !sameJSON([]byte(*b.Text), result.Structured) {
			parts = append(parts, b.part(text))
		}
	}
	if parts == nil {
		return []Part{{Data: emptyObject}}
	}
	return parts
}

func (b block) part(text []byte) Part {
	switch {
	case b.Text != nil:
		return Part{Text: b.Text}
	case b.Data != nil:
		return Part{Raw: b.Data, MediaType: b.MimeType}
	case b.URI != "":
		return Part{URL: &b.URI, Filename: b.Name, MediaType: b.MimeType}
	case b.Resource.Text != nil:
		return Part{Text: b.Resource.Text, Filename: b.Resource.URI, MediaType: b.Resource.MimeType}
	case b.Resource.Blob != nil:
		return Part{Raw: b.Resource.Blob, Filename: b.Resource.URI, MediaType: b.Resource.MimeType}
	}
	return Part{Data: text}
}

func sameJSON(a, b jsontext.Value) bool {
	a, b = a.Clone(), b.Clone()
	sorted := jsontext.ReorderRawObjects(true)
	return a.Compact(sorted) == nil && b.Compact(sorted) == nil && bytes.Equal(a, b)
}

// JoinText makes one part of each run of text parts that differ only in their
// text, as the chunks of a streamed artifact do.
func JoinText(parts []Part) (joined []Part) {
	for i := 0; i < len(parts); {
		first, end := parts[i], i+1
		for end < len(parts) && first.Text != nil && parts[end].Text != nil && sameAttributes(first, parts[end]) {
			end++
		}
		if end > i+1 {
			var text strings.Builder
			for _, p := range parts[i:end] {
				text.WriteString(*p.Text)
			}
			first.Text = new(text.String())
		}
		joined, i = append(joined, first), end
	}
	return joined
}

func sameAttributes(a, b Part) bool {
	return a.Filename == b.Filename && a.MediaType == b.MediaType && reflect.DeepEqual(a.Metadata, b.Metadata)
}
