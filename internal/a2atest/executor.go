package a2atest

import (
	"context"
	"iter"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
)

// The skills that start a task.
const (
	// Work gives its message back as an artifact, with a chunk for each piece of text between bars.
	Work = "work"
	// Ask needs input once, and then does as Work.
	Ask = "ask"
	// Hold stays at work until it is cancelled.
	Hold = "hold"
	// Fail fails.
	Fail = "fail"
)

type executor struct{}

func (executor) Execute(ctx context.Context, c *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		for _, event := range events(c) {
			if !yield(event, nil) {
				return
			}
		}
		if c.Message.Metadata["skill"] == Hold {
			<-ctx.Done()
		}
	}
}

func events(c *a2asrv.ExecutorContext) (all []a2a.Event) {
	if c.StoredTask == nil {
		all = append(all, a2a.NewSubmittedTask(c, c.Message))
	}
	status := func(state a2a.TaskState, text string) a2a.Event {
		return a2a.NewStatusUpdateEvent(c, state, a2a.NewMessageForTask(a2a.MessageRoleAgent, c, a2a.NewTextPart(text)))
	}
	switch skill := c.Message.Metadata["skill"]; {
	case skill == Fail:
		return append(all, status(a2a.TaskStateFailed, "it broke"))
	case skill == Hold:
		return append(all, status(a2a.TaskStateWorking, "holding"))
	case skill == Ask && c.StoredTask == nil:
		return append(all, status(a2a.TaskStateInputRequired, "which order?"))
	case skill == Ask, skill == Work:
		return append(append(all, chunks(c)...), a2a.NewStatusUpdateEvent(c, a2a.TaskStateCompleted, nil))
	}
	echo := a2a.NewMessage(a2a.MessageRoleAgent, c.Message.Parts...)
	echo.ContextID = c.ContextID
	return []a2a.Event{echo}
}

func chunks(c *a2asrv.ExecutorContext) (all []a2a.Event) {
	for _, part := range c.Message.Parts {
		for piece := range strings.SplitSeq(part.Text(), "|") {
			if piece != "" {
				part = a2a.NewTextPart(piece)
			}
			chunk := a2a.NewArtifactUpdateEvent(c, "answer", part)
			chunk.Append = all != nil
			all = append(all, chunk)
		}
	}
	return all
}

func (executor) Cancel(_ context.Context, c *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		yield(a2a.NewStatusUpdateEvent(c, a2a.TaskStateCanceled, nil), nil)
	}
}
