package audit

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"
)

// signer checks the checkpoints of one segment.
type signer struct {
	subject string
	roots   []*x509.Certificate
	id      spiffeid.ID
	chain   []*x509.Certificate // as the last checkpoint gave it
	trusted []*x509.Certificate // that chain up to a root, once it is verified
}

func (s *signer) check(l *line, log string, before link) error {
	seal, sealErr := dataOf[seal](l)
	at, timeErr := l.at()
	if sealErr != nil || timeErr != nil {
		return errMalformed
	}
	if err := s.take(seal.Certificates); err != nil {
		return err
	}
	if checkSignature(s.chain[0], checkpointMessage(log, before, l.time), seal.Signature) != nil {
		return errors.New("the signature does not match: the records before it were rewritten")
	}
	return s.trust(at)
}

func (s *signer) take(certificates [][]byte) (err error) {
	if len(certificates) == 0 && s.chain != nil {
		return nil
	}
	s.trusted = nil
	if s.chain, err = x509.ParseCertificates(bytes.Join(certificates, nil)); err != nil || len(s.chain) == 0 {
		return errors.New("it has no readable certificate")
	}
	if s.id, err = x509svid.IDFromCert(s.chain[0]); err == nil && s.id.String() != s.subject {
		return fmt.Errorf("it is signed by %s, but the log belongs to %s", s.id, s.subject)
	}
	return err
}

// trust verifies the chain as of the signing time, once for as long as it is valid.
func (s *signer) trust(at time.Time) error {
	if len(s.roots) == 0 || s.trusted != nil && validAt(s.trusted, at) {
		return nil
	}
	if !validAt(s.chain[:1], at) { // also keeps out the zero time, which x509 takes for now
		return fmt.Errorf("the certificate of %s was not valid at %s", s.id, at.Format(time.RFC3339))
	}
	_, chains, err := x509svid.Verify(s.chain, bundleFor(s.id.TrustDomain(), s.roots), x509svid.WithTime(at))
	if err != nil {
		return fmt.Errorf("the bundle does not vouch for %s as of %s (if the CA was rotated, add its retired roots): %w", s.id, at.Format(time.RFC3339), err)
	}
	s.trusted = chains[0]
	return nil
}

// bundleFor leaves out the roots that name another trust domain, so that one file may hold several domains' roots.
func bundleFor(domain spiffeid.TrustDomain, roots []*x509.Certificate) *x509bundle.Bundle {
	return x509bundle.FromX509Authorities(domain, slices.DeleteFunc(slices.Clone(roots), func(root *x509.Certificate) bool {
		id, err := x509svid.IDFromCert(root)
		return err == nil && !id.MemberOf(domain)
	}))
}
