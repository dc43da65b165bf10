package authn

import (
	"crypto/x509"
	"fmt"
	"slices"

	"github.com/spiffe/go-spiffe/v2/bundle/spiffebundle"
	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"
)

// parseSPIFFEBundle may return no roots: that is how a domain withdraws them all.
func parseSPIFFEBundle(text []byte) ([]*x509.Certificate, error) {
	// The document does not name its domain, and the parser only stores this one.
	bundle, err := spiffebundle.Parse(spiffeid.RequireTrustDomainFromString("unnamed"), text)
	if err != nil {
		return nil, fmt.Errorf("%w; write the whole SPIFFE bundle again", err)
	}
	return bundle.X509Authorities(), nil
}

// domainOf returns the trust domain that a root names, if it names one.
func domainOf(root *x509.Certificate) (spiffeid.TrustDomain, bool) {
	id, err := x509svid.IDFromCert(root)
	return id.TrustDomain(), err == nil
}

// ownBundle reads the roots of a workload's own domain. It refuses a file that
// pools several domains: only each root's own word would then say whose it is,
// so a partner could add one that names this domain.
func ownBundle(f file, own spiffeid.TrustDomain) (*x509bundle.Bundle, error) {
	roots, err := f.certificates()
	if err != nil {
		return nil, err
	}
	for _, root := range roots {
		if other, named := domainOf(root); named && other != own {
			return nil, fmt.Errorf("%s: it holds a root of %s, and whoever adds roots here can speak for %s; "+
				"keep only the roots of %[3]s in it, and give %[2]s a file of its own under identity.federated", f.path, other, own)
		}
	}
	return x509bundle.FromX509Authorities(own, roots), nil
}

// federatedBundle reads one foreign domain's roots. Those that name any other
// domain are left out, so that the file adds trust for that domain alone.
func federatedBundle(f file, domain spiffeid.TrustDomain) (*x509bundle.Bundle, error) {
	all, err := f.certificates()
	if err != nil {
		return nil, err
	}
	roots := slices.DeleteFunc(slices.Clone(all), func(root *x509.Certificate) bool {
		other, named := domainOf(root)
		return named && other != domain
	})
	if len(roots) == 0 && len(all) > 0 {
		other, _ := domainOf(all[0])
		return nil, fmt.Errorf("%s: it holds roots of %s, and none of %s; correct the domain or the file", f.path, other, domain)
	}
	return x509bundle.FromX509Authorities(domain, roots), nil
}
