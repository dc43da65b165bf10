package contract

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/pkg/policy"
)

// Use is a call that has passed checks 1 to 11.
type Use struct {
	// Held is nil for a call with no task.
	Held *Held
	// Tool is "service/name".
	Tool     string
	ReadOnly bool
	// Timeout is the longest that the tool may take, or that a stream is expected to.
	Timeout time.Duration
}

// Outcome is how a call ended.
type Outcome struct {
	Succeeded bool
	// Failure completes "the tool …" for a call that counts against max_failures.
	Failure string
	// Unanswered says that the tool may still be at work.
	Unanswered bool
}

// Pass is a call that has been paid for. It must be ended.
type Pass struct {
	ledger *Ledger
	use    Use
	// watched is set if a contract of the chain requires the tool, or it is a deliverable.
	watched bool
	// undisturbed has, for each contract that requires the tool and had no write
	// running as the call began, how many writes it had seen.
	undisturbed map[string]int64
	// writing marks a write as running, under contracts that require tools.
	writing *hold
}

// Ready refuses a call that its contract would not let run now, and changes nothing.
// It spares approvers a question whose answer could not be used.
func (l *Ledger) Ready(ctx context.Context, use Use) error {
	return l.store.View(ctx, func(tx *store.Tx) error {
		c, err := use.Held.current(tx)
		if err != nil {
			return err
		}
		if err := c.affordable(tx.Now()); err != nil && !errors.Is(err, errLent) {
			return err
		}
		return c.requirementsMet(use.Tool)
	})
}

func (c chain) requirementsMet(tool string) error {
	for _, r := range c {
		if unmet := r.unmet(); r.Deliverable == tool && len(unmet) > 0 {
			return policy.Deny(policy.RequirementUnmet, "The task %q is handed in only once these have succeeded since its last write: %s. Call them first.",
				r.Task, strings.Join(unmet, ", ")).Because("%s still requires %s", r.id, strings.Join(unmet, ", "))
		}
	}
	return nil
}

// Spend pays for a call that is about to run under a contract, or refuses it.
func (l *Ledger) Spend(ctx context.Context, use Use) (*Pass, error) {
	p := &Pass{ledger: l, use: use, watched: slices.ContainsFunc(use.Held.chain, func(r *record) bool {
		return r.Deliverable == use.Tool || slices.Contains(r.Requires, use.Tool)
	})}
	err := p.pay(ctx)
	for errors.Is(err, errLent) {
		if err = sleep(ctx, loanRetry); err == nil {
			err = p.pay(ctx)
		}
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Pass) pay(ctx context.Context) error {
	if p.use.ReadOnly && !p.watched {
		return p.ledger.payForRead(ctx, p.use.Held)
	}
	return p.ledger.charge(ctx, p.use.Held, func(tx *store.Tx, c chain) error {
		if err := c.requirementsMet(p.use.Tool); err != nil {
			return err
		}
		c.pay(tx.Now(), 0)
		return p.begin(tx, slices.DeleteFunc(slices.Clone(c), func(r *record) bool { return len(r.Requires) == 0 || !r.deliversHere() }))
	})
}

func (r *record) deliversHere() bool { return strings.HasPrefix(r.Deliverable, r.Service+"/") }

// underWay is the dimension of the claims that mark a write as running. Their
// values are made from the IDs of contracts. No policy can give a dimension this name.
var underWay = policy.Dimension{}

// begin notes the start of the call in the contracts that require tools.
func (p *Pass) begin(tx *store.Tx, requiring chain) error {
	running := claimSet{dimension: underWay}
	p.undisturbed = map[string]int64{}
	for _, r := range requiring {
		required := slices.Contains(r.Requires, p.use.Tool)
		if !p.use.ReadOnly {
			if err := r.checkNotHandingIn(tx); err != nil {
				return err
			}
			r.noteWrite(required)
			running.values = append(running.values, r.id)
		}
		if r.Deliverable == p.use.Tool {
			running.values = append(running.values, r.handingIn())
		}
		if required {
			if err := p.noteQuiet(tx, r); err != nil {
				return err
			}
		}
	}
	if len(running.values) == 0 {
		return nil
	}
	p.writing = p.ledger.newHold(p.use.Timeout)
	return p.writing.take(tx, running)
}

// handingIn is the value on underWay that marks r's deliverable as running.
func (r *record) handingIn() string { return r.id + " deliverable" }

// checkNotHandingIn refuses a write that could reach the tool server before the
// deliverable does, and so be handed in without the required tools.
func (r *record) checkNotHandingIn(tx *store.Tx) error {
	running, err := claimSet{underWay, []string{r.handingIn()}}.rivals(tx)
	if err != nil || len(running) == 0 {
		return err
	}
	return policy.Deny(policy.WriteConflict, "The task %q is being handed in. Write again once %s has ended.", r.Task, r.Deliverable).
		Because("the deliverable of %s is running", r.id)
}

// noteWrite voids what has passed. Required writes spare each other, or two could never both be met.
func (r *record) noteWrite(required bool) {
	r.Writes++
	maps.DeleteFunc(r.Passed, func(_ string, isWrite bool) bool { return !required || !isWrite })
}

// noteQuiet sets the tool's earlier run aside, and notes whether this one can count.
func (p *Pass) noteQuiet(tx *store.Tx, r *record) error {
	delete(r.Passed, p.use.Tool)
	writes, err := claimSet{underWay, []string{r.id}}.rivals(tx)
	if len(writes) == 0 {
		p.undisturbed[r.id] = r.Writes
	}
	return err
}

// End counts how the call ended. If that fails a contract, no replica lets
// another call in under it once End has returned. A nil Pass does nothing.
func (p *Pass) End(outcome Outcome) {
	if p == nil {
		return
	}
	p.writing.release(outcome.Unanswered)
	if outcome.Failure == "" && (!p.watched || !outcome.Succeeded) {
		return
	}
	p.ledger.store.Insist(func(tx *store.Tx) error {
		c, err := chainByID(tx, p.use.Held.id())
		if err != nil {
			return err
		}
		c = slices.DeleteFunc(c, func(r *record) bool { return !r.isOpen(tx.Now()) })
		if outcome.Succeeded {
			return p.succeed(tx, c)
		}
		return p.fail(tx, c, p.use.Tool+" "+outcome.Failure)
	})
}

func (p *Pass) succeed(tx *store.Tx, c chain) (err error) {
	for _, r := range c {
		if writes, quiet := p.undisturbed[r.id]; quiet && writes == r.Writes {
			if r.Passed == nil {
				r.Passed = map[string]bool{}
			}
			r.Passed[p.use.Tool] = !p.use.ReadOnly
		}
		if r.Deliverable == p.use.Tool {
			r.Delivered = tx.Now()
			err = errors.Join(err, tx.Audit(r.event("delivered", nil)))
		}
	}
	return errors.Join(err, c.saveProgress(tx))
}

// fail counts a failure, and ends the highest contract that has no more to spare.
func (p *Pass) fail(tx *store.Tx, c chain, what string) error {
	var spent *record
	for _, r := range c {
		r.Failures, r.LastFailure = r.Failures+1, what
		if delete(r.Passed, p.use.Tool); r.MaxFailures > 0 && r.Failures >= int64(r.MaxFailures) {
			spent = r
		}
	}
	if err := c.saveProgress(tx); err != nil || spent == nil {
		return err
	}
	tx.AfterCommit(p.ledger.outlastLeases)
	return p.ledger.finish(tx, spent, failed, fmt.Sprintf("it reached max_failures (%d): %s", spent.MaxFailures, what), nil)
}
