package console

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/postern/postern/pkg/audit"
	pb "github.com/postern/postern/proto/postern/v1"
)

// period is a choice of how far back to look.
type period struct {
	Name, Label string
	step        time.Duration
	steps       int
}

// The first is the default. The last is plotted as the one before it.
var periods = []period{
	{"24h", "Last 24 hours", 30 * time.Minute, 48}, {"1h", "Last hour", time.Minute, 60},
	{"7d", "Last 7 days", 3 * time.Hour, 56}, {"30d", "Last 30 days", 12 * time.Hour, 60}, {"all", "All time", 12 * time.Hour, 60},
}

// start is that of the period's first step, when its last is the one under way.
func (p period) start() time.Time {
	return time.Now().Truncate(p.step).Add(-time.Duration(p.steps) * p.step)
}

// search is what the visitor asked of the audit trail.
type search struct {
	service string
	period  period
	filter  *pb.RecordFilter
}

func parseSearch(v *visit) (search, error) {
	get := func(name string) string { return strings.TrimSpace(v.get(name)) }
	chosen := slices.IndexFunc(periods, func(p period) bool { return p.Name == cmp.Or(get("period"), periods[0].Name) })
	if chosen < 0 {
		return search{}, mistake(http.StatusBadRequest, "There is no such period. Choose one from the list.")
	}
	s := search{get("service"), periods[chosen], &pb.RecordFilter{
		Caller: get("agent"), User: get("user"), Tool: get("tool"), Decision: get("decision"), Reason: strings.ToUpper(get("reason")),
		Rule: get("rule"), Task: get("task"), CorrelationId: get("correlation"),
	}}
	if s.period.Name != "all" {
		s.filter.Since = timestamppb.New(s.period.start())
	}
	if get("records") != "all" {
		s.filter.Kinds = []string{string(audit.KindDecision), string(audit.KindSummary), string(audit.KindVerdict)}
	}
	return s, nil
}

type activity struct {
	Periods []period
	Records []*record
	Next    string
	Chart   *chart
	Logs    []*pb.LogCheck
}

func (c *Console) activity(v *visit) error {
	s, err := parseSearch(v)
	if err != nil {
		return err
	}
	page := &activity{Periods: periods}
	f := frame{Title: "Activity", Tab: "activity", Page: page}
	var counts *pb.CountDecisionsResponse
	var checks *pb.VerifyLogsResponse
	var parts errgroup.Group
	parts.Go(func() (err error) {
		page.Records, page.Next, err = c.findRecords(v, s.service, s.filter, v.get("page"), pageSize, &f.Problems)
		return err
	})
	parts.Go(func() (err error) { page.Chart, counts, err = c.plot(v, s); return err })
	parts.Go(func() (err error) {
		checks, err = c.audit.VerifyLogs(v.ctx, &pb.VerifyLogsRequest{UserToken: v.token, Service: s.service})
		return err
	})
	if err := parts.Wait(); err != nil {
		return err
	}
	page.Logs = checks.GetLogs()
	f.Problems.add(slices.Concat(counts.GetProblems(), checks.GetProblems()))
	return v.show("activity", f)
}

// findRecords returns about limit records, newest first, and the token to go on from.
func (c *Console) findRecords(v *visit, service string, filter *pb.RecordFilter, from string, limit int, missing *problems) (found []*record, next string, err error) {
	next, err = turnPages(from, missing, func(token string) (listing, bool, error) {
		response, err := c.audit.ListRecords(v.ctx, &pb.ListRecordsRequest{
			UserToken: v.token, Service: service, Filter: filter, PageToken: token, PageSize: uint32(limit - len(found)),
		})
		for _, m := range response.GetRecords() {
			found = append(found, parseRecord(m))
		}
		return response, len(found) >= limit, err
	})
	return found, next, err
}
