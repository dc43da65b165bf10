package contract

import (
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/postern/postern/internal/fanout"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

type page = fanout.Page[*pb.Contract]

func (l *Ledger) list(ctx context.Context, v *viewer, m *pb.ListContractsRequest) (p page, err error) {
	before, err := fanout.ParseToken(m.GetPageToken())
	if err != nil || m.GetService() != "" && m.GetService() != v.service || !areLabels(m.GetTask()) {
		return p, err
	}
	_ = l.Settle(ctx) // only so that the counts are up to date
	p = page{Size: fanout.PageSize(m.GetPageSize()), Next: before}
	err = l.store.View(ctx, func(tx *store.Tx) (err error) {
		for rows := 0; rows < fanout.MaxScan && p.Next != 0 && !p.Full() && err == nil; rows += fanout.MaxPageSize {
			err = v.fill(tx, &p, m)
		}
		return err
	})
	return p, err
}

// fill adds what v sees of the next rows to the page.
func (v *viewer) fill(tx *store.Tx, p *page, m *pb.ListContractsRequest) error {
	clause, args := `WHERE created < $1`, store.Args(p.Next, fanout.MaxPageSize)
	if m.GetTask() != "" {
		clause, args = clause+` AND task = $3`, append(args, m.GetTask())
	}
	if !m.GetEnded() {
		clause += ` AND state <= 2`
	}
	records, err := load(tx, clause+` ORDER BY created DESC LIMIT $2`, args...)
	for _, r := range records {
		if p.Full() {
			return err
		}
		if p.Next = r.created.UnixMicro(); v.standingIn(r) != stranger && (m.GetEnded() || r.live(tx.Now())) {
			p.Add(v.show(r.asOf(tx.Now())))
		}
	}
	if len(records) < fanout.MaxPageSize {
		p.Next = 0
	}
	return err
}

func (v *viewer) show(r *record) *pb.Contract {
	c := &pb.Contract{
		Id: r.id, Service: r.Service, Services: r.Services, ParentId: r.parent, Terms: r.showTerms(), State: r.state, Reason: r.Reason,
		Issuer:  &pb.Party{Name: r.IssuerName, Subject: r.Issuer.Subject, UserIssuer: r.For.Issuer, UserId: r.For.ID},
		Created: timestamp(r.created), Expires: timestamp(r.Ends), Ended: timestamp(r.Ended), Delivered: timestamp(r.Delivered),
		Calls: uint64(max(r.Calls, 0)), Failures: uint64(max(r.Failures, 0)), LastFailure: r.LastFailure,
		MayRevoke: r.state <= open && v.standingIn(r) == superior,
	}
	if r.deliversHere() {
		c.Unmet = r.unmet()
	}
	return c
}

func (r *record) showTerms() *pb.Terms {
	return &pb.Terms{
		Task: r.Task, Goal: r.Goal, Holder: r.Holder, Tools: r.Tools, Forbidden: r.Forbidden, Parent: r.ParentTask,
		Scope: dimensionsOf(r.Scope), ReadScope: dimensionsOf(r.ReadScope), Deliverable: r.Deliverable, Requires: r.Requires,
		Ttl: durationpb.New(r.Expires.Sub(r.created).Round(time.Millisecond)), MaxCalls: r.MaxCalls, MaxFailures: r.MaxFailures,
		CorrelationId: r.CorrelationID,
	}
}

func dimensionsOf(scope policy.Scope) (dimensions []*pb.Dimension) {
	for _, name := range slices.Sorted(maps.Keys(scope)) {
		dimensions = append(dimensions, &pb.Dimension{Name: name, Values: scope[name]})
	}
	return dimensions
}

func timestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}
