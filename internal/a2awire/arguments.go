package a2awire

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The arguments of a skill are the members of its message's data part, and these two.
const (
	textKey     = "text"
	envelopeKey = "a2a"
)

// skillKey names the skill in a message's metadata.
const skillKey = "skill"

// envelope is all of a request that is not text or data. It has no message ID,
// so that a message sent again is the same call to approvals and idempotency keys.
type envelope struct {
	Thread
	// Parts is set unless the message is plain text followed by plain data. Its
	// text and data parts are empty: they only keep the place of the arguments.
	Parts           []Part        `json:"parts,omitempty"`
	Configuration   Configuration `json:"configuration,omitempty"`
	RequestMetadata Object        `json:"requestMetadata,omitempty"`
}

var emptyObject = jsontext.Value("{}")

// TakeSkill removes the name of the skill from r's metadata, and returns it.
// A message that names none is for MessageTool.
func (r *SendRequest) TakeSkill() (string, error) {
	var named []string
	for _, metadata := range []Object{r.Message.Metadata, r.Metadata} {
		if value, ok := metadata[skillKey]; ok {
			var skill string
			if json.Unmarshal(value, &skill) != nil || skill == "" {
				return "", errors.New("metadata.skill must be the ID of a skill")
			}
			named = append(named, skill)
			delete(metadata, skillKey)
		}
	}
	if len(slices.Compact(named)) > 1 {
		return "", errors.New("the message and the request name different skills")
	}
	return append(named, MessageTool)[0], r.checkNoSkill()
}

// checkNoSkill refuses metadata in which an agent might find another skill than the one that is judged.
func (r *SendRequest) checkNoSkill() error {
	all := []Object{r.Message.Metadata, r.Metadata}
	for _, p := range r.Message.Parts {
		all = append(all, p.Metadata)
	}
	for _, metadata := range all {
		for key := range metadata {
			if slices.ContainsFunc([]string{skillKey, "skillid", "skill_id", "skill-id"}, func(s string) bool { return strings.EqualFold(s, key) }) {
				return fmt.Errorf("the metadata key %q could name a skill; only the tool's name, or metadata.skill on an A2A message, may", key)
			}
		}
	}
	return nil
}

// Arguments returns what the policy judges of a request whose skill has been
// taken. All of its text is in one place, and so is its data: a rule cannot be
// avoided by a second part.
func (r *SendRequest) Arguments() ([]byte, error) {
	text, data, layout, err := split(r.Message.Parts)
	if err != nil {
		return nil, err
	}
	args := Object{}
	if data != nil && (data.Kind() != '{' || json.Unmarshal(data, &args) != nil) {
		return nil, errors.New("a data part must be a JSON object")
	}
	switch {
	case args[envelopeKey] != nil:
		return nil, errors.New(`a data part may not have the key "a2a"`)
	case text != nil && args[textKey] != nil:
		return nil, errors.New(`a message with a text part may not have the key "text" in its data part`)
	case text != nil:
		args[textKey] = Encode(*text)
	}
	e := envelope{Thread: r.Message.Thread, Configuration: r.Configuration, RequestMetadata: r.Metadata}
	if !slices.EqualFunc(layout, usualLayout(args), samePlace) {
		e.Parts = layout
	}
	if encoded := Encode(e); len(encoded) > len(emptyObject) {
		args[envelopeKey] = encoded
	}
	return Encode(args), nil
}

// ToolArguments is Arguments for a tool that is not an agent's, which takes only text and data.
func (r *SendRequest) ToolArguments() ([]byte, error) {
	text, data, layout, err := split(r.Message.Parts)
	switch {
	case err != nil:
		return nil, err
	case slices.ContainsFunc(layout, func(p Part) bool { return p.Raw != nil || p.URL != nil }):
		return nil, errors.New("this tool takes no files; give its arguments as a data part")
	case text != nil && data != nil:
		return nil, errors.New("this tool takes a data part with its arguments, and no text beside it")
	case text != nil:
		return Encode(map[string]string{textKey: *text}), nil
	}
	return data, nil
}

// split takes the text, joined by line feeds, and the data out of parts.
func split(parts []Part) (text *string, data jsontext.Value, layout []Part, err error) {
	var texts []string
	for _, p := range parts {
		switch {
		case p.Text != nil && texts != nil && !p.Plain():
			return nil, nil, nil, errors.New("text parts are joined, so only the first may have a media type, file name or metadata")
		case p.Text != nil:
			if texts = append(texts, *p.Text); len(texts) > 1 {
				continue
			}
			p.Text = new("")
		case p.Data != nil && data != nil:
			return nil, nil, nil, errors.New("a message may have only one data part")
		case p.Data != nil:
			data, p.Data = p.Data, emptyObject
		}
		layout = append(layout, p)
	}
	if layout == nil {
		return nil, nil, nil, errors.New("the message has no parts")
	}
	if texts != nil {
		text = new(strings.Join(texts, "\n"))
	}
	return text, data, layout, nil
}

// usualLayout is the parts that arguments stand for when they list none.
func usualLayout(args Object) []Part {
	switch {
	case args[textKey].Kind() != '"':
		return []Part{{Data: emptyObject}}
	case len(args) == 1:
		return []Part{{Text: new("")}}
	}
	return []Part{{Text: new("")}, {Data: emptyObject}}
}

func samePlace(a, b Part) bool { return a.Plain() && b.Plain() && (a.Text == nil) == (b.Text == nil) }

// ParseArguments is the reverse of TakeSkill and Arguments.
func ParseArguments(skill, messageID string, text []byte) (*SendRequest, error) {
	var args Object
	var e envelope
	if err := ParseParams(text, &args); err != nil {
		return nil, err
	}
	if err := ParseParams(args[envelopeKey], &e); err != nil {
		return nil, fmt.Errorf("in a2a: %w", err)
	}
	if hasRawText(args[envelopeKey]) {
		return nil, errors.New(`in a2a.parts, a file is "raw" in base64, not "rawText"`)
	}
	if delete(args, envelopeKey); len(e.Parts) == 0 {
		e.Parts = usualLayout(args)
	}
	if err := fill(e.Parts, args); err != nil {
		return nil, err
	}
	r := &SendRequest{Message{messageID, e.Thread, a2a.MessageRoleUser, e.Parts}, e.Configuration, e.RequestMetadata}
	if err := r.checkNoSkill(); err != nil {
		return nil, err
	}
	if skill != MessageTool {
		r.Message.Metadata = Object{skillKey: Encode(skill)}
		maps.Copy(r.Message.Metadata, e.Metadata)
	}
	return r, nil
}

// hasRawText finds the spelling of a file that is for results alone. In
// arguments it would take a file past a rule about "raw".
func hasRawText(envelope jsontext.Value) bool {
	var e struct {
		Parts []Object `json:"parts"`
	}
	return envelope != nil && json.Unmarshal(envelope, &e) == nil && slices.ContainsFunc(e.Parts, func(p Object) bool { return p["rawText"] != nil })
}

// fill puts the arguments in their places among parts.
func fill(parts []Part, args Object) error {
	text, data, layout, err := split(parts)
	if err != nil {
		return err
	}
	if len(layout) != len(parts) || text != nil && *text != "" || data != nil && !isEmptyObject(data) {
		return errors.New(`a2a.parts may hold files, one {"text":""} and one {"data":{}}; text and data themselves are arguments`)
	}
	if i := slices.IndexFunc(parts, func(p Part) bool { return p.Text != nil }); i >= 0 {
		if args[textKey].Kind() != '"' || json.Unmarshal(args[textKey], parts[i].Text) != nil {
			return errors.New("a2a.parts has a place for text, so text must be a string")
		}
		delete(args, textKey)
	}
	if i := slices.IndexFunc(parts, func(p Part) bool { return p.Data != nil }); i >= 0 {
		parts[i].Data = Encode(args)
	} else if len(args) > 0 {
		return errors.New(`a2a.parts needs a {"data":{}} as the place for the other arguments`)
	}
	return nil
}

func isEmptyObject(v jsontext.Value) bool {
	return json.Unmarshal(v, &struct{}{}, Strict) == nil && v.Kind() == '{'
}

// ParseParams decodes a caller's JSON object strictly. No text at all is an empty object.
func ParseParams(text []byte, into any) error {
	if len(text) == 0 {
		text = emptyObject
	}
	err := json.Unmarshal(text, into, Strict)
	wrong, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, json.ErrUnknownName):
		return fmt.Errorf("%.200q is not a field of A2A 1.0; check its spelling and case", wrong.JSONPointer)
	}
	return fmt.Errorf("%.200q: %w", wrong.JSONPointer, cmp.Or(wrong.Err, errors.New("the value is of the wrong type")))
}
