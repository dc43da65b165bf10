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

// ownBundles sorts the roots in a workload's own bundle file by the trust
// domain that each names. Roots that name none belong to the workload's domain,
// unless the file pools several domains: then nothing says whose they are.
func ownBundles(f file, own spiffeid.TrustDomain) ([]*x509bundle.Bundle, error) {
	roots, err := f.certificates()
	if err != nil {
		return nil, err
	}
	set := x509bundle.NewSet(x509bundle.New(own))
	var unnamed *x509.Certificate
	for _, root := range roots {
		domain, named := domainOf(root)
		if !named {
			domain, unnamed = own, root
		}
		addRoot(set, domain, root)
	}
	if unnamed != nil && set.Len() > 1 {
		return nil, fmt.Errorf("%s: it holds roots of several trust domains, and the root %q does not name its own; "+
			"keep only the roots of %s here, and give each other domain a federated bundle file", f.path, unnamed.Subject, own)
	}
	return set.Bundles(), nil
}

func addRoot(set *x509bundle.Set, domain spiffeid.TrustDomain, root *x509.Certificate) {
	bundle, ok := set.Get(domain)
	if !ok {
		bundle = x509bundle.New(domain)
		set.Add(bundle)
	}
	bundle.AddX509Authority(root)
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
