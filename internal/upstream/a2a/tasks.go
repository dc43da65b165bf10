package a2a

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/a2awire"
	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/store"
)

const defaultPage, maxPage = 50, 100

// operate runs a method on the caller's own tasks, and returns its result.
func (v *visit) operate(ctx context.Context, method string) (any, error) {
	switch method {
	case a2awire.ListTasks:
		return v.list(ctx)
	case a2awire.CreatePush, a2awire.GetPush, a2awire.ListPush, a2awire.DeletePush:
		return v.push(ctx, method)
	}
	var r a2awire.TaskRequest
	if err := a2awire.ParseParams(v.call.Args, &r); err != nil {
		return nil, invalid(err)
	}
	own, err := v.own(ctx, r.ID)
	switch {
	case err != nil:
		return nil, err
	case method == a2awire.SubscribeToTask:
		return v.subscribe(ctx, own)
	}
	return v.fetch(ctx, method, r, own)
}

func (v *visit) own(ctx context.Context, task string) (e entry, err error) {
	err = v.ledger.view(ctx, func(tx *store.Tx) (err error) { e, err = v.ledger.task(tx, task); return })
	return e, err
}

// fetch makes a request whose result is the task.
func (v *visit) fetch(ctx context.Context, method string, r a2awire.TaskRequest, own entry) (*a2awire.Task, error) {
	e := &a2awire.Event{Task: &a2awire.Task{}}
	if err := v.ask(ctx, method, r, into(e.Task)); err != nil {
		return nil, v.taskRules(own).terse(err)
	}
	if err := own.admit(e); err != nil {
		return nil, err
	}
	return review(v.taskRules(own), e.Task)
}

func (own entry) admit(e *a2awire.Event) error {
	if task, _ := idsOf(e); task != own.task && (task != "" || e.Message == nil) {
		return malformed("is about another task")
	}
	own.translate(e)
	return nil
}

// review applies the result rules of a task's skill. Those that depend on a
// shape cannot be applied to a task, so under them only its state is told.
func review(rules Rules, t *a2awire.Task) (*a2awire.Task, error) {
	switch {
	case rules.Shaped:
		return &a2awire.Task{ID: t.ID, ContextID: t.ContextID, Status: a2awire.Status{State: t.Status.State, Timestamp: t.Status.Timestamp}}, nil
	case rules.Scrub == nil:
		return t, nil
	}
	joinChunks(t)
	text, err := rules.Scrub(a2awire.Readable(t))
	if err != nil {
		return nil, err
	}
	t = &a2awire.Task{}
	return t, into(t)(text)
}

// terse keeps only the kind of an agent's error about a task whose skill has result rules.
func (r Rules) terse(err error) error {
	if f, failed := errors.AsType[*call.Failure](err); failed && !f.NotSent && r.any() {
		kind, _ := a2awire.KindIn(f.Details)
		f.Message = kind.Err.Error() + " (the skill's result rules withhold the rest)"
	}
	return err
}

func (v *visit) subscribe(ctx context.Context, own entry) (*a2awire.Task, error) {
	rules := v.taskRules(own)
	f := &follower{admit: own.admit, whole: rules.any()}
	if v.call.Emit != nil && !rules.Shaped {
		f.emit = scrubbing(rules, v.call.Emit)
	}
	if err := v.ask(ctx, a2awire.SubscribeToTask, a2awire.TaskRequest{ID: own.task}, f.take); err != nil {
		return nil, rules.terse(err)
	}
	sum, err := f.finish()
	if err != nil {
		return nil, err
	} else if sum.Task == nil {
		return nil, malformed("has no task")
	}
	return review(rules, sum.Task)
}

func scrubbing(rules Rules, emit func(call.Event) error) func(call.Event) error {
	return func(e call.Event) (err error) {
		if e.Message != nil && rules.Scrub != nil {
			if e.Message, err = rules.Scrub(e.Message); err != nil {
				return err
			}
		}
		return emit(e)
	}
}

// listing is a ListRequest that has been checked.
type listing struct {
	a2awire.ListRequest
	before int64
	after  time.Time
}

func parseListing(args []byte) (*listing, error) {
	l := &listing{}
	if err := a2awire.ParseParams(args, &l.ListRequest); err != nil {
		return nil, err
	}
	l.PageSize = min(cmp.Or(max(l.PageSize, 0), defaultPage), maxPage)
	var err error
	if l.before, err = strconv.ParseInt(cmp.Or(l.PageToken, strconv.FormatInt(math.MaxInt64, 10)), 10, 64); err != nil {
		return nil, errors.New("pageToken is not one that ListTasks gave")
	}
	switch {
	case l.After != "" && l.after.UnmarshalText([]byte(l.After)) != nil:
		return nil, errors.New("statusTimestampAfter is not a time such as 2030-01-31T12:00:00Z")
	case l.Status != "" && !l.Wants(a2a.TaskStateFromString(l.Status)):
		return nil, errors.New("status is not a state such as TASK_STATE_WORKING")
	case !a2awire.ValidID(l.ContextID):
		return nil, errBadContext
	}
	return l, nil
}

func (l *listing) wants(t *a2awire.Task) bool {
	changed, _ := time.Parse(time.RFC3339, t.Status.Timestamp) // a task with no time is after none
	return l.Wants(t.Status.State) && !changed.Before(l.after)
}

// list never asks the agent for its own list, whose size and paging would tell of others' tasks.
func (v *visit) list(ctx context.Context) (*a2awire.TaskList, error) {
	l, err := parseListing(v.call.Args)
	if err != nil {
		return nil, invalid(err)
	}
	var p page
	read := func(tx *store.Tx) (err error) { p, err = v.ledger.page(tx, l.ContextID, l.before, l.PageSize); return }
	if err := v.ledger.view(ctx, read); err != nil {
		return nil, err
	}
	list := &a2awire.TaskList{PageSize: l.PageSize, TotalSize: p.total}
	if p.next > 0 {
		list.NextPageToken = strconv.FormatInt(p.next, 10)
	}
	list.Tasks, err = v.fetchAll(ctx, l, p.entries)
	return list, err
}

func (v *visit) fetchAll(ctx context.Context, l *listing, entries []entry) (tasks []*a2awire.Task, err error) {
	size := 0
	for _, own := range entries {
		t, err := v.fetch(ctx, a2awire.GetTask, a2awire.TaskRequest{ID: own.task, HistoryLength: l.HistoryLength}, own)
		if leftOut(err) || err == nil && !l.wants(t) {
			continue
		} else if err != nil {
			return nil, err
		}
		if !l.IncludeArtifacts {
			t.Artifacts = nil
		}
		if size += len(a2awire.Encode(t)); size > call.MaxMessage {
			return nil, call.Failf(codes.ResourceExhausted, "the page is over %d MiB; ask for a smaller pageSize", call.MaxMessage>>20)
		}
		tasks = append(tasks, t)
	}
	return tasks, nil
}

// leftOut reports whether the agent has forgotten a task, or the result filter refused it.
func leftOut(err error) bool {
	if f, failed := errors.AsType[*call.Failure](err); failed {
		kind, _ := a2awire.KindIn(f.Details)
		return errors.Is(kind.Err, a2a.ErrTaskNotFound)
	}
	_, refused := errors.AsType[*call.Denial](err)
	return refused
}
