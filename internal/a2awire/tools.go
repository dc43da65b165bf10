package a2awire

import (
	"github.com/go-json-experiment/json"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/policy"
)

// MessageTool is the tool of a message that names no skill.
const MessageTool = "message"

// operationPrefix starts the name of every operation, and of no skill.
const operationPrefix = "tasks."

// Operation is a method on tasks, as a tool whose arguments are its parameters.
type Operation struct {
	Method, Tool, Description string
	// Push says that it concerns push notifications.
	Push bool

	properties, required string
}

// Operations lists them.
var Operations = []Operation{
	{GetTask, "tasks.get", "Get one of your A2A tasks.", false, `"id":{"type":"string"},"historyLength":{"type":"integer","minimum":0}`, `"id"`},
	{ListTasks, "tasks.list", "List your A2A tasks, newest first.", false, `"contextId":{"type":"string"},"status":{"type":"string"},` +
		`"statusTimestampAfter":{"type":"string"},"historyLength":{"type":"integer","minimum":0},"includeArtifacts":{"type":"boolean"},` + paging, ""},
	{CancelTask, "tasks.cancel", "Cancel one of your A2A tasks.", false, `"id":{"type":"string"},"metadata":{"type":"object"}`, `"id"`},
	{SubscribeToTask, "tasks.subscribe", "Follow one of your A2A tasks until it ends.", false, `"id":{"type":"string"}`, `"id"`},
	{CreatePush, "tasks.push.create", "Have a task's events posted to a URL.", true,
		pushID + `,"url":{"type":"string"},"token":{"type":"string"},"authentication":{"type":"object"}`, `"taskId","url"`},
	{GetPush, "tasks.push.get", "Get a push configuration of a task.", true, pushID, `"taskId","id"`},
	{ListPush, "tasks.push.list", "List the push configurations of a task.", true, `"taskId":{"type":"string"},` + paging, `"taskId"`},
	{DeletePush, "tasks.push.delete", "Delete a push configuration of a task.", true, pushID, `"taskId","id"`},
}

const (
	paging = `"pageSize":{"type":"integer","minimum":0},"pageToken":{"type":"string"}`
	pushID = `"taskId":{"type":"string"},"id":{"type":"string"}`

	skillSchema = `{"type":"object","description":"Any other arguments are sent as the message's data part.","properties":{` +
		`"text":{"type":"string","description":"What to say to the agent."},` +
		`"a2a":{"type":"object","description":"To go on from an earlier answer: its contextId, and its taskId if the task needs input.",` +
		`"properties":{"contextId":{"type":"string"},"taskId":{"type":"string"}}}}}`
)

// Role is what a tool is to its agent. It is part of the definition, so a pin covers it.
type Role struct {
	// Method is set for an operation, and the rest for a skill or MessageTool.
	Method string `json:"method,omitempty"`
	// Agent is the agent's description.
	Agent       string   `json:"agent,omitempty"`
	Tags        []string `json:"tags,omitempty"`
	Examples    []string `json:"examples,omitempty"`
	InputModes  []string `json:"inputModes,omitempty"`
	OutputModes []string `json:"outputModes,omitempty"`
}

// Extra is what A2A uses of a Definition's Extra.
type Extra struct {
	Title string `json:"title,omitempty"`
	Meta  struct {
		// Role is nil unless the tool is an agent's.
		Role *Role `json:"postern/a2a"`
	} `json:"_meta"`
}

// ExtraOf reads any tool's Extra.
func ExtraOf(t *call.Tool) (extra Extra) {
	if json.Unmarshal(t.Extra, &extra) != nil {
		return Extra{}
	}
	return extra
}

func newTool(name, title, description, schema string, role Role) *call.Tool {
	extra := Extra{Title: title}
	extra.Meta.Role = &role
	return &call.Tool{Definition: policy.Definition{Name: name, Description: description, InputSchema: []byte(schema), Extra: Encode(extra)}}
}

func (o Operation) tool() *call.Tool {
	schema := `{"type":"object","additionalProperties":false,"properties":{` + o.properties + `},"required":[` + o.required + `]}`
	return newTool(o.Tool, "", o.Description, schema, Role{Method: o.Method})
}
