package trail

import (
	"context"
	"crypto/x509"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/postern/postern/pkg/audit"
	pb "github.com/postern/postern/proto/postern/v1"
)

// restFactor keeps checks of a long log to a small share of one core, however often auditors ask.
const restFactor = 30

// VerifyLogs implements pb.AuditServiceServer.
func (s *Service) VerifyLogs(ctx context.Context, m *pb.VerifyLogsRequest) (*pb.VerifyLogsResponse, error) {
	response := &pb.VerifyLogsResponse{}
	return response, s.answer(ctx, m, func(v *reader) error {
		check := s.checker.latest(ctx)
		check.Service, check.Log, response.Logs = v.catalog.Name, s.options.Log, []*pb.LogCheck{check}
		return nil
	})
}

// checker verifies a log in the background, one check at a time.
type checker struct {
	dir   string
	roots func() []*x509.Certificate

	mu      sync.Mutex
	last    *pb.LogCheck
	running bool
	due     time.Time
}

// latest starts a check if one is due, and waits a little for it.
func (c *checker) latest(ctx context.Context) *pb.LogCheck {
	if done := c.startIfDue(); done != nil {
		await(ctx, done)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.last == nil {
		return &pb.LogCheck{State: pb.LogState_LOG_STATE_CHECKING}
	}
	return proto.CloneOf(c.last)
}

func (c *checker) startIfDue() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	began, done := time.Now(), make(chan struct{})
	if c.running || began.Before(c.due) {
		return nil
	}
	c.running = true
	go func() {
		defer close(done)
		check := verify(c.dir, c.roots())
		c.mu.Lock()
		defer c.mu.Unlock()
		check.Checked = timestamppb.New(began)
		c.last, c.running, c.due = check, false, time.Now().Add(restFactor*time.Since(began))
	}()
	return done
}

// verify tells a log that is damaged from one whose signers the roots do not vouch for.
func verify(dir string, roots []*x509.Certificate) *pb.LogCheck {
	check := verifyAgainst(dir, roots)
	if len(roots) > 0 {
		if check.GetState() == pb.LogState_LOG_STATE_VERIFIED {
			return check
		}
		check = verifyAgainst(dir, nil) // the first pass stopped at the first unknown signer
	}
	if check.GetState() == pb.LogState_LOG_STATE_VERIFIED {
		check.State = pb.LogState_LOG_STATE_SIGNER_UNKNOWN
	}
	return check
}

func verifyAgainst(dir string, roots []*x509.Certificate) *pb.LogCheck {
	found, err := audit.Verify([]string{dir}, audit.VerifyOptions{Roots: roots})
	if err != nil {
		return &pb.LogCheck{State: pb.LogState_LOG_STATE_BROKEN, Findings: []string{err.Error()}}
	}
	check := &pb.LogCheck{State: pb.LogState_LOG_STATE_VERIFIED}
	for _, log := range found.Logs {
		check.Records, check.Findings = log.Records, slices.Concat(log.Problems, found.Problems)
	}
	if !found.OK {
		check.State = pb.LogState_LOG_STATE_BROKEN
	}
	return check
}
