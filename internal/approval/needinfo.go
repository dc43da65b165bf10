package approval

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

func (d *document) openNeeds() []*verdict {
	return d.lastWords(func(v *verdict) bool { return v.Kind == needInfo && v.Answer == "" })
}

func (d *document) awaitedTools() (tools []string) {
	for _, v := range d.openNeeds() {
		tools = append(tools, v.Awaited...)
	}
	slices.Sort(tools)
	return slices.Compact(tools)
}

// success is a tool that has succeeded for a caller and user, under a task.
type success struct{ subject, issuer, user, task, tool string }

// successes holds when each recent success began. Calls note them in memory, so
// that none waits for the store; one lost in a crash must be repeated.
type successes struct {
	wanted    atomic.Bool // false until there is a database
	crediting sync.Mutex
	mu        sync.Mutex
	began     map[success]time.Time
}

const maxSuccesses = 1 << 16

// Succeeded notes that a tool, called at began, has just succeeded. It is cheap
// enough for every call.
func (l *Ledger) Succeeded(caller Party, task, tool string, began time.Time) {
	s := &l.successes
	if !s.wanted.Load() {
		return
	}
	issuer, user := caller.user()
	key := success{caller.Identity.Subject, issuer, user, task, tool}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.began == nil {
		s.began = map[success]time.Time{}
	}
	if len(s.began) < maxSuccesses && began.After(s.began[key]) {
		s.began[key] = began
	}
}

func (s *successes) take() (began map[success]time.Time) {
	s.wanted.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	began, s.began = s.began, nil
	return began
}

// creditSuccesses strikes recent successes off the tools that approvers await.
func (l *Ledger) creditSuccesses(ctx context.Context) error {
	l.successes.crediting.Lock()
	defer l.successes.crediting.Unlock()
	began := l.successes.take()
	if len(began) == 0 {
		return nil
	}
	var credited []*record
	find := func(tx *store.Tx) (err error) { credited, err = credit(tx, began); return err }
	if err := l.store.View(ctx, find); err != nil || len(credited) == 0 {
		return err
	}
	return l.store.Update(ctx, func(tx *store.Tx) error {
		err := find(tx)
		for _, r := range credited {
			err = errors.Join(err, l.save(tx, r))
		}
		return err
	})
}

// credit returns the approvals that the successes change.
func credit(tx *store.Tx, began map[success]time.Time) (credited []*record, err error) {
	ids, err := needingInfo(tx, began)
	for i := 0; i < len(ids) && err == nil; i++ {
		var r *record
		if r, err = approvalByID(tx, ids[i]); err == nil && r.state == needsInfo && r.strike(began, tx) {
			credited = append(credited, r)
		}
	}
	return credited, err
}

func needingInfo(tx *store.Tx, began map[success]time.Time) (ids []string, err error) {
	owners := map[string]bool{}
	for s := range began {
		owners[string(digest(s.subject, s.issuer, s.user))] = true
	}
	err = tx.Each(`SELECT id, owner FROM calls WHERE state = 2`, nil, func(scan store.Scan) error {
		var id string
		var owner []byte
		err := scan(&id, &owner)
		if owners[string(owner)] {
			ids = append(ids, id)
		}
		return err
	})
	return ids, err
}

// strike counts only calls that began after the approver asked for them.
func (r *record) strike(began map[success]time.Time, tx *store.Tx) (changed bool) {
	issuer, user := r.Call.Caller.user()
	for _, v := range r.openNeeds() {
		before := len(v.Awaited)
		v.Awaited = slices.DeleteFunc(v.Awaited, func(tool string) bool {
			at, ok := began[success{r.Call.Caller.Identity.Subject, issuer, user, r.Call.Task, tool}]
			return ok && tx.Convert(at).After(v.Time)
		})
		changed = changed || len(v.Awaited) < before
	}
	return changed
}

// answer allows other replicas a moment to credit the successes that they saw.
func (l *Ledger) answer(ctx context.Context, by *viewer, id, text string) (m *pb.Approval, err error) {
	patience := time.Now().Add(4 * pollInterval)
	err = l.poll(ctx, id, func() (bool, error) {
		err := l.creditSuccesses(ctx)
		if err == nil {
			err = l.store.Update(ctx, func(tx *store.Tx) (err error) { m, err = l.addAnswer(tx, by, id, text); return err })
		}
		d, _ := errors.AsType[*call.Denial](err)
		if d != nil && d.Reason == policy.RequirementUnmet && l.store.Shared() && time.Now().Before(patience) {
			return false, nil
		}
		return true, err
	})
	return m, err
}

func (l *Ledger) addAnswer(tx *store.Tx, by *viewer, id, text string) (*pb.Approval, error) {
	r, err := by.find(tx, id)
	switch {
	case err != nil:
		return nil, err
	case !by.requested(r.Audience):
		return nil, refuse(call.NotPermitted, "Only the requester may answer")
	case !isOpen(r.state):
		return nil, r.closed()
	case r.state != needsInfo:
		return nil, refuse(call.ApprovalClosed, "The approval is %s, and no question about it is open", StateName(r.state))
	case len(r.awaitedTools()) > 0:
		return nil, refuse(policy.RequirementUnmet, "Before you answer, call with success: %s", strings.Join(r.awaitedTools(), ", "))
	}
	for _, v := range r.openNeeds() {
		v.Answer = text
	}
	for i := range r.Verdicts { // or any answer at all could release a call that an approver had held back
		r.Verdicts[i].Stale = r.Verdicts[i].Kind == approve
	}
	if err := errors.Join(l.move(tx, r, r.tally(), "answered"), l.announce(tx, r, "approval.answered")); err != nil {
		return nil, err
	}
	return by.show(tx, r)
}
