// Package trail is the AuditService: it shows a service's audit log, and who may
// call the service, to the auditors that the policy names, within their scope.
package trail

import (
	"context"
	"crypto/x509"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

// patience is how long a request works or waits before it answers with what there is.
const patience = 80 * time.Millisecond

// Gate is what the Service needs of the inbound gate.
type Gate interface {
	// Auditor verifies that the peer of ctx, or the user whom it relays, audits this service.
	Auditor(ctx context.Context, userToken string) (*policy.Approver, error)
	Catalog() *call.Catalog
}

// Options is what a Service is made from.
type Options struct {
	Gate   Gate
	Policy func() *policy.Policy
	// Dir holds the log whose ID is Log.
	Dir, Log string
	// Roots returns the authorities that the log's signer must chain to.
	Roots func() []*x509.Certificate
}

// Service is the AuditService of one sidecar's mTLS port. It costs nothing until an auditor asks.
type Service struct {
	pb.UnimplementedAuditServiceServer
	options Options
	counter counter
	checker checker
}

// NewService returns a Service, which must be closed.
func NewService(options Options) *Service {
	return &Service{options: options, counter: counter{dir: options.Dir}, checker: checker{dir: options.Dir, roots: options.Roots}}
}

// Close stops counting.
func (s *Service) Close() { s.counter.forget() }

// reader is an auditor, for one request.
type reader struct {
	*policy.Approver
	policy  *policy.Policy
	catalog *call.Catalog
	// covered and whole remember answers, by scoped values and by service.
	covered, whole map[string]bool
}

type request interface {
	GetUserToken() string
	GetService() string
}

// answer calls fill for an auditor, unless the request is about another service.
func (s *Service) answer(ctx context.Context, m request, fill func(*reader) error) error {
	auditor, err := s.options.Gate.Auditor(ctx, m.GetUserToken())
	if catalog := s.options.Gate.Catalog(); err == nil && (m.GetService() == "" || m.GetService() == catalog.Name) {
		err = fill(&reader{auditor, s.options.Policy(), catalog, map[string]bool{}, map[string]bool{}})
	}
	return wire.Status(err)
}

// sees hides a record that does not say which data it is about from all who do not cover all data.
func (v *reader) sees(r *audit.Record) bool {
	switch {
	case r.Kind == audit.KindCheckpoint || r.Kind == audit.KindSegment:
		return false
	case r.Kind == audit.KindPolicyLoaded || r.Kind == audit.KindStart || r.Kind == audit.KindRecovery || r.Kind == audit.KindAnchor:
		return true
	case len(r.Scoped) > 0 && v.covers(r.Scoped):
		return true
	}
	return len(r.Scoped) == 0 && v.coversWhole(v.catalog.Name) && v.coversWhole(r.Service)
}

func (v *reader) covers(scoped []byte) bool {
	covered, known := v.covered[string(scoped)]
	if !known {
		var values policy.Scope
		covered = json.Unmarshal(scoped, &values) == nil && v.coversValues(values)
		v.covered[string(scoped)] = covered
	}
	return covered
}

// coversValues lets "*" cover even what nobody gets today, or a new `except` would hide the calls that led to it.
func (v *reader) coversValues(values policy.Scope) bool {
	for name, list := range values {
		if !v.Covers(policy.Scope{name: {policy.Everything}}) && !v.Covers(policy.Scope{name: list}) {
			return false
		}
	}
	return true
}

func (v *reader) coversWhole(service string) bool {
	covered, known := v.whole[service]
	if !known {
		covered = v.Covers(v.policy.WholeScope(service))
		v.whole[service] = covered
	}
	return covered
}

func invalid(format string, args ...any) error {
	return call.Deny(policy.Deny(policy.InvalidArguments, format, args...))
}

// await waits a little for background work.
func await(ctx context.Context, done <-chan struct{}) {
	select {
	case <-done:
	case <-ctx.Done():
	case <-time.After(patience):
	}
}
