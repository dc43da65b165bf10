package authn

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"
)

// The reasons for which a certificate is refused.
var (
	ErrNotSVID     = errors.New("not an X.509 SVID")
	ErrExpired     = errors.New("certificate expired")
	ErrNotYetValid = errors.New("certificate not yet valid")
	ErrUntrusted   = errors.New("certificate not trusted")
)

// Limits from the SPIFFE ID specification.
const (
	maxIDBytes     = 2048
	maxDomainBytes = 255
)

// leafID returns the SPIFFE ID of a chain whose leaf follows the X.509-SVID
// specification. It checks no signature.
func leafID(chain []*x509.Certificate) (spiffeid.ID, error) {
	if len(chain) == 0 {
		return spiffeid.ID{}, fmt.Errorf("%w: there is no certificate", ErrNotSVID)
	}
	id, err := x509svid.IDFromCert(chain[0])
	if err != nil {
		return spiffeid.ID{}, fmt.Errorf("%w: %w; it needs exactly one, spiffe://DOMAIN/PATH", ErrNotSVID, err)
	}
	if fault := leafFault(chain[0], id); fault != "" {
		return spiffeid.ID{}, fmt.Errorf("%w: %s", ErrNotSVID, fault)
	}
	return id, nil
}

func leafFault(leaf *x509.Certificate, id spiffeid.ID) string {
	switch {
	case leaf.IsCA || leaf.KeyUsage&(x509.KeyUsageCertSign|x509.KeyUsageCRLSign) != 0:
		return "it is a CA certificate; the workload's own certificate must come first"
	case len(id.String()) > maxIDBytes || len(id.TrustDomain().Name()) > maxDomainBytes:
		return fmt.Sprintf("its SPIFFE ID is over %d bytes, or its trust domain over %d", maxIDBytes, maxDomainBytes)
	case id.Path() == "":
		return "its SPIFFE ID has no path, so it names a trust domain and not a workload"
	case leaf.KeyUsage&x509.KeyUsageDigitalSignature == 0:
		return "its key usage lacks digitalSignature"
	case !servesBothEnds(leaf):
		return "its extended key usage must have both serverAuth and clientAuth, or be absent"
	}
	return ""
}

func servesBothEnds(leaf *x509.Certificate) bool {
	usages := leaf.ExtKeyUsage
	return len(usages)+len(leaf.UnknownExtKeyUsage) == 0 ||
		slices.Contains(usages, x509.ExtKeyUsageServerAuth) && slices.Contains(usages, x509.ExtKeyUsageClientAuth)
}

// validity is the time in which every certificate of a chain is valid.
type validity struct{ notBefore, notAfter time.Time }

func validityOf(chain []*x509.Certificate) validity {
	v := validity{chain[0].NotBefore, chain[0].NotAfter}
	for _, cert := range chain[1:] {
		if cert.NotBefore.After(v.notBefore) {
			v.notBefore = cert.NotBefore
		}
		if cert.NotAfter.Before(v.notAfter) {
			v.notAfter = cert.NotAfter
		}
	}
	return v
}

func (v validity) check(subject string, now time.Time) error {
	switch {
	case now.After(v.notAfter):
		return fmt.Errorf("%w: %s was valid until %s; renew it", ErrExpired, subject, v.notAfter.Format(time.RFC3339))
	case now.Before(v.notBefore):
		return fmt.Errorf("%w: %s is valid from %s; check the clocks", ErrNotYetValid, subject, v.notBefore.Format(time.RFC3339))
	}
	return nil
}

// verdict is the outcome of verifying a chain against one set of bundles.
type verdict struct {
	validity
	bundles *x509bundle.Set
	err     error
}

// judge verifies a chain that has passed leafID against its own domain's bundle.
func judge(chain []*x509.Certificate, bundles *x509bundle.Set) *verdict {
	now := time.Now()
	id, paths, err := x509svid.Verify(chain, bundles, x509svid.WithTime(now))
	if err != nil {
		return &verdict{validityOf(chain), bundles, explain(err, id, chain, bundles, now)}
	}
	longest := slices.MaxFunc(paths, func(a, b []*x509.Certificate) int {
		return validityOf(a).notAfter.Compare(validityOf(b).notAfter)
	})
	return &verdict{validity: validityOf(longest), bundles: bundles}
}

// explain words a failed verification. Its text does not depend on now, so that
// a lasting problem is logged once.
func explain(err error, id spiffeid.ID, chain []*x509.Certificate, bundles *x509bundle.Set, now time.Time) error {
	if err := validityOf(chain).check(id.String(), now); err != nil {
		return err
	}
	domain := id.TrustDomain()
	switch {
	case !bundles.Has(domain):
		return fmt.Errorf("%w: there is no bundle for the trust domain of %s; add the roots of %s to trust it", ErrUntrusted, id, domain)
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return fmt.Errorf("%w: no root in the bundle of %s signed %s; update the bundle, or issue the certificate again", ErrUntrusted, domain, id)
	case isExpiry(err):
		return fmt.Errorf("%w: the root that signed %s is outside its validity period; rotate the CA", ErrUntrusted, id)
	}
	return fmt.Errorf("%w: %s: %w", ErrUntrusted, id, err)
}

func isExpiry(err error) bool {
	var invalid x509.CertificateInvalidError
	return errors.As(err, &invalid) && invalid.Reason == x509.Expired
}
