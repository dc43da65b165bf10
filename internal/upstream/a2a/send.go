package a2a

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/a2awire"
	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/store"
)

const maxReferences = 100

var errBadContext = errors.New("contextId is too long or not printable")

// send sends a message, whose ID is that of the call in the audit logs.
func (v *visit) send(ctx context.Context) (*call.Result, error) {
	r, err := a2awire.ParseArguments(v.call.Tool, cmp.Or(v.call.ID, rand.Text()), v.call.Args)
	if err != nil {
		return nil, invalid(err)
	}
	if push := r.Configuration.Push; push != nil {
		if err := v.checkPush(push.URL, v.call.Tool); err != nil {
			return nil, err
		}
		push.TaskID = r.Message.TaskID
	}
	var known entry
	if err := v.ledger.view(ctx, func(tx *store.Tx) (err error) { known, err = v.place(tx, &r.Message.Thread); return }); err != nil {
		return nil, err
	}
	answer, err := v.converse(ctx, r, known)
	if err != nil {
		return nil, err
	}
	return answer.Result(), nil
}

// place checks that all that a message refers to is the caller's, and puts the
// agent's ID in place of its context's. It returns where the message belongs.
func (v *visit) place(tx *store.Tx, m *a2awire.Thread) (e entry, err error) {
	if err := v.checkReferences(tx, m.ReferenceTaskIDs); err != nil {
		return e, err
	}
	e = entry{skill: v.call.Tool, context: m.ContextID}
	switch {
	case !a2awire.ValidID(m.ContextID):
		return e, invalid(errBadContext)
	case m.TaskID != "":
		e, err = v.continued(tx, m)
	case m.ContextID != "":
		e.agentContext, err = v.ledger.agentContext(tx, m.ContextID)
	}
	if m.ContextID != "" {
		m.ContextID = e.agentContext
	}
	return e, err
}

func (v *visit) checkReferences(tx *store.Tx, tasks []string) error {
	if len(tasks) > maxReferences {
		return invalid(fmt.Errorf("a message may refer to at most %d tasks", maxReferences))
	}
	for _, id := range tasks {
		if own, err := v.ledger.task(tx, id); err != nil {
			return err
		} else if !v.sees(own.skill) {
			return lostSkill()
		}
	}
	return nil
}

func lostSkill() error {
	return invalid(errors.New("the task is of a skill that you may no longer use"))
}

// continued keeps a task with its skill, so that one skill's rules do not judge input for another.
func (v *visit) continued(tx *store.Tx, m *a2awire.Thread) (entry, error) {
	e, err := v.ledger.task(tx, m.TaskID)
	switch {
	case err != nil:
	case e.skill != v.call.Tool:
		err = invalid(fmt.Errorf("this task was started with %q; name the same skill to go on with it", v.settings.Prefix+e.skill))
	case m.ContextID != "" && m.ContextID != e.context:
		err = invalid(errors.New("contextId is not that of the task"))
	}
	return e, err
}

// converse streams if the caller takes events, unless the result must be judged whole.
func (v *visit) converse(ctx context.Context, r *a2awire.SendRequest, known entry) (*a2awire.Event, error) {
	rules, method := v.rules(v.call.Tool), a2awire.SendMessage
	f := &follower{whole: rules.any()}
	if v.call.Emit != nil && v.agent.streams && !rules.Shaped && !r.Configuration.ReturnImmediately {
		method, f.emit = a2awire.SendStreamingMessage, v.call.Emit
	}
	owned := claims{visit: v, known: known}
	f.admit = func(e *a2awire.Event) error { return owned.admit(ctx, e) }
	if err := v.ask(ctx, method, r, f.take); err != nil {
		return nil, err
	}
	return f.finish()
}

// claims records the task and context of an answer as the caller's, before the caller can learn of them.
type claims struct {
	*visit
	known  entry
	stored bool
}

func (c *claims) admit(ctx context.Context, e *a2awire.Event) error {
	task, inContext := idsOf(e)
	switch {
	case !a2awire.ValidID(task) || !a2awire.ValidID(inContext) || task == "" && e.Message == nil:
		return malformed("has an ID that is missing, too long or not printable")
	case task != "" && c.known.task != "" && task != c.known.task:
		return malformed("is about another task")
	case task != "" && c.known.task == "":
		c.known.task, c.stored = task, false
	}
	if inContext != "" && inContext != c.known.agentContext && !c.stored {
		c.known.context, c.known.agentContext = inContext, inContext
	}
	c.known.translate(e)
	if c.stored || c.known.task == "" && c.known.context == "" {
		return nil
	}
	c.stored = true
	return claimFailure(c.ledger.claim(ctx, c.known))
}

func claimFailure(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errTaken):
		return malformed("is about another task")
	}
	return call.Failf(codes.Unavailable, "the agent has the message, but the service's store could not record whose task it is")
}

func idsOf(e *a2awire.Event) (task, context string) {
	switch update := cmp.Or(e.StatusUpdate, e.ArtifactUpdate); {
	case update != nil:
		return update.TaskID, update.ContextID
	case e.Task != nil:
		return e.Task.ID, e.Task.ContextID
	}
	return e.Message.TaskID, e.Message.ContextID
}

// translate puts the owner's ID for the context wherever the agent's stands.
func (own entry) translate(e *a2awire.Event) {
	var ids []*string
	messages := []*a2awire.Message{e.Message}
	if update := cmp.Or(e.StatusUpdate, e.ArtifactUpdate); update != nil {
		ids, messages = append(ids, &update.ContextID), append(messages, update.Status.Message)
	} else if e.Task != nil {
		ids, messages = append(ids, &e.Task.ContextID), append(messages, e.Task.Status.Message)
		for i := range e.Task.History {
			messages = append(messages, &e.Task.History[i])
		}
	}
	for _, m := range messages {
		if m != nil {
			ids = append(ids, &m.ContextID)
		}
	}
	for _, id := range ids {
		if *id == own.agentContext {
			*id = own.context
		}
	}
}
