package contract

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

// State is where a contract stands.
type State = pb.ContractState

const (
	prepared = pb.ContractState_CONTRACT_STATE_PREPARED
	open     = pb.ContractState_CONTRACT_STATE_OPEN
	closed   = pb.ContractState_CONTRACT_STATE_CLOSED
	revoked  = pb.ContractState_CONTRACT_STATE_REVOKED
	failed   = pb.ContractState_CONTRACT_STATE_FAILED
	expired  = pb.ContractState_CONTRACT_STATE_EXPIRED
)

// keepEnded is how long a contract can still be seen after its end.
const keepEnded = 7 * 24 * time.Hour

// StateName returns a state as people write it, such as "open".
func StateName(s State) string {
	return strings.ToLower(strings.TrimPrefix(s.String(), "CONTRACT_STATE_"))
}

// record is one stored contract.
type record struct {
	id, parent string
	state      State
	// deadline is when it expires unless it is ended or activated first.
	created, deadline time.Time
	terms
	progress
}

// terms never change. The Contract in them has no Parent.
type terms struct {
	policy.Contract
	IssuerName    string   `json:"issuer_name"`
	Service       string   `json:"service"`
	Services      []string `json:"services"`
	Deliverable   string   `json:"deliverable,omitzero"`
	Requires      []string `json:"requires,omitzero"`
	MaxCalls      uint32   `json:"max_calls,omitzero"`
	MaxFailures   uint32   `json:"max_failures,omitzero"`
	CorrelationID string   `json:"correlation_id,omitzero"`

	// These come from the whole chain: the SPIFFE IDs of the issuers above, the
	// user, and the earliest expiry.
	ParentTask string    `json:"parent_task,omitzero"`
	Above      []string  `json:"above,omitzero"`
	For        userName  `json:"for,omitzero"`
	Ends       time.Time `json:"ends"`
}

// progress counts what was done under a contract and under those below it.
type progress struct {
	// Calls includes what is lent: Loans says how many loans are out, and
	// LentUntil when to stop waiting for them to come back.
	Calls     int64     `json:"calls,omitzero"`
	Loans     int       `json:"loans,omitzero"`
	LentUntil time.Time `json:"lent_until,omitzero"`

	Failures    int64  `json:"failures,omitzero"`
	LastFailure string `json:"last_failure,omitzero"`

	// Writes counts those begun. Passed has the required tools that have
	// succeeded since, and says for each whether it is itself a write.
	Writes    int64           `json:"writes,omitzero"`
	Passed    map[string]bool `json:"passed,omitzero"`
	Delivered time.Time       `json:"delivered,omitzero"`

	Ended  time.Time `json:"ended,omitzero"`
	Reason string    `json:"reason,omitzero"`
}

// live reports whether r still holds its task and its reservations.
func (r *record) live(now time.Time) bool { return r.state <= open && now.Before(r.deadline) }

func (r *record) isOpen(now time.Time) bool { return r.state == open && r.live(now) }

// unmet returns the required tools that have yet to succeed.
func (r *record) unmet() []string {
	return slices.DeleteFunc(slices.Clone(r.Requires), func(tool string) bool { _, passed := r.Passed[tool]; return passed })
}

func encode(v any) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err) // records hold only plain values and decoded JSON
	}
	return text
}

// decode keeps the numbers in a user's claims exact.
func decode(text []byte, v any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(v); err != nil {
		return fmt.Errorf("%w: it holds a damaged contract: %w", store.ErrUnavailable, err)
	}
	return nil
}

// load returns the records that a clause selects.
func load(tx *store.Tx, clause string, args ...any) (records []*record, err error) {
	err = tx.Each(`SELECT id, parent, state, created, deadline, terms, progress FROM contracts `+clause, args, func(scan store.Scan) error {
		r := &record{}
		var terms, progress []byte
		if err := scan(&r.id, &r.parent, &r.state, &r.created, &r.deadline, &terms, &progress); err != nil {
			return err
		}
		records = append(records, r)
		return errors.Join(decode(terms, &r.terms), decode(progress, &r.progress))
	})
	return records, err
}

// loadOne returns nil if the clause selects nothing.
func loadOne(tx *store.Tx, clause string, args ...any) (*record, error) {
	records, err := load(tx, clause, args...)
	if err != nil || len(records) == 0 {
		return nil, err
	}
	return records[0], nil
}

func byID(tx *store.Tx, id string) (*record, error) { return loadOne(tx, `WHERE id = $1`, id) }

// byHolder may return a record whose deadline has passed.
func byHolder(tx *store.Tx, holder, task string) (*record, error) {
	return loadOne(tx, `WHERE task = $1 AND holder = $2 AND state <= 2`, task, holder)
}

func (r *record) insert(tx *store.Tx) error {
	_, err := tx.Exec(`INSERT INTO contracts (id, parent, holder, task, issuer, for_user, state, created, deadline, purge_at, terms, progress)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)`,
		r.id, r.parent, r.Holder, r.Task, r.Issuer.Subject, r.For.key(), int64(r.state), r.created, r.deadline,
		r.Ends.Add(keepEnded), encode(&r.terms), encode(&r.progress))
	return err
}

func (r *record) saveState(tx *store.Tx) error {
	_, err := tx.Exec(`UPDATE contracts SET state = $2, deadline = $3, purge_at = $4, progress = $5 WHERE id = $1`,
		r.id, int64(r.state), r.deadline, r.deadline.Add(keepEnded), encode(&r.progress))
	return err
}

// chain is a contract and then those above it.
type chain []*record

// chainOf loads the contracts above r. It passes on an error, and nil, from a look-up.
func chainOf(tx *store.Tx, r *record, err error) (c chain, _ error) {
	for r != nil && err == nil {
		if c = append(c, r); r.parent == "" {
			break
		}
		r, err = byID(tx, r.parent)
	}
	return c, err
}

func chainByID(tx *store.Tx, id string) (chain, error) {
	r, err := byID(tx, id)
	return chainOf(tx, r, err)
}

// openChain returns the open contract that a holder has for a task, or nil.
func openChain(tx *store.Tx, holder, task string) (chain, error) {
	r, err := byHolder(tx, holder, task)
	c, err := chainOf(tx, r, err)
	if err != nil || !c.isOpen(tx.Now()) {
		return nil, err
	}
	return c, nil
}

func (c chain) isOpen(now time.Time) bool {
	return len(c) > 0 && c[len(c)-1].parent == "" && !slices.ContainsFunc(c, func(r *record) bool { return !r.isOpen(now) })
}

func (c chain) has(id string) bool {
	return slices.ContainsFunc(c, func(r *record) bool { return r.id == id })
}

// contract returns the chain as the policy reads it.
func (c chain) contract() *policy.Contract {
	if len(c) == 0 {
		return nil
	}
	linked := c[0].Contract
	linked.Parent = c[1:].contract()
	return &linked
}

func (c chain) saveProgress(tx *store.Tx) error {
	for _, r := range c {
		if _, err := tx.Exec(`UPDATE contracts SET progress = $2 WHERE id = $1`, r.id, encode(&r.progress)); err != nil {
			return err
		}
	}
	return nil
}
