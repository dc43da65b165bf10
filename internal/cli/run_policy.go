package cli

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/policysource"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
)

func (s *sidecar) openPolicy(ctx context.Context) (err error) {
	s.policies.log = s.log
	if source := s.config.Policy; source.Path != "" {
		s.policy, err = policysource.Watch(source.Path, s.policies.changed)
	} else {
		err = s.followConfigMap(ctx, source)
	}
	if err != nil {
		return s.config.Locate("policy", err)
	}
	s.onClose(s.policy.Close)
	s.watch("policy", false, s.policy.Problem)
	s.watch("policy", false, s.registration)
	return nil
}

func (s *sidecar) followConfigMap(ctx context.Context, source config.Policy) (err error) {
	s.follower, err = policysource.Follow(ctx, policysource.Remote{
		Ref: source.ConfigMap, DenyAfter: time.Duration(source.DenyAfter), Log: s.log,
		Connect: func() (*kube.Client, error) { return kube.InCluster(source.ServiceAccount) },
	}, s.policies.changed)
	if err != nil {
		return err
	}
	s.policy = s.follower.Watcher
	s.watch("policy", true, s.follower.Overdue)
	s.watch("policy", false, s.follower.Trouble)
	return nil
}

// registration says what in the registry keeps this sidecar from working.
func (s *sidecar) registration() error {
	self, p := s.identity.Self(), s.policy.Current()
	entry, denial := p.Caller(policy.Identity{Subject: self.Subject(), KeyHash: self.KeyHash()})
	switch {
	case denial != nil:
		return denial
	case s.config.Serve != nil && !entry.IsService():
		return fmt.Errorf("registry.%s has no origin, so nobody can call its tools; add one", entry.Name)
	}
	return nil
}

// openCandidate returns the current candidate policy, or nil if there is none.
func (s *sidecar) openCandidate() (func() *policy.Policy, error) {
	if s.config.CandidatePolicy == "" {
		return nil, nil
	}
	trail := &policyTrail{log: s.log.Named("candidate")}
	source, err := policysource.Watch(s.config.CandidatePolicy, trail.changed)
	if err != nil {
		return nil, s.config.Locate("candidate_policy", err)
	}
	s.onClose(source.Close)
	s.watch("candidate policy", false, source.Problem)
	return source.Current, nil
}

// policyTrail tells the logs of each policy that is loaded or refused. The audit
// log opens later than the policy, in which it finds its owner's name.
type policyTrail struct {
	log   *zap.Logger
	mu    sync.Mutex
	audit *audit.Log
}

func (t *policyTrail) recordIn(log *audit.Log, current *policy.Policy) {
	t.mu.Lock()
	t.audit = log
	t.mu.Unlock()
	t.changed(policysource.Change{Policy: current})
}

func (t *policyTrail) changed(change policysource.Change) {
	record := &audit.Record{Kind: audit.KindPolicyRefused}
	if change.Err != nil {
		record.Detail = change.Err.Error()
		t.log.Error("policy refused; the last good one stays in force", zap.Error(change.Err))
	} else {
		record.Kind, record.PolicyHash = audit.KindPolicyLoaded, change.Policy.Hash()
		t.log.Info("policy loaded", zap.String("hash", record.PolicyHash))
		time.AfterFunc(time.Second, debug.FreeOSMemory) // compiling takes several times the memory that the policy keeps
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.audit != nil {
		_, _ = t.audit.Append(record) // the log reports its own failures, and every decision names its policy
	}
}
