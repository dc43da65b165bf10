package cli

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/postern/postern/internal/admin"
	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/export"
	"github.com/postern/postern/internal/gate"
	"github.com/postern/postern/internal/policysource"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/telemetry"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/authn"
	pb "github.com/postern/postern/proto/postern/v1"
)

const (
	// drainTime fits inside the 30 seconds that Kubernetes gives a pod to stop.
	drainTime = 25 * time.Second
	// identityWait is how long to wait at start for a SPIFFE agent to have an SVID.
	identityWait = time.Minute
)

// sidecar connects the parts of one running sidecar.
type sidecar struct {
	config   *config.Config
	log      *zap.Logger
	identity *authn.Source
	policy   *policysource.Watcher
	follower *policysource.Follower // nil unless the policy is in a ConfigMap
	audit    *audit.Log
	store    *store.Store        // nil until a half opens it
	errands  *contract.Errands   // nil without `agent`, and for a command that goes directly
	inbound  *telemetry.Inbound  // nil without `serve`
	outbound *telemetry.Outbound // nil without `agent`

	observers telemetry.Observers
	export    *export.Exporter // nil without `audit.export`

	policies policyTrail
	checks   admin.Checks
	ports    []port
	closers  []func()
	draining atomic.Bool
	// failed takes the error of a port that has stopped by itself.
	failed chan error
}

// openSidecar opens every part, and only then begins to answer on its ports.
func openSidecar(ctx context.Context, c *config.Config, log *zap.Logger) (*sidecar, error) {
	s := &sidecar{config: c, log: log, failed: make(chan error, 1)}
	s.watch("sidecar", true, s.stopping)
	for _, open := range []func(context.Context) error{s.openIdentity, s.openPolicy, s.openExport, s.openAudit, s.startExport, s.openObservers, s.openServe, s.openAgent, s.openAdmin} {
		if err := open(ctx); err != nil {
			s.close()
			return nil, err
		}
	}
	for _, p := range s.ports {
		s.serve(p)
	}
	return s, nil
}

// openTransient opens the agent's half alone, with no port and no audit log of its own.
func openTransient(ctx context.Context, identity, policy string, resolve map[string][]string) (*sidecar, error) {
	c := &config.Config{Identity: config.Identity{Dir: identity}, Policy: config.Policy{Path: policy}, Agent: &config.Agent{}}
	s := &sidecar{config: c, log: zap.NewNop(), failed: make(chan error, 1)}
	if err := errors.Join(s.openIdentity(ctx), s.openPolicy(ctx)); err != nil {
		s.close()
		return nil, err
	}
	s.openOutbound(resolve)
	return s, nil
}

// onClose has f run when the ports have drained, before whatever was opened earlier is closed.
func (s *sidecar) onClose(f func()) { s.closers = append(s.closers, f) }

// close drains the ports in the order that they were opened: a tool that is
// finishing a call may still need the agent port.
func (s *sidecar) close() {
	s.draining.Store(true)
	ctx, cancel := context.WithTimeout(context.Background(), drainTime)
	defer cancel()
	for _, p := range s.ports {
		if err := p.server.Shutdown(ctx); err != nil {
			s.log.Warn("calls were still in flight when the time to drain ran out", zap.Stringer("port", p.listener.Addr()))
		}
		_ = p.listener.Close() // in case it was never served
	}
	for _, f := range slices.Backward(s.closers) {
		f()
	}
}

func (s *sidecar) watch(part string, vital bool, problem func() error) {
	s.checks = append(s.checks, admin.Check{Part: part, Vital: vital, Problem: problem})
}

func (s *sidecar) ready() bool { return s.checks.Ready() }

func (s *sidecar) stopping() error {
	if s.draining.Load() {
		return errors.New("it is finishing its calls in flight, and will then stop")
	}
	return nil
}

// name returns the sidecar's own name in the registry, or "".
func (s *sidecar) name() string {
	if entry := s.policy.Current().EntryFor(s.identity.Self().Subject()); entry != nil {
		return entry.Name
	}
	return ""
}

func (s *sidecar) gateParts() gate.Parts {
	parts := gate.Parts{Identity: s.identity, Policy: s.policy.Current, Audit: gate.NoAudit{}, Log: s.log}
	if s.audit != nil {
		parts.Audit = s.audit
	}
	if s.follower != nil {
		parts.Confirmed = s.follower.Confirmed
	}
	return parts
}

func (s *sidecar) openIdentity(ctx context.Context) (err error) {
	if s.identity, err = openIdentity(ctx, s.config.Identity, s.log); err != nil {
		return s.config.Locate("identity", err)
	}
	s.onClose(s.identity.Close)
	s.watch("identity", true, func() error { _, err := s.identity.SVID(); return err })
	s.watch("identity", false, s.identity.Problem)
	return nil
}

func openIdentity(ctx context.Context, c config.Identity, log *zap.Logger) (source *authn.Source, err error) {
	if c.Socket != "" {
		ctx, cancel := context.WithTimeout(ctx, identityWait)
		defer cancel()
		return authn.OpenWorkloadAPI(ctx, c.Socket, c.ID, log)
	}
	files := authn.Files{Cert: c.Cert, Key: c.Key, Bundle: c.Bundle}
	if c.Dir != "" {
		if files, err = authn.FilesIn(c.Dir); err != nil {
			return nil, err
		}
	}
	files.Federated = c.Federated
	return authn.OpenFiles(files, log)
}

func (s *sidecar) openAudit(context.Context) error {
	log, err := audit.Open(audit.Options{
		Dir: filepath.Join(s.config.DataDir, "audit"), Service: s.name(), SVID: s.identity.SVID,
		KeyFile: s.config.Audit.KeyFile, Retain: time.Duration(s.config.Audit.Retain), Exported: s.exported(), Logger: s.log,
	})
	if err != nil {
		return err
	}
	s.onClose(func() {
		if err := log.Close(); err != nil {
			s.log.Error("the audit log did not close cleanly", zap.Error(err))
		}
	})
	s.watch("audit", true, log.Err)
	s.audit = log
	s.policies.recordIn(log, s.policy.Current())
	return nil
}

func (s *sidecar) statusService() *admin.StatusService {
	return &admin.StatusService{Identity: s.identity, Describe: func(ctx context.Context) *pb.GetStatusResponse {
		status := &pb.GetStatusResponse{
			Version: version(), Name: s.name(), Identity: wire.Identity(s.identity.Self()), Ready: s.ready(),
			PolicyHash: s.policy.Current().Hash(), PolicyLoaded: timestamppb.New(s.policy.LoadedAt()), Problems: s.checks.Problems(),
		}
		if s.outbound != nil {
			reports, _ := s.outbound.Discover(ctx, &call.Call{}, nil) // if it is refused, Problems has the cause
			for _, report := range reports {
				status.Services = append(status.Services, wire.Report(report))
			}
		}
		return status
	}}
}
