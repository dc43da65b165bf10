// Package authn establishes who is calling: workloads by their SPIFFE X.509
// SVIDs over mutual TLS, and end users by their OIDC tokens.
//
// A [Source] holds this workload's SVID and the bundles that it trusts, and
// keeps both current. Its credentials accept any valid SVID of a trusted domain
// and yield a [Peer]; deciding what that peer may do is left to the caller.
package authn

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"
	"go.uber.org/zap"
)

// Source is a workload's identity and trust bundles, kept current in the
// background. Its methods are safe for concurrent use.
type Source struct {
	identity atomic.Pointer[identity]
	bundles  atomic.Pointer[x509bundle.Set] // replaced, never modified
	problem  atomic.Pointer[error]
	jwts     *jwtCache // nil unless the SVID comes from the Workload API
	log      *zap.Logger
	stop     func()
	stopOnce sync.Once
}

// identity is one SVID in each of the forms in which it is asked for.
type identity struct {
	svid *x509svid.SVID
	peer *Peer
	cert *tls.Certificate
}

func newSource(log *zap.Logger) *Source {
	s := &Source{log: orNop(log)}
	s.problem.Store(new(error))
	return s
}

func orNop(log *zap.Logger) *zap.Logger {
	if log == nil {
		return zap.NewNop()
	}
	return log
}

// Self returns this workload as its peers see it. The pointer changes exactly
// when the SVID does, and is never nil. It takes no lock.
func (s *Source) Self() *Peer { return s.identity.Load().peer }

// SVID returns the current SVID, which the caller must not modify. It fails if
// the SVID has expired or its CA has left the bundle.
func (s *Source) SVID() (*x509svid.SVID, error) {
	id, err := s.validIdentity()
	if err != nil {
		return nil, err
	}
	return id.svid, nil
}

func (s *Source) validIdentity() (*identity, error) {
	id := s.identity.Load()
	err := id.peer.Valid(time.Now())
	if err == nil {
		return id, nil
	}
	if problem := s.Problem(); problem != nil {
		return nil, fmt.Errorf("this workload has no valid SVID: %w (%w)", err, problem)
	}
	return nil, fmt.Errorf("this workload has no valid SVID: %w", err)
}

// Bundles returns a view of the trusted bundles that follows their changes.
func (s *Source) Bundles() x509bundle.Source { return liveBundles{s} }

type liveBundles struct{ source *Source }

func (l liveBundles) GetX509BundleForTrustDomain(domain spiffeid.TrustDomain) (*x509bundle.Bundle, error) {
	bundle, err := l.source.bundles.Load().GetX509BundleForTrustDomain(domain)
	if err != nil {
		return nil, err
	}
	return bundle.Clone(), nil
}

// Problem says why the last update was refused or did not arrive. It is nil
// while the source is up to date. The last good SVID and bundles stay in use.
func (s *Source) Problem() error { return *s.problem.Load() }

// Close stops the updates and waits until they have stopped. It may be called
// more than once.
func (s *Source) Close() { s.stopOnce.Do(s.stop) }

// setBundles keeps the old pointer for an equal set, because a new one makes
// every peer verify its chain again.
func (s *Source) setBundles(next *x509bundle.Set) {
	old := s.bundles.Load()
	if old != nil && slices.EqualFunc(old.Bundles(), next.Bundles(), (*x509bundle.Bundle).Equal) {
		return
	}
	s.bundles.Store(next)
	if old != nil {
		s.log.Info("trust bundles changed", zap.Int("trust_domains", next.Len()))
	}
}

// setSVID adopts svid if it verifies against the current bundles.
func (s *Source) setSVID(svid *x509svid.SVID) error {
	old := s.identity.Load()
	if old != nil && slices.EqualFunc(old.svid.Certificates, svid.Certificates, (*x509.Certificate).Equal) {
		return old.peer.Valid(time.Now())
	}
	peer, err := s.verify(svid.Certificates)
	if err != nil {
		return err
	}
	s.identity.Store(&identity{svid: svid, peer: peer, cert: tlsCertificate(svid)})
	if old != nil {
		s.log.Info("SVID rotated", zap.String("subject", peer.Subject()), zap.Time("not_after", peer.NotAfter()))
	}
	return nil
}

// report records the outcome of an update, and logs it if it is news.
func (s *Source) report(err error) {
	old := *s.problem.Swap(&err)
	switch {
	case err != nil && (old == nil || old.Error() != err.Error()):
		s.log.Warn("identity is not up to date", zap.Error(err))
	case err == nil && old != nil:
		s.log.Info("identity is up to date again")
	}
}
