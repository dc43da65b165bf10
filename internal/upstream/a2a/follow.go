package a2a

import (
	"maps"
	"slices"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/a2awire"
	"github.com/postern/postern/internal/call"
)

// follower passes on an agent's events, and adds them up to the call's result.
type follower struct {
	// admit vets each event first, and may change it.
	admit func(*a2awire.Event) error
	// emit is nil if nobody takes events.
	emit func(call.Event) error
	// whole has an artifact's chunks held back and joined, since a secret that
	// is split between two would pass the result filter.
	whole bool

	sum a2awire.Event
	// artifacts indexes those of sum's task by their IDs, and held has the indexes not yet emitted.
	artifacts map[string]int
	held      map[int]bool
	size      int
	updates   float64
}

func (f *follower) take(text []byte) error {
	e := &a2awire.Event{}
	if err := into(e)(text); err != nil || !e.Valid() {
		return malformed("is not a task, a message or an update of A2A 1.0")
	}
	if err := f.admit(e); err != nil {
		return err
	}
	switch {
	case e.Task != nil:
		f.start(e.Task)
	case e.StatusUpdate != nil:
		return f.changeStatus(e)
	case e.ArtifactUpdate != nil:
		return f.changeArtifact(e)
	case f.sum.Task == nil:
		f.sum.Message = e.Message
	}
	return f.pass(e)
}

func (f *follower) start(t *a2awire.Task) {
	f.sum, f.artifacts, f.held = a2awire.Event{Task: t}, map[string]int{}, map[int]bool{}
	for i, artifact := range t.Artifacts {
		f.artifacts[artifact.ID] = i
	}
	if f.whole {
		joinChunks(t)
	}
	f.size = len(a2awire.Encode(t.Artifacts))
}

func joinChunks(t *a2awire.Task) {
	for i := range t.Artifacts {
		t.Artifacts[i].Parts = a2awire.JoinText(t.Artifacts[i].Parts)
	}
}

// taskOf returns the task so far. Not every agent starts its stream with one.
func (f *follower) taskOf(u *a2awire.Update) *a2awire.Task {
	if f.sum.Task == nil {
		f.start(&a2awire.Task{ID: u.TaskID, ContextID: u.ContextID, Status: a2awire.Status{State: a2a.TaskStateWorking}})
	}
	return f.sum.Task
}

func (f *follower) changeStatus(e *a2awire.Event) error {
	status := e.StatusUpdate.Status
	f.taskOf(e.StatusUpdate).Status = status
	if status.State != a2a.TaskStateWorking && status.State != a2a.TaskStateSubmitted {
		if err := f.release(); err != nil {
			return err
		}
	}
	if err := f.pass(e); err != nil || f.emit == nil {
		return err
	}
	f.updates++
	return f.emit(call.Event{Progress: &call.Progress{Done: f.updates, Message: status.State.String()}})
}

func (f *follower) changeArtifact(e *a2awire.Event) error {
	u := e.ArtifactUpdate
	i := f.keep(f.taskOf(u), u)
	switch {
	case f.size > call.MaxMessage:
		return call.Failf(codes.ResourceExhausted, "the task's artifacts are over %d MiB", call.MaxMessage>>20)
	case !f.whole:
		return f.pass(e)
	case u.LastChunk:
		return f.passWhole(i)
	}
	f.held[i] = true
	return nil
}

// keep adds an update's artifact to t and to the size, and returns its index.
func (f *follower) keep(t *a2awire.Task, u *a2awire.Update) int {
	i, seen := f.artifacts[u.Artifact.ID]
	switch {
	case !seen:
		i, t.Artifacts = len(t.Artifacts), append(t.Artifacts, u.Artifact)
		f.artifacts[u.Artifact.ID] = i
		f.size += len(a2awire.Encode(u.Artifact))
	case u.Append:
		t.Artifacts[i].Parts = append(t.Artifacts[i].Parts, u.Artifact.Parts...)
		f.size += len(a2awire.Encode(u.Artifact.Parts))
	default:
		f.size += len(a2awire.Encode(u.Artifact)) - len(a2awire.Encode(t.Artifacts[i]))
		t.Artifacts[i] = u.Artifact
	}
	return i
}

func (f *follower) release() error {
	for _, i := range slices.Sorted(maps.Keys(f.held)) {
		if err := f.passWhole(i); err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) passWhole(i int) error {
	delete(f.held, i)
	t := f.sum.Task
	t.Artifacts[i].Parts = a2awire.JoinText(t.Artifacts[i].Parts)
	return f.pass(&a2awire.Event{ArtifactUpdate: &a2awire.Update{TaskID: t.ID, ContextID: t.ContextID, Artifact: t.Artifacts[i], LastChunk: true}})
}

func (f *follower) pass(e *a2awire.Event) error {
	if f.emit == nil {
		return nil
	}
	return f.emit(call.Event{Message: a2awire.Readable(e)})
}

// finish returns the task as the events left it, or the message.
func (f *follower) finish() (*a2awire.Event, error) {
	if !f.sum.Valid() {
		return nil, malformed("ended before its first event")
	}
	return &f.sum, f.release()
}
