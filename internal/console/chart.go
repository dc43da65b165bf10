package console

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/postern/postern/proto/postern/v1"
)

// chart is stacked bars in a box that is one unit wide for each bar, and 100 high.
type chart struct {
	Bars                   []bar
	Allow, Ask, Deny, Peak uint64
	From, Middle, To       time.Time
	Step                   string
	// CountedFrom is set if earlier decisions are left out, and Counting if that is about to change.
	CountedFrom *timestamppb.Timestamp
	Counting    bool
}

type bar struct {
	Title  string
	Blocks []block
}

type block struct {
	Class     string
	Y, Height float64
}

// plot has no chart for a correlation ID, by which nothing is counted.
func (c *Console) plot(v *visit, s search) (*chart, *pb.CountDecisionsResponse, error) {
	if s.filter.GetCorrelationId() != "" {
		return nil, nil, nil
	}
	filter, start, steps := proto.CloneOf(s.filter), s.period.start(), s.period.steps+1
	filter.Since = timestamppb.New(start)
	response, err := c.audit.CountDecisions(v.ctx, &pb.CountDecisionsRequest{
		UserToken: v.token, Service: s.service, Filter: filter, Step: durationpb.New(s.period.step), Steps: uint32(steps),
	})
	return newChart(response.GetLogs(), start, s.period.step, steps), response, err
}

func newChart(logs []*pb.LogCounts, start time.Time, step time.Duration, steps int) *chart {
	length := time.Duration(steps) * step
	c := &chart{From: start.UTC(), Middle: start.Add(length / 2).UTC(), To: start.Add(length).UTC(), Step: span(int(step.Seconds()))}
	sums := make([][3]uint64, steps)
	for _, log := range logs {
		for i, counts := range log.GetSteps()[:min(steps, len(log.GetSteps()))] {
			sums[i] = [3]uint64{sums[i][0] + counts.GetAllow(), sums[i][1] + counts.GetAsk(), sums[i][2] + counts.GetDeny()}
			c.Allow, c.Ask, c.Deny = c.Allow+counts.GetAllow(), c.Ask+counts.GetAsk(), c.Deny+counts.GetDeny()
			c.Peak = max(c.Peak, sums[i][0]+sums[i][1]+sums[i][2])
		}
		if from := log.GetCountedFrom(); from.AsTime().After(c.CountedFrom.AsTime()) {
			c.CountedFrom, c.Counting = from, log.GetCounting()
		}
	}
	for i, sum := range sums {
		c.Bars = append(c.Bars, newBar(start.Add(time.Duration(i)*step), sum, c.Peak))
	}
	return c
}

// newBar keeps a single denial visible among thousands of calls.
func newBar(at time.Time, sum [3]uint64, peak uint64) bar {
	const thinnest = 1.5
	b, y := bar{Title: fmt.Sprintf("%s UTC: %d allowed, %d asked, %d denied", clock(at), sum[0], sum[1], sum[2])}, 100.0
	for i, class := range [...]string{"allow", "ask", "deny"} {
		if sum[i] > 0 {
			height := max(thinnest, (100-2*thinnest)*float64(sum[i])/float64(peak))
			y -= height
			b.Blocks = append(b.Blocks, block{class, y, height})
		}
	}
	return b
}
