package gate

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/approval"
	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
)

// Service is what the inbound gate stands in front of.
type Service struct {
	Tools Tools
	// Ledger holds approvals and idempotency keys.
	Ledger *approval.Ledger
	// Contracts holds contracts, and keeps writes on exclusive dimensions apart.
	Contracts *contract.Ledger
	// Draining ends waits for approval, so that they do not hold up a shutdown.
	Draining func() bool
	// Endpoint is the URL to announce; by default the first registered origin.
	Endpoint string
	// Headers names the callers' headers that reach the tools.
	Headers []string
	// JWKS maps an issuer of user tokens to a file that stands in for its published keys.
	JWKS map[string]string
	// Candidate, if set, returns a policy that decides nothing, and whose differences are logged.
	Candidate func() *policy.Policy
	// Named, if set, hears the service's name in the registry before any call is recorded under it.
	Named func(name string)
}

// Tools is the service's tool servers, as *upstream.Set is.
type Tools interface {
	call.Handler
	// Tools returns the tools as last listed, and a version that changes with them.
	Tools() ([]*call.Tool, string)
	// Refresh lists them again.
	Refresh(context.Context)
}

// Inbound is the gate on the serving side.
type Inbound struct {
	Parts
	service    Service
	latest     atomic.Pointer[view]
	deriving   sync.Mutex
	inFlight   inFlight
	rates      rates
	stale      *staleResults
	replayData replayEncoder
}

// NewInbound returns the gate of a service.
func NewInbound(parts Parts, service Service) *Inbound {
	return &Inbound{Parts: parts, service: service, stale: newStaleResults()}
}

// arrival is one request's way through the inbound gate. Each step sets the next fields.
type arrival struct {
	passage
	inbound  *Inbound
	view     *view
	held     *contract.Held
	tool     *call.Tool
	access   *policy.Access
	admitted *policy.Admitted
	turn     *contract.Turn
	facts    []policy.Fact
	decision policy.Decision
	// allowed is the receipt of the record that let the call run.
	allowed audit.Receipt
	// messages is the rest of a client stream, and tookFirst says that the arguments came from it.
	messages  func() ([]byte, error)
	tookFirst bool
	// sent says that the tool server may have seen the call, and lost that it gave no answer.
	sent, lost bool
}

func (g *Inbound) arrive(c *call.Call) *arrival {
	a := &arrival{passage: g.begin(audit.Inbound, c, c.Peer), inbound: g}
	a.view = g.view(a.policy)
	if c.Service == "" {
		a.request.Service = a.view.catalog.Name
	}
	return a
}

// Call decides c, and runs it if it is allowed and its decision is in the audit log.
func (g *Inbound) Call(ctx context.Context, c *call.Call) (*call.Result, error) {
	a := g.arrive(c)
	if denial := a.checkParties(); denial != nil {
		return nil, a.deny(denial)
	}
	if denial := g.inFlight.enter(a.request.Caller.Subject, len(c.Args)); denial != nil {
		return nil, a.deny(denial)
	}
	defer g.inFlight.leave(a.request.Caller.Subject, len(c.Args))
	if g.Audit.Err() != nil {
		return nil, auditDown() // before any fact is fetched
	}
	if c.Approval != "" {
		if err := a.restore(ctx); err != nil {
			return nil, err
		}
	}
	if denial := a.reach(ctx); denial != nil {
		return nil, a.refuse(denial)
	}
	if err := a.takeArguments(ctx); err != nil {
		return nil, err
	}
	if denial := a.admit(); denial != nil {
		return nil, a.refuse(denial)
	}
	return a.judgeInTurn(ctx)
}

// judge runs checks 12 to 16. A call with no task, key or approval that the rules allow never touches the store.
func (a *arrival) judge(ctx context.Context) (*call.Result, error) {
	recorded := a.call.Key != "" || a.call.Approval != ""
	if recorded && a.recallsFirst() {
		if step, err := a.recall(ctx); err != nil || step != (approval.Step{}) {
			return a.answerFrom(step, err)
		}
	}
	if denial := a.limit(); denial != nil {
		return nil, a.refuse(denial)
	}
	switch a.decide(ctx); {
	case a.decision.Effect == policy.EffectDeny:
		return a.denyUnlessDone(ctx)
	case a.decision.Effect == policy.EffectAsk || recorded:
		return a.runOnce(ctx)
	}
	return a.executeUnderContract(ctx)
}

// execute is check 16: it records the decision, runs the call and records how it ended.
func (a *arrival) execute(ctx context.Context) (*call.Result, error) {
	if err := a.allow(); err != nil {
		return nil, err
	}
	began := time.Now()
	result, err := a.run(ctx)
	a.noteEnd(result, err)
	if result, err = a.conclude(result, err); err == nil && !result.IsError && !result.Degraded {
		a.inbound.service.Ledger.Succeeded(a.party(a.request.User), a.call.Task, a.request.Tool, began)
	}
	return result, err
}

// Refuse records that a door could not decode c.
func (g *Inbound) Refuse(c *call.Call, why error) error {
	a := g.arrive(c)
	if denial := a.checkCaller(); denial != nil {
		return a.deny(denial)
	}
	return a.deny(malformed(why))
}
