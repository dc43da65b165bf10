package approval

import (
	"fmt"
	"math"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern/postern/internal/store"
	pb "github.com/postern/postern/proto/postern/v1"
)

// State is where a record stands.
type State = pb.ApprovalState

const (
	pending    = pb.ApprovalState_APPROVAL_STATE_PENDING
	needsInfo  = pb.ApprovalState_APPROVAL_STATE_NEEDS_INFO
	approved   = pb.ApprovalState_APPROVAL_STATE_APPROVED
	running    = pb.ApprovalState_APPROVAL_STATE_RUNNING
	done       = pb.ApprovalState_APPROVAL_STATE_DONE
	unknown    = pb.ApprovalState_APPROVAL_STATE_UNKNOWN
	rejected   = pb.ApprovalState_APPROVAL_STATE_REJECTED
	expired    = pb.ApprovalState_APPROVAL_STATE_EXPIRED
	superseded = pb.ApprovalState_APPROVAL_STATE_SUPERSEDED
)

// isOpen reports whether verdicts can still decide if the call runs.
func isOpen(s State) bool { return s >= pending && s <= approved }

// record is a row of calls, less its large columns.
type record struct {
	id        string
	state     State
	operation []byte
	runner    int64
	// deadline is when an open approval expires, or a running call is given up.
	deadline time.Time
	// document is nil for a record that is only a key.
	*document
}

// document is an approval. Only Verdicts, SupersededBy and Expires ever change.
type document struct {
	Call     Call      `json:"call"`
	Audience audience  `json:"audience"`
	Asks     []Ask     `json:"asks"`
	Risk     float64   `json:"risk,omitzero"`
	Created  time.Time `json:"created"`
	Expires  time.Time `json:"expires"`
	Basis    []byte    `json:"basis"`
	// Contract is Question.contract, and Shown a digest of what approvers see at first.
	Contract     []byte    `json:"contract"`
	Shown        []byte    `json:"shown"`
	Verdicts     []verdict `json:"verdicts,omitzero"`
	SupersededBy string    `json:"superseded_by,omitzero"`
	// Replaces counts the superseded approvals that lead to this one.
	Replaces int `json:"replaces,omitzero"`
}

func encode(v any) []byte {
	text, err := json.Marshal(v, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err) // the stored types hold only strings, times and finite numbers
	}
	return text
}

func decode(text []byte, into any) error {
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("%w: it holds a damaged record: %w", store.ErrUnavailable, err)
	}
	return nil
}

const selectRecord = `SELECT id, state, operation, runner, deadline, document FROM calls `

// load returns the record that where chooses, as stored, or nil.
func load(tx *store.Tx, where string, arg any) (*record, error) {
	r, text := &record{}, []byte(nil)
	found, err := tx.Get(selectRecord+where, store.Args(arg), &r.id, &r.state, &r.operation, &r.runner, &r.deadline, &text)
	if err != nil || !found {
		return nil, err
	}
	if text != nil {
		err = decode(text, &r.document)
	}
	return r, err
}

// current is load, with the state that the record has by now.
func current(tx *store.Tx, where string, arg any) (*record, error) {
	r, err := load(tx, where, arg)
	if r != nil && err == nil {
		r.state, err = r.stateNow(tx)
	}
	return r, err
}

// stateNow allows for time and for crashes, which the sweep stores only later.
func (r *record) stateNow(tx *store.Tx) (State, error) {
	if r.state == running {
		if alive, err := tx.Alive(r.runner); !alive {
			return unknown, err
		}
	}
	return r.stateAt(tx.Now()), nil
}

func (r *record) stateAt(now time.Time) State {
	switch {
	case now.Before(r.deadline):
	case isOpen(r.state):
		return expired
	case r.state == running:
		return unknown
	}
	return r.state
}

// approvalByID returns an approval as it now stands, or notFound.
func approvalByID(tx *store.Tx, id string) (*record, error) {
	if ServiceOf(id) == "" {
		return nil, notFound()
	}
	r, err := current(tx, `WHERE id = $1`, id)
	if err == nil && (r == nil || r.document == nil) {
		err = notFound()
	}
	return r, err
}

// latest is approvalByID, for the approval that has taken the place of id.
func latest(tx *store.Tx, id string) (*record, error) {
	r, err := approvalByID(tx, id)
	for err == nil && r.state == superseded {
		r, err = approvalByID(tx, r.SupersededBy)
	}
	return r, err
}

func column(tx *store.Tx, name, id string) (value []byte, err error) {
	_, err = tx.Get(`SELECT `+name+` FROM calls WHERE id = $1`, store.Args(id), &value)
	return value, err
}

// nextRevision is the time, but always later than any before. Since writers take
// turns, a watcher that has seen one revision has seen all the earlier ones.
func nextRevision(tx *store.Tx) (time.Time, error) {
	last, err := lastRevision(tx)
	return time.UnixMicro(max(last+1, tx.Now().UnixMicro())).UTC(), err
}

func lastRevision(tx *store.Tx) (last int64, err error) {
	_, err = tx.Get(`SELECT coalesce(max(revision), 0) FROM calls WHERE revision IS NOT NULL`, nil, &last)
	return last, err
}

// save stores a changed approval, and tells those who wait for it. One that can
// no longer run gives up its key.
func (l *Ledger) save(tx *store.Tx, r *record) error {
	revision, err := nextRevision(tx)
	if err != nil {
		return err
	}
	tx.AfterCommit(func() { l.changes.signal(r.id, anyApproval) })
	_, err = tx.Exec(`UPDATE calls SET state = $2, runner = $3, deadline = $4, revision = $5, document = $6,
		key_hash = CASE WHEN $7 THEN NULL ELSE key_hash END WHERE id = $1`,
		r.id, int64(r.state), r.runner, r.deadline, revision, encode(r.document), r.state >= rejected)
	return err
}

// move saves an approval in a new state, and records the event.
func (l *Ledger) move(tx *store.Tx, r *record, to State, event string) error {
	r.state = to
	if err := l.save(tx, r); err != nil {
		return err
	}
	return tx.Audit(r.event(event))
}

// finite returns the nearest number that JSON can hold.
func finite(x float64) float64 {
	if math.IsNaN(x) {
		return 0
	}
	return max(-math.MaxFloat64, min(x, math.MaxFloat64))
}
