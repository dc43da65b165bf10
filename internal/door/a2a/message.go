package a2a

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/postern/postern/internal/a2awire"
	"github.com/postern/postern/internal/call"
)

// message calls the skill that a message names, which may be any tool.
func (d *Door) message(ctx context.Context, r *request) (*a2awire.Event, error) {
	sent, err := r.readMessage()
	if err != nil {
		return nil, d.refuse(r, err)
	}
	tool, err := d.gate.Find(ctx, &r.Call)
	if err != nil {
		return nil, err
	}
	if r.Args, err = arguments(sent, tool); err != nil {
		return nil, d.refuse(r, err)
	}
	result, err := d.run(ctx, r)
	if err != nil {
		return nil, err
	}
	if !isSkill(tool) {
		return reply(sent, result), nil
	}
	switch answer, err := a2awire.Answer(result); {
	case err != nil || answer != nil && !answer.Valid():
		return nil, errNotA2A
	case answer != nil:
		return answer, nil
	}
	return reply(sent, result), nil
}

func (r *request) readMessage() (sent *a2awire.SendRequest, err error) {
	sent = &a2awire.SendRequest{}
	if err := a2awire.ParseParams(r.params, sent); err != nil {
		return nil, err
	}
	if r.Tool, err = sent.TakeSkill(); err != nil {
		return nil, err
	}
	if role := sent.Message.Role; role != a2a.MessageRoleUser && role != a2a.MessageRoleUnspecified {
		return nil, errors.New("the role of a message to an agent is ROLE_USER")
	}
	return sent, nil
}

func isSkill(tool *call.Tool) bool {
	role := a2awire.ExtraOf(tool).Meta.Role
	return role != nil && role.Method == ""
}

func arguments(sent *a2awire.SendRequest, tool *call.Tool) ([]byte, error) {
	switch {
	case isSkill(tool):
		return sent.Arguments()
	case tool.Streams():
		return nil, errors.New("this tool is a gRPC stream, which A2A cannot call")
	case sent.Message.TaskID != "" || len(sent.Message.ReferenceTaskIDs) > 0:
		return nil, fmt.Errorf("%w: this tool has no tasks", a2a.ErrTaskNotFound)
	case sent.Configuration.Push != nil:
		return nil, fmt.Errorf("%w: this tool answers at once", a2a.ErrPushNotificationNotSupported)
	}
	return sent.ToolArguments()
}

// reply gives a tool's result as a message or, if it reports an error, as a task that has failed.
func reply(sent *a2awire.SendRequest, result *call.Result) *a2awire.Event {
	m := &a2awire.Message{ID: a2a.NewMessageID(), Role: a2a.MessageRoleAgent, Parts: a2awire.Parts(result)}
	if m.ContextID = sent.Message.ContextID; !result.IsError {
		return &a2awire.Event{Message: m}
	}
	m.TaskID, m.ContextID = string(a2a.NewTaskID()), cmp.Or(m.ContextID, a2a.NewContextID())
	return &a2awire.Event{Task: &a2awire.Task{ID: m.TaskID, ContextID: m.ContextID, Status: a2awire.Status{State: a2a.TaskStateFailed, Message: m}}}
}
