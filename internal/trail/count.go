package trail

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/postern/postern/pkg/audit"
	pb "github.com/postern/postern/proto/postern/v1"
)

const maxSteps = 500

// CountDecisions implements pb.AuditServiceServer.
func (s *Service) CountDecisions(ctx context.Context, m *pb.CountDecisionsRequest) (*pb.CountDecisionsResponse, error) {
	response := &pb.CountDecisionsResponse{}
	return response, s.answer(ctx, m, func(v *reader) error {
		filter, step := parseFilter(m.GetFilter()), m.GetStep().AsDuration()
		switch {
		case filter.Since.IsZero() || step <= 0 || step%time.Minute != 0 || m.GetSteps() == 0 || m.GetSteps() > maxSteps:
			return invalid("Give since, a step of whole minutes, and from 1 to %d steps.", maxSteps)
		case filter.CallID+filter.CorrelationID+filter.ApprovalID != "":
			return invalid("Decisions are not counted by call, correlation or approval ID. List the records instead.")
		}
		counts, err := s.counter.current(ctx).steps(v, filter, step, int(m.GetSteps()))
		counts.Service, counts.Log, response.Logs = v.catalog.Name, s.options.Log, []*pb.LogCounts{counts}
		return err
	})
}

func (t *tally) steps(v *reader, filter audit.Filter, step time.Duration, steps int) (*pb.LogCounts, error) {
	counts := &pb.LogCounts{Counting: t.readingBack()}
	for range steps {
		counts.Steps = append(counts.Steps, &pb.DecisionCounts{})
	}
	since, matches := filter.Since.Truncate(time.Minute), filter.Matcher()
	from, err := t.each(func(r *audit.Record) bool { return r.Decision != "" && matches(r) && v.sees(r) }, func(f *facet, minute time.Time, n uint64) {
		if i := int(minute.Sub(since) / step); !minute.Before(since) && i < steps {
			addDecisions(counts.Steps[i], f.decision, n)
		}
	})
	counts.CountedFrom = countedFrom(from, since)
	return counts, err
}

func addDecisions(c *pb.DecisionCounts, decision string, n uint64) {
	switch decision {
	case audit.Allow:
		c.Allow += n
	case audit.Ask:
		c.Ask += n
	case audit.Deny:
		c.Deny += n
	}
}

// countedFrom is nil if a tally that is whole from then on has all since.
func countedFrom(from, since time.Time) *timestamppb.Timestamp {
	if from.IsZero() {
		from = time.Now().Add(-tallySpan)
	}
	if from.Before(since) {
		return nil
	}
	return timestamppb.New(from)
}

// trackRecord counts how the visible calls to the service have ended in the last day.
func (t *tally) trackRecord(v *reader) (*pb.TrackRecord, *timestamppb.Timestamp, error) {
	record, since := &pb.TrackRecord{}, time.Now().Add(-24*time.Hour)
	from, err := t.each(func(r *audit.Record) bool { return r.Service == v.catalog.Name && v.sees(r) }, func(f *facet, minute time.Time, n uint64) {
		switch {
		case minute.Before(since):
		case f.decision == audit.Deny || f.decision == audit.Ask:
			record.Denied += n
		case f.outcome == audit.OutcomeOK:
			record.Succeeded += n
		case f.outcome == audit.OutcomeRefused:
			record.ResultsRefused += n
		case f.outcome != "" && f.outcome != audit.OutcomeReplayed:
			record.Failed += n
		}
	})
	return record, countedFrom(from, since), err
}
