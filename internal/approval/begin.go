package approval

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/pkg/policy"
)

// Step is what to do with a call. At most one of Run, Replay and Refusal is set.
type Step struct {
	// Run is the right to send the call, once.
	Run *Run
	// Replay is how the call ended before.
	Replay *Outcome
	// Refusal may be that the call is pending.
	Refusal *call.Denial
	// ApprovalID is set if the call has an approval, or runs by a rule
	// remembered from one. Asked says that the approval is new.
	ApprovalID string
	Asked      bool

	// busy names a record that someone else is running.
	busy string
}

// Stored returns the call of an approval that caller asked for, to resume it.
func (l *Ledger) Stored(ctx context.Context, caller Party, id string) (c *Call, err error) {
	err = l.store.View(ctx, func(tx *store.Tx) error {
		r, err := latest(tx, id)
		if err != nil {
			return err
		}
		if !bytes.Equal(r.Call.Caller.owner(), caller.owner()) {
			return notFound()
		}
		c, r.Call.Resumes = &r.Call, r.id
		c.Args, err = column(tx, "arguments", r.id)
		return err
	})
	return c, err
}

// Recall says whether c's key or approval settles it whatever the rules say. If
// not, the Step is empty. It waits while the same call runs elsewhere.
func (l *Ledger) Recall(ctx context.Context, c *Call) (Step, error) {
	return l.untilIdle(ctx, l.store.View, func(tx *store.Tx) (Step, error) {
		r, err := named(tx, c)
		if r == nil || err != nil {
			return Step{}, err
		}
		return r.settle(tx, c)
	})
}

// Begin takes a call that no rule denies one step further: it runs, waits for
// approval, or has run already.
func (l *Ledger) Begin(ctx context.Context, c *Call, q *Question) (Step, error) {
	return l.untilIdle(ctx, l.store.Update, func(tx *store.Tx) (Step, error) {
		r, err := named(tx, c)
		if err == nil && r == nil && len(q.asks) > 0 {
			r, err = identical(tx, c, q)
		}
		if err != nil {
			return Step{}, err
		}
		if r == nil {
			return l.beginNew(tx, c, q)
		}
		if step, err := r.settle(tx, c); step != (Step{}) || err != nil {
			return step, err
		}
		if r.state == expired { // and holds the key that the new request needs
			if err := l.move(tx, r, expired, "expired"); err != nil {
				return Step{}, err
			}
			return l.beginNew(tx, c, q)
		}
		return l.beginOpen(tx, r, c, q)
	})
}

type transaction func(context.Context, func(*store.Tx) error) error

// untilIdle takes a step, and if the call is running elsewhere shares its outcome.
func (l *Ledger) untilIdle(ctx context.Context, transact transaction, next func(*store.Tx) (Step, error)) (step Step, err error) {
	for {
		err = transact(ctx, func(tx *store.Tx) (err error) { step, err = next(tx); return err })
		if refusal, ok := errors.AsType[*call.Denial](err); ok {
			return Step{Refusal: refusal}, nil
		}
		if err != nil || step.busy == "" {
			return step, err
		}
		if step, err = l.awaitRun(ctx, step.busy); err != nil || step != (Step{}) {
			return step, err
		}
	}
}

// named returns the record that c's approval or key names, or nil.
func named(tx *store.Tx, c *Call) (*record, error) {
	switch {
	case c.Resumes != "":
		r, err := latest(tx, c.Resumes)
		if err == nil && !bytes.Equal(r.Call.For.owner(), c.For.owner()) {
			return nil, notFound() // the task now names a contract of another user
		}
		return r, err
	case c.Key != "":
		return current(tx, `WHERE key_hash = $1`, c.keyHash())
	}
	return nil, nil
}

// identical returns the approval that a repeat of a call stands for, or nil. A
// rejection holds until it would have expired, or until its facts change.
func identical(tx *store.Tx, c *Call, q *Question) (*record, error) {
	r, err := current(tx, `WHERE identity = $1 ORDER BY created DESC LIMIT 1`, c.identity())
	if r == nil || err != nil {
		return nil, err
	}
	stillRejected := r.state == rejected && tx.Now().Before(r.Expires) && bytes.Equal(r.Basis, q.basis(c))
	if isOpen(r.state) || r.state == running || stillRejected {
		return r, nil
	}
	return nil, nil
}

// settle returns an empty Step if the rules must decide.
func (r *record) settle(tx *store.Tx, c *Call) (Step, error) {
	switch {
	case r.state == expired && c.Resumes == "":
		return Step{}, nil
	case c.Resumes != "" && !bytes.Equal(r.operation, c.operation()):
		return Step{}, refuse(policy.InvalidArguments, "The approval is for other arguments; resume it with the same ones or none, or leave it out to make a new call")
	case !bytes.Equal(r.operation, c.operation()):
		return Step{}, refuse(policy.KeyReused, "This idempotency key belongs to a call with another tool or other arguments; use a new key")
	case isOpen(r.state):
		return Step{}, nil
	}
	return r.step(tx)
}

// step is the answer to a call whose record is r, unless r is approved.
func (r *record) step(tx *store.Tx) (step Step, err error) {
	if r.document != nil {
		step.ApprovalID = r.id
	}
	switch r.state {
	case running:
		step.busy = r.id
	case done:
		step.Replay, err = storedOutcome(tx, r.id)
	default:
		step.Refusal = r.refusal()
	}
	return step, err
}

// beginNew starts a call that has no record.
func (l *Ledger) beginNew(tx *store.Tx, c *Call, q *Question) (Step, error) {
	if err := l.checkRoom(tx, c); err != nil {
		return Step{}, err
	}
	asks, origin, err := l.useRemembered(tx, c, q)
	if err != nil {
		return Step{}, err
	}
	if slices.ContainsFunc(asks, func(ask Ask) bool { return ask.Remembered == "" }) {
		return l.ask(tx, newID(c.Service), 0, c, q, asks)
	}
	run, err := l.startKeyed(tx, c)
	return Step{Run: run, ApprovalID: origin}, err
}

// beginOpen goes on with an approval that is pending or approved.
func (l *Ledger) beginOpen(tx *store.Tx, r *record, c *Call, q *Question) (Step, error) {
	if len(q.asks) == 0 { // no rule asks any more
		return l.startApproved(tx, r, c)
	}
	valid, err := l.stillValid(tx, r)
	switch {
	case err != nil:
		return Step{}, err
	case !valid || !bytes.Equal(r.Basis, q.basis(c)):
		return l.askAgain(tx, r, c, q)
	case r.state == approved:
		return l.startApproved(tx, r, c)
	}
	return r.step(tx)
}

// maxReplaced bounds the approvals that a resume follows while it holds up other
// writers. After so many, the older IDs expire in place of leading on.
const maxReplaced = 16

// askAgain replaces r. What has changed goes to approvers, whatever is remembered.
func (l *Ledger) askAgain(tx *store.Tx, r *record, c *Call, q *Question) (Step, error) {
	id, end, replaces := newID(c.Service), superseded, r.Replaces+1
	if replaces <= maxReplaced {
		r.SupersededBy = id
	} else {
		end, replaces, r.Expires = expired, 0, tx.Now()
	}
	if err := errors.Join(l.checkRoom(tx, c), l.move(tx, r, end, StateName(end))); err != nil {
		return Step{}, err
	}
	step, err := l.ask(tx, id, replaces, c, q, q.asks)
	if err == nil {
		step.Refusal.Message = "The facts, rules or approvers have changed since this call was asked about. " + step.Refusal.Message
	}
	return step, err
}

// ask stores a new approval.
func (l *Ledger) ask(tx *store.Tx, id string, replaces int, c *Call, q *Question, asks []Ask) (Step, error) {
	created, err := nextRevision(tx)
	if err == nil {
		err = l.checkPending(tx, c)
	}
	if err != nil {
		return Step{}, err
	}
	r := &record{id: id, state: pending, document: newDocument(c, q, asks, created)}
	r.Replaces = replaces
	text := encode(r.document)
	size := rowSize + len(text) + len(q.facts) + len(c.Args)
	_, err = tx.Exec(`INSERT INTO calls (id, state, subject, operation, key_hash, runner, deadline, purge_at, size,
		created, revision, owner, identity, audience, document, facts, arguments)
		VALUES ($1, $2, $3, $4, $5, 0, $6, $7, $8, $9, $9, $10, $11, $12, $13, $14, $15)`,
		id, int64(pending), c.Caller.Identity.Subject, c.operation(), nullable(c.keyHash()), r.Expires,
		r.Expires.Add(max(keepApprovals, l.options.Keep)), size, created, c.Caller.owner(), c.identity(),
		encode(r.Audience), text, nullable(q.facts), c.Args)
	tx.AfterCommit(func() { l.changes.signal(anyApproval) })
	err = errors.Join(err, charge(tx, c.Caller.Identity.Subject, size), tx.Audit(r.event("created")), l.announce(tx, r, "approval.created"))
	return Step{ApprovalID: id, Asked: true, Refusal: r.refusal()}, err
}

func newDocument(c *Call, q *Question, asks []Ask, created time.Time) *document {
	ttl := asks[0].TTL
	for _, ask := range asks {
		ttl = min(ttl, ask.TTL)
	}
	d := &document{
		Call: *c, Audience: newAudience(c, q), Asks: asks, Risk: q.risk,
		Created: created, Expires: created.Add(ttl), Basis: q.basis(c), Contract: []byte(q.contract()),
	}
	d.Call.Caller, d.Call.For, d.Call.Confidence = c.Caller.stored(), c.For.stored(), finite(c.Confidence)
	d.Shown = digest(string(encode(d)), string(c.Args), string(q.facts))
	return d
}

func nullable(b []byte) any {
	if b == nil {
		return nil
	}
	return b
}
