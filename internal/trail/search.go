package trail

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/postern/postern/internal/fanout"
	"github.com/postern/postern/pkg/audit"
	pb "github.com/postern/postern/proto/postern/v1"
)

// A search goes back through windows of records, and may stop between two. So
// where it stops is not the place of a record that the reader may not see.
const firstWindow, widestWindow = 2 << 10, 128 << 10

// ListRecords implements pb.AuditServiceServer.
func (s *Service) ListRecords(ctx context.Context, m *pb.ListRecordsRequest) (*pb.ListRecordsResponse, error) {
	var page fanout.Page[*pb.AuditRecord]
	err := s.answer(ctx, m, func(v *reader) (err error) {
		search := search{dir: s.options.Dir, page: &page}
		page.Size = fanout.PageSize(m.GetPageSize())
		if search.filter, err = pageFilter(m); err != nil {
			return err
		}
		search.filter.Also = v.sees
		return search.run()
	})
	return &pb.ListRecordsResponse{Records: page.Items, NextPageToken: page.NextToken()}, err
}

func pageFilter(m *pb.ListRecordsRequest) (audit.Filter, error) {
	filter := parseFilter(m.GetFilter())
	for _, kind := range m.GetFilter().GetKinds() {
		if !slices.Contains(audit.Kinds(), audit.Kind(kind)) {
			return filter, invalid("%.40q is not a kind of record; use one of %v.", kind, audit.Kinds())
		}
		if !slices.Contains(filter.Kinds, audit.Kind(kind)) {
			filter.Kinds = append(filter.Kinds, audit.Kind(kind))
		}
	}
	before, err := fanout.ParseToken(m.GetPageToken())
	if until := time.UnixMicro(before); m.GetPageToken() != "" && (filter.Until.IsZero() || until.Before(filter.Until)) {
		filter.Until = until
	}
	return filter, err
}

// parseFilter leaves out the kinds.
func parseFilter(m *pb.RecordFilter) audit.Filter {
	return audit.Filter{
		Caller: m.GetCaller(), User: m.GetUser(), Tool: m.GetTool(), Decision: m.GetDecision(), Reason: m.GetReason(), Rule: m.GetRule(),
		Task: m.GetTask(), CorrelationID: m.GetCorrelationId(), CallID: m.GetCallId(), ApprovalID: m.GetApprovalId(),
		Since: timeOf(m.GetSince()), Until: timeOf(m.GetUntil()),
	}
}

func timeOf(t *timestamppb.Timestamp) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.AsTime()
}

// search fills one page. Its filter's Until moves back as it goes.
type search struct {
	dir    string
	filter audit.Filter
	page   *fanout.Page[*pb.AuditRecord]
}

func (s *search) run() error {
	top, err := s.anyBefore(0)
	began := time.Now()
	for width := uint64(firstWindow); top != nil && err == nil && s.page.Next == 0; {
		entered := time.Now()
		if top, err = s.window(top, width); top != nil && time.Since(began) > patience {
			s.page.Next = top.Time.UnixMicro()
		}
		if time.Since(entered) < patience/4 {
			width = min(2*width, widestWindow)
		}
	}
	return err
}

// anyBefore returns the newest record in the filter's time that comes before a sequence, or nil.
func (s *search) anyBefore(sequence uint64) (*audit.Entry, error) {
	found, err := audit.Newest(s.dir, audit.Filter{Since: s.filter.Since, Until: s.filter.Until}, sequence, 1)
	if len(found) == 0 {
		return nil, err
	}
	return found[0], err
}

// window searches about width records from top down, and returns the last of them unless there are no more.
func (s *search) window(top *audit.Entry, width uint64) (floor *audit.Entry, err error) {
	filter := s.filter
	if top.Sequence > width {
		if floor, err = s.anyBefore(top.Sequence - width); err != nil {
			return nil, err
		}
	}
	if floor != nil {
		filter.Since, s.filter.Until = floor.Time, floor.Time
	}
	found, err := audit.Newest(s.dir, filter, 0, s.page.Size-len(s.page.Items))
	for _, e := range found {
		if s.page.Add(message(e)); s.page.Full() {
			return nil, s.endAt(e)
		}
	}
	return floor, err
}

// endAt adds the matches of last's microsecond, since the next page starts before it.
func (s *search) endAt(last *audit.Entry) error {
	filter := s.filter
	filter.Since, filter.Until, s.page.Next = last.Time, last.Time.Add(time.Microsecond), last.Time.UnixMicro()
	tied, err := audit.Newest(s.dir, filter, last.Sequence, fanout.MaxScan)
	for _, e := range tied {
		s.page.Add(message(e))
	}
	return err
}

func message(e *audit.Entry) *pb.AuditRecord {
	at := e.Position
	return &pb.AuditRecord{
		Position: &pb.Receipt{Service: at.Service, Log: at.Log, Sequence: at.Sequence, Hash: at.Hash},
		Created:  timestamppb.New(e.Time), Json: e.Line,
	}
}
