// Package approval makes calls wait for approvers, and makes them run once.
//
// Approvals and idempotency keys share one durable record. A call is marked as
// running, on disk, before it is sent, and a record that is running never
// starts again: if its answer is lost, its outcome is unknown.
//
// The inbound gate uses the Ledger. Approvers reach it through Service, and
// through Fleet on the agent port.
package approval

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/pkg/policy"
)

// Options configures a Ledger. A limit that is zero takes its default.
type Options struct {
	// Store must hold Schema.
	Store *store.Store
	// Policy returns the policy in force.
	Policy func() *policy.Policy
	// Keep is how long a key and its result last.
	Keep time.Duration
	// MaxPending caps the open approvals of one caller and user.
	MaxPending int
	// MaxStored caps the bytes stored for one caller.
	MaxStored int64
	// Webhook, if set, announces new approvals.
	Webhook *Webhook
	Log     *zap.Logger
}

const (
	defaultKeep       = 24 * time.Hour
	defaultMaxPending = 1000
	defaultMaxStored  = 1 << 30
	// keepApprovals is the least time for which an approval outlasts its end.
	keepApprovals = 7 * 24 * time.Hour
)

// Ledger holds one service's approvals and keys. It is safe for concurrent use.
// Its refusals are a *call.Denial; other errors come from the store or a context.
type Ledger struct {
	options   Options
	store     *store.Store
	changes   changes
	successes successes
}

// NewLedger starts the ledger's background work, which ends with the store.
func NewLedger(options Options) *Ledger {
	options.Keep = cmp.Or(options.Keep, defaultKeep)
	options.MaxPending = cmp.Or(options.MaxPending, defaultMaxPending)
	options.MaxStored = cmp.Or(options.MaxStored, defaultMaxStored)
	l := &Ledger{options: options, store: options.Store}
	l.store.Every(time.Second, l.sweep)
	l.store.Every(time.Minute, l.purge)
	l.store.Every(pollInterval, l.creditSuccesses)
	if options.Webhook != nil {
		l.store.Deliver(webhookTopic, webhookTimeout, l.deliver)
	}
	return l
}

func refuse(reason policy.Reason, format string, args ...any) *call.Denial {
	return &call.Denial{Reason: reason, Message: sentences(fmt.Sprintf(format, args...))}
}

// notFound reads the same whether or not the approval exists.
func notFound() error {
	return refuse(call.ApprovalNotFound, "There is no such approval; check its ID, and whom you act as")
}

// Explain turns a failure of the store into the refusal that a caller gets.
func Explain(err error) error {
	if errors.Is(err, store.ErrUnavailable) {
		return refuse(call.StoreUnavailable, "The service cannot reach its store; try again shortly")
	}
	return err
}
