// Package contract stores the tasks that agents hand to each other, counts what
// is spent under them, and keeps writes on exclusive dimensions apart.
//
// What a contract allows is for package policy to say. The inbound gate uses the
// Ledger. Issuers reach it through Service, and through Fleet on the agent port.
package contract

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/pkg/policy"
)

// Ledger holds one service's contracts. It is safe for concurrent use. Its
// refusals are a *policy.Denial; other errors come from the store or a context.
type Ledger struct {
	store  *store.Store
	policy func() *policy.Policy

	// known maps a holderTask to a *Held. An ending here voids them all.
	known   sync.Map
	endings atomic.Uint64

	purses purses
	queues queues
	// holds has each *hold that is to be renewed as a key.
	holds sync.Map
}

// NewLedger starts the ledger's background work, which ends with the store. The
// store must hold Schema, and current returns the policy in force.
func NewLedger(db *store.Store, current func() *policy.Policy) *Ledger {
	l := &Ledger{store: db, policy: current}
	db.Every(settleEvery, l.Settle)
	db.Every(time.Second, l.renewHolds)
	db.Every(time.Second, l.sweep)
	return l
}

// errNoContract reads the same whether or not another party has such a task.
func errNoContract() *policy.Denial {
	return policy.Deny(policy.ContractInvalid, "There is no such task. Check its name, and whom you act as.")
}

// NoSuchTask is what a party is told about a task that no service shows it.
func NoSuchTask() error { return call.Deny(errNoContract()) }

func errEnded() *policy.Denial {
	return policy.Deny(policy.ContractInvalid, "You hold no open contract for that task. Ask its issuer for a new one.").
		Because("the contract ended while the call was being decided")
}

// Refusal returns what a caller is told about an error of the Ledger, or nil if
// that is no refusal.
func Refusal(err error) *policy.Denial {
	if errors.Is(err, store.ErrUnavailable) {
		return policy.Deny(call.StoreUnavailable, "The store cannot be reached. Try again shortly.").Because("%v", err)
	}
	d, _ := errors.AsType[*policy.Denial](err)
	return d
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
