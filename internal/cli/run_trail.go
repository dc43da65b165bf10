package cli

import (
	"crypto/x509"
	"path/filepath"

	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"github.com/postern/postern/internal/trail"
)

// openTrail opens the API through which auditors read this sidecar's log.
func (s *sidecar) openTrail() *trail.Service {
	service := trail.NewService(trail.Options{
		Gate: s.inbound, Policy: s.policy.Current, Dir: filepath.Join(s.config.DataDir, "audit"), Log: s.audit.ID(), Roots: s.ownRoots,
	})
	s.onClose(service.Close)
	return service
}

// ownRoots returns the authorities of the sidecar's own trust domain.
func (s *sidecar) ownRoots() []*x509.Certificate {
	domain, _ := spiffeid.TrustDomainFromString(s.identity.Self().Subject()) // it has been verified
	bundle, err := s.identity.Bundles().GetX509BundleForTrustDomain(domain)
	if err != nil {
		return nil
	}
	return bundle.X509Authorities()
}
