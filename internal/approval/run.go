package approval

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/wire"
	pb "github.com/postern/postern/proto/postern/v1"
)

// grace is how long after its timeout a running call is still expected to end.
const grace = 30 * time.Second

// Run is the right to send one call to its tool. It must end with Finish or
// Release. If the process dies first, the call's outcome is unknown for good.
type Run struct {
	// Args is what was approved, or else the call's own arguments.
	Args []byte

	ledger *Ledger
	// id is empty if remembered rules allow a call that has no key.
	id, subject string
	isApproval  bool
	// deadline tells this run of an approval from a later one.
	deadline time.Time
}

// Outcome is how a call ended, as its caller was told.
type Outcome struct {
	Result *call.Result
	Err    error
}

// startKeyed starts a call that needs no approval.
func (l *Ledger) startKeyed(tx *store.Tx, c *Call) (*Run, error) {
	run := &Run{Args: c.Args, ledger: l, subject: c.Caller.Identity.Subject}
	if c.Key == "" {
		return run, nil
	}
	run.id = strconv.FormatInt(tx.Now().UnixMicro(), 36) + rand.Text()[:12] // in order, to keep the index's writes together
	deadline := tx.Now().Add(c.Timeout + grace)
	_, err := tx.Exec(`INSERT INTO calls (id, state, subject, operation, key_hash, runner, deadline, purge_at, size)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 0)`,
		run.id, int64(running), run.subject, c.operation(), c.keyHash(), tx.Runner(), deadline, deadline.Add(l.options.Keep))
	return run, err
}

func (l *Ledger) startApproved(tx *store.Tx, r *record, c *Call) (Step, error) {
	args, err := column(tx, "arguments", r.id)
	r.runner, r.deadline = tx.Runner(), tx.Now().Add(c.Timeout+grace).Truncate(time.Microsecond)
	run := &Run{Args: args, ledger: l, id: r.id, subject: c.Caller.Identity.Subject, isApproval: true, deadline: r.deadline}
	return Step{Run: run, ApprovalID: r.id}, errors.Join(err, l.move(tx, r, running, "started"))
}

// Release says that the call was not sent, so that it may be tried again.
func (run *Run) Release() {
	run.end(func(tx *store.Tx) error {
		if !run.isApproval {
			_, err := tx.Exec(`DELETE FROM calls WHERE id = $1`, run.id)
			return err
		}
		r, err := run.record(tx)
		if r == nil || err != nil {
			return err
		}
		r.runner, r.deadline = 0, r.Expires
		return run.ledger.move(tx, r, r.tally(), "released")
	})
}

// Finish stores how a call that was sent has ended, for any repeat of it.
func (run *Run) Finish(result *call.Result, failure error) {
	outcome, err := proto.Marshal(wire.RelayEnd(result, failure))
	if err != nil {
		run.ledger.options.Log.Error("a result cannot be stored, so its call's outcome will be unknown", zap.Error(err))
		run.store(unknown, nil)
		return
	}
	run.store(done, outcome)
}

// Lose is Finish for a call whose answer never came. It returns what to tell the caller.
func (run *Run) Lose(why *call.Failure) error {
	if run.id == "" {
		return why
	}
	run.store(unknown, nil)
	d := outcomeUnknown(why.Message)
	if d.Receipt = why.Receipt; run.isApproval {
		d.ApprovalID = run.id
	}
	return d
}

// store also corrects a record that was given up for unknown in the meantime.
func (run *Run) store(state State, outcome []byte) {
	size := rowSize + len(outcome)
	run.end(func(tx *store.Tx) error {
		if run.isApproval {
			r, err := run.record(tx)
			if r == nil || err != nil {
				return err
			}
			if err := run.ledger.move(tx, r, state, StateName(state)); err != nil {
				return err
			}
		}
		stored, err := tx.Exec(`UPDATE calls SET state = $2, outcome = $3, size = size + $4, runner = 0 WHERE id = $1 AND runner <> 0`,
			run.id, int64(state), nullable(outcome), size)
		if err != nil || stored == 0 {
			return err
		}
		return charge(tx, run.subject, size)
	})
}

// record returns the approval, or nil if this run has already ended. That is so
// when a change is repeated because the store's word of its commit was lost.
func (run *Run) record(tx *store.Tx) (*record, error) {
	r, err := load(tx, `WHERE id = $1`, run.id)
	if err != nil || r == nil || r.runner != tx.Runner() || !r.deadline.Equal(run.deadline) {
		return nil, err
	}
	return r, nil
}

// end changes the record whatever has become of the caller. If the store is
// down the caller still gets its answer, and the change is made when it is back.
func (run *Run) end(change func(*store.Tx) error) {
	if run.id == "" {
		return
	}
	run.ledger.store.Insist(func(tx *store.Tx) error {
		tx.AfterCommit(func() { run.ledger.changes.signal(run.id) })
		return change(tx)
	})
}

func storedOutcome(tx *store.Tx, id string) (*Outcome, error) {
	encoded, err := column(tx, "outcome", id)
	if err != nil {
		return nil, err
	}
	var m pb.RelayResponse
	if err := proto.Unmarshal(encoded, &m); err != nil {
		return nil, fmt.Errorf("%w: it holds a damaged result: %w", store.ErrUnavailable, err)
	}
	result, failure := wire.ParseRelayEnd(&m)
	return &Outcome{result, failure}, nil
}
