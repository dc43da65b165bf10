package gate

import (
	"context"
	"errors"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/peer"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
)

// maxLinks bounds the connections that one call may try before any has taken it.
const maxLinks = 16

// Outbound is the gate on the agent's side. Nothing of a call leaves the pod
// until the service has proved who it is and where it is registered.
type Outbound struct {
	Parts
	peers   *peer.Pool
	ceiling policy.Ceiling
	track   trackRecords
}

// NewOutbound returns the gate of an agent whose own code allows no more than ceiling.
func NewOutbound(parts Parts, peers *peer.Pool, ceiling policy.Ceiling) *Outbound {
	return &Outbound{Parts: parts, peers: peers, ceiling: ceiling, track: trackRecords{records: map[string]*call.TrackRecord{}}}
}

// departure is one request's way through the outbound gate.
type departure struct {
	passage
	outbound *Outbound
}

// depart takes the sidecar's own identity as the caller's, whatever c says.
func (g *Outbound) depart(c *call.Call) *departure {
	return &departure{g.begin(audit.Outbound, c, g.Identity.Self()), g}
}

// Call vets c's service, sends c there and records the receipt that comes back.
func (g *Outbound) Call(ctx context.Context, c *call.Call) (*call.Result, error) {
	if dot := strings.LastIndexByte(c.Approval, '.'); c.Service == "" && dot > 0 {
		c.Service = c.Approval[:dot] // an approval's ID begins with its service
	}
	d := g.depart(c)
	if g.Audit.Err() != nil {
		return nil, auditDown()
	}
	var result *call.Result
	sent := false
	err := d.reach(ctx, func(link *peer.Link, catalog *call.Catalog) (err error) {
		if catalog, err = d.offer(ctx, link, catalog); err != nil {
			return err
		}
		sent = true
		result, err = d.send(ctx, link, catalog)
		return err
	})
	err = d.told(err)
	if _, refused := errors.AsType[*call.Denial](err); sent || !refused {
		d.witness(result, err)
	}
	if service := d.policy.Entry(c.Service); service != nil {
		g.track.count(service.Name, result, err)
	}
	return result, err
}

// Refuse records that a door could not decode c.
func (g *Outbound) Refuse(c *call.Call, why error) error {
	return g.depart(c).deny(malformed(why))
}

// reach runs checks 1 to 4, and calls use with a link that has passed them. It
// tries other links for as long as the service has seen nothing. This gate's own
// denials come back as *policy.Denial, and the service's as *call.Denial.
func (d *departure) reach(ctx context.Context, use func(*peer.Link, *call.Catalog) error) error {
	if denial := d.checkCaller(); denial != nil {
		return denial
	}
	service, denial := d.policy.Route(&d.request)
	if denial != nil {
		return denial
	}
	for tries := 1; ; tries++ {
		link, err := d.outbound.peers.Link(ctx, service.Name, service.Origins)
		if err != nil {
			return err
		}
		catalog, err := d.vet(ctx, link, "")
		_, distrusted := errors.AsType[*policy.Denial](err)
		if err == nil {
			err = use(link, catalog)
		}
		again := errors.Is(err, peer.ErrTryAnother) || distrusted && link.Shun()
		link.Release()
		if !again || tries == maxLinks {
			return err
		}
	}
}

// vet runs checks 3 and 4. A server with the wrong certificate is asked nothing.
func (d *departure) vet(ctx context.Context, link *peer.Link, missing string) (*call.Catalog, error) {
	server := identityOf(link.Server())
	if denial := d.policy.VetServer(&d.request, server); denial != nil {
		return nil, denial
	}
	catalog, err := link.Catalog(ctx, d.policy.Hash(), missing)
	if err != nil {
		return nil, err
	}
	if denial := d.policy.Vet(&d.request, server, catalog.Announcement); denial != nil {
		return catalog, denial
	}
	return catalog, nil
}

// offer runs checks 8 and 9. Before it refuses on the word of a cached
// announcement, it asks for a new one.
func (d *departure) offer(ctx context.Context, link *peer.Link, catalog *call.Catalog) (*call.Catalog, error) {
	if d.call.Approval != "" && d.call.Tool == "" {
		return catalog, d.offerResume(ctx, link)
	}
	d.noteUser()
	denial := d.policy.Offer(&d.request, d.outbound.ceiling, catalog.Announcement)
	if denial != nil && d.policy.Offerable(&d.request, d.outbound.ceiling) == nil {
		var err error
		if catalog, err = d.vet(ctx, link, d.call.Tool); err != nil {
			return nil, err
		}
		denial = d.policy.Offer(&d.request, d.outbound.ceiling, catalog.Announcement)
	}
	if denial != nil {
		return nil, denial
	}
	return catalog, nil
}

var errUnverified = errors.New("only the service verifies user tokens")

// noteUser tells the policy that the call brings a user, who may hide tools from it.
func (d *departure) noteUser() {
	if d.call.UserToken != "" {
		d.request.UserError = errUnverified
	}
}

func (d *departure) send(ctx context.Context, link *peer.Link, catalog *call.Catalog) (*call.Result, error) {
	c := *d.call
	c.Headers = c.Headers.Only(catalog.Headers)
	if c.Emit == nil && c.More == nil {
		return link.Call(ctx, &c)
	}
	w := newWatch(ctx, func(context.Context) error { return d.recheck(link, catalog) })
	if tool := catalog.Tool(c.Tool); tool != nil && tool.Streams() {
		w.start()
	} else if c.Emit != nil {
		c.Emit = func(e call.Event) error { w.noticed(e); return d.call.Emit(e) }
	}
	result, err := link.Call(w.ctx, &c)
	return result, w.end(err)
}

// recheck judges an open stream by today's policy and the time now.
func (d *departure) recheck(link *peer.Link, catalog *call.Catalog) error {
	now := d.outbound.depart(d.call)
	denial := now.checkCaller()
	if err := link.Server().Valid(time.Now()); denial == nil && err != nil {
		denial = policy.Deny(policy.SubjectMismatch, "The certificate that the service showed is no longer valid (%v). Call again.", err)
	}
	if denial == nil {
		denial = now.policy.Vet(&now.request, identityOf(link.Server()), catalog.Announcement)
	}
	if denial == nil && d.call.Tool != "" {
		denial = now.policy.Offerable(&now.request, d.outbound.ceiling)
	}
	if denial != nil {
		return now.deny(denial)
	}
	return nil
}

// told turns this gate's own denial into a recorded one. A tool that the caller
// could never use is not found, whatever the state of its service.
func (d *departure) told(err error) error {
	if f, failed := errors.AsType[*call.Failure](err); failed && f.NotSent && d.call.Tool != "" {
		if denial := d.policy.Offerable(&d.request, d.outbound.ceiling); denial != nil {
			return d.deny(denial)
		}
	}
	if denial, ours := errors.AsType[*policy.Denial](err); ours {
		return d.deny(denial)
	}
	return err
}

// witness records how the service answered, with its receipt: evidence that the service's log had that record.
func (d *departure) witness(result *call.Result, err error) {
	r := d.record(audit.KindReceipt)
	r.DurationMicros = time.Since(d.request.Now).Microseconds()
	outcome, receipt := outcomeOf(result, err)
	if receipt.Service == d.call.Service {
		r.Witnessed = *receipt
	}
	write := d.Audit.Append
	switch denial, denied := errors.AsType[*call.Denial](err); {
	case denied && denial.Pending():
		r.Decision, r.Rule, r.ApprovalID = audit.Ask, denial.Rule, denial.ApprovalID
	case denied:
		r.Decision, r.Reason, r.Rule, r.Executed = audit.Deny, string(denial.Reason), denial.Rule, denial.Executed
		if !denial.Executed { // the receipt of a call that ran is never only counted
			write = d.Audit.AppendDenial
		}
	default:
		r.Outcome = outcome
	}
	if _, err := put(write, &r); err != nil {
		d.Log.Error("a receipt could not be recorded", zap.String("call_id", d.call.ID), zap.Stringer("receipt", *receipt), zap.Error(err))
	}
}
