package console

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	pb "github.com/postern/postern/proto/postern/v1"
)

type access struct {
	Services []*pb.ServiceAccess
	// Own is the console's sidecar, if it answered.
	Own *pb.GetStatusResponse
}

func (c *Console) access(v *visit) error {
	page := &access{}
	var response *pb.DescribeAccessResponse
	var parts errgroup.Group
	parts.Go(func() (err error) {
		response, err = c.audit.DescribeAccess(v.ctx, &pb.DescribeAccessRequest{UserToken: v.token, Caller: v.get("agent"), Tool: v.get("tool")})
		return err
	})
	parts.Go(func() error {
		ctx, cancel := context.WithTimeout(v.ctx, time.Second)
		defer cancel()
		page.Own, _ = c.status.GetStatus(ctx, &pb.GetStatusRequest{}) // the page is whole without it
		return nil
	})
	if err := parts.Wait(); err != nil {
		return err
	}
	page.Services = oneForEachState(response.GetServices())
	for _, service := range page.Services {
		slices.SortStableFunc(service.GetCallers(), func(a, b *pb.CallerAccess) int { return reachable(b) - reachable(a) })
	}
	return v.show("access", frame{Title: "Access", Tab: "access", Problems: response.GetProblems(), Page: page})
}

// reachable counts a caller's tools, so that the matrix begins with the agents that matter.
func reachable(caller *pb.CallerAccess) (tools int) {
	for _, cell := range caller.GetCells() {
		if cell != pb.Reach_REACH_NONE {
			tools++
		}
	}
	return tools
}

// oneForEachState shows replicas that agree as one, with their calls added up and the certificate that expires first.
func oneForEachState(replicas []*pb.ServiceAccess) (merged []*pb.ServiceAccess) {
	for _, r := range replicas {
		i := slices.IndexFunc(merged, func(m *pb.ServiceAccess) bool { return agree(m, r) })
		if i < 0 {
			merged = append(merged, r)
			continue
		}
		m, a, b := merged[i], merged[i].GetTrackRecord(), r.GetTrackRecord()
		m.TrackRecord = &pb.TrackRecord{
			Succeeded: a.GetSucceeded() + b.GetSucceeded(), Failed: a.GetFailed() + b.GetFailed(),
			Denied: a.GetDenied() + b.GetDenied(), ResultsRefused: a.GetResultsRefused() + b.GetResultsRefused(),
		}
		if r.GetCountedFrom().AsTime().After(m.GetCountedFrom().AsTime()) {
			m.CountedFrom = r.GetCountedFrom()
		}
		if secondsLeft(r.GetIdentity().GetExpires()) < secondsLeft(m.GetIdentity().GetExpires()) {
			m.Identity, m.IdentityIssued = r.GetIdentity(), r.GetIdentityIssued()
		}
	}
	return merged
}

func agree(a, b *pb.ServiceAccess) bool {
	samePin := func(a, b *pb.ToolStanding) bool { return a.GetPin() == b.GetPin() }
	return a.GetService() == b.GetService() && a.GetPolicyHash() == b.GetPolicyHash() && slices.EqualFunc(a.GetTools(), b.GetTools(), samePin)
}

// nearExpiry is true in the last quarter of a certificate's life, by when a renewal is overdue.
func nearExpiry(s *pb.ServiceAccess) bool {
	expires := s.GetIdentity().GetExpires().AsTime()
	return time.Until(expires) < expires.Sub(s.GetIdentityIssued().AsTime())/4
}
