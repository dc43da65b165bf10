// Package a2awire is what the A2A door and upstream share: the messages of
// A2A 1.0, and the form that they take in a call's arguments and result.
//
// The SDK's own types hold numbers as float64. These keep data as JSON text.
package a2awire

import (
	"bytes"
	"errors"
	"slices"
	"unicode/utf8"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Object is a JSON object whose members are not decoded.
type Object = map[string]jsontext.Value

// Part is a piece of a message or artifact. One of Text, Raw, URL and Data is set.
type Part struct {
	Text      *string        `json:"text,omitzero"`
	Raw       []byte         `json:"raw,omitzero"`
	URL       *string        `json:"url,omitzero"`
	Data      jsontext.Value `json:"data,omitzero"`
	Filename  string         `json:"filename,omitempty"`
	MediaType string         `json:"mediaType,omitempty"`
	Metadata  Object         `json:"metadata,omitempty"`
}

// Message is one turn of a conversation.
type Message struct {
	ID string `json:"messageId"`
	Thread
	Role  a2a.MessageRole `json:"role"`
	Parts []Part          `json:"parts"`
}

// Thread is what a message has beside its content and sender.
type Thread struct {
	ContextID        string   `json:"contextId,omitempty"`
	TaskID           string   `json:"taskId,omitempty"`
	ReferenceTaskIDs []string `json:"referenceTaskIds,omitempty"`
	Extensions       []string `json:"extensions,omitempty"`
	Metadata         Object   `json:"metadata,omitempty"`
}

// Task is a piece of work that an agent has taken on.
type Task struct {
	ID        string     `json:"id"`
	ContextID string     `json:"contextId"`
	Status    Status     `json:"status"`
	Artifacts []Artifact `json:"artifacts,omitempty"`
	History   []Message  `json:"history,omitempty"`
	Metadata  Object     `json:"metadata,omitempty"`
}

// Status is where a task stands.
type Status struct {
	State     a2a.TaskState `json:"state"`
	Message   *Message      `json:"message,omitzero"`
	Timestamp string        `json:"timestamp,omitempty"`
}

// Artifact is an output of a task.
type Artifact struct {
	ID          string   `json:"artifactId"`
	Name        string   `json:"name,omitempty"`
	Description string   `json:"description,omitempty"`
	Parts       []Part   `json:"parts"`
	Extensions  []string `json:"extensions,omitempty"`
	Metadata    Object   `json:"metadata,omitempty"`
}

// Update is a change of a task's status or, with the fields after Status, of an artifact.
type Update struct {
	TaskID    string   `json:"taskId"`
	ContextID string   `json:"contextId"`
	Metadata  Object   `json:"metadata,omitempty"`
	Status    Status   `json:"status,omitzero"`
	Artifact  Artifact `json:"artifact,omitzero"`
	Append    bool     `json:"append,omitzero"`
	LastChunk bool     `json:"lastChunk,omitzero"`
}

// Event is an answer to a message, or an item of a stream. One field is set.
type Event struct {
	Task           *Task    `json:"task,omitzero"`
	Message        *Message `json:"message,omitzero"`
	StatusUpdate   *Update  `json:"statusUpdate,omitzero"`
	ArtifactUpdate *Update  `json:"artifactUpdate,omitzero"`
}

// Valid reports whether e is exactly one kind of event.
func (e *Event) Valid() bool {
	return exactlyOne(e.Task != nil, e.Message != nil, e.StatusUpdate != nil, e.ArtifactUpdate != nil)
}

func exactlyOne(set ...bool) bool {
	first := slices.Index(set, true)
	return first >= 0 && !slices.Contains(set[first+1:], true)
}

// Strict refuses members that a type does not have, those in another case among them.
var Strict = json.RejectUnknownMembers(true)

// Encode returns a value of this package's types as A2A has it.
func Encode(v any) []byte {
	text, _ := json.Marshal(v, json.Deterministic(true)) // all that they hold was read as valid JSON
	return text
}

// Readable is Encode, but for files of text, which it gives as "rawText" in
// place of base64 so that the result filter can read them. Decoding undoes that.
func Readable(v any) []byte {
	text, _ := json.Marshal(v, json.Deterministic(true), json.WithMarshalers(json.MarshalToFunc(writeReadable)))
	return text
}

type plainPart Part

type readablePart struct {
	plainPart
	RawText *string `json:"rawText,omitzero"`
}

func writeReadable(enc *jsontext.Encoder, p *Part) error {
	readable := readablePart{plainPart: plainPart(*p)}
	if p.Raw != nil && utf8.Valid(p.Raw) && bytes.IndexByte(p.Raw, 0) < 0 {
		readable.Raw, readable.RawText = nil, new(string(p.Raw))
	}
	return json.MarshalEncode(enc, readable)
}

// UnmarshalJSONFrom reads either form of a part, and refuses one whose kind is in doubt.
func (p *Part) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	var read readablePart
	if err := json.UnmarshalDecode(dec, &read); err != nil {
		return err
	}
	if !exactlyOne(read.Text != nil, read.Raw != nil, read.RawText != nil, read.URL != nil, read.Data != nil) {
		return errors.New("a part has exactly one of text, raw, url and data")
	}
	if *p = Part(read.plainPart); read.RawText != nil {
		p.Raw = []byte(*read.RawText)
	}
	return nil
}

// Plain reports whether p is text or data and nothing more.
func (p Part) Plain() bool {
	return p.Raw == nil && p.URL == nil && p.Filename == "" && p.MediaType == "" && len(p.Metadata) == 0
}
