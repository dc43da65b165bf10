package authn

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"

	"github.com/postern/postern/internal/wait"
)

var errKeyMismatch = errors.New("the key does not belong to the certificate")

// fileWatcher feeds a Source from files. The SVID and each bundle are taken up
// separately, so that one broken file cannot hold back a renewal or keep a
// withdrawn root trusted.
type fileWatcher struct {
	source    *Source
	cert, key file
	bundle    settlingFile
	own       *x509bundle.Bundle // the last good contents of bundle
	federated []*federatedFile
}

type federatedFile struct {
	settlingFile
	bundle *x509bundle.Bundle // the last good contents
}

// settlingFile holds contents that two reads in a row agreed on. A bundle cut
// off between two roots parses well, so only time tells that it is complete.
type settlingFile struct {
	file
	latest file
}

func newSettlingFile(path string) settlingFile {
	f := readFile(path)
	return settlingFile{f, f}
}

func (s *settlingFile) reread() (changed bool) {
	previous := s.latest
	s.latest = readFile(s.path)
	if !s.latest.equal(previous) || s.latest.equal(s.file) {
		return false
	}
	s.file = s.latest
	return true
}

func (f *file) reread() (changed bool) {
	previous := *f
	*f = readFile(f.path)
	return !f.equal(previous)
}

func newFileWatcher(s *Source, files Files) (*fileWatcher, error) {
	if files.Cert == "" || files.Key == "" || files.Bundle == "" {
		return nil, errors.New("an identity from files needs all of cert, key and bundle")
	}
	w := &fileWatcher{source: s, cert: file{path: files.Cert}, key: file{path: files.Key}, bundle: newSettlingFile(files.Bundle)}
	for _, name := range slices.Sorted(maps.Keys(files.Federated)) {
		domain, err := spiffeid.TrustDomainFromString(name)
		if err != nil {
			return nil, fmt.Errorf("federated trust domain %q: %w", name, err)
		}
		w.federated = append(w.federated, &federatedFile{newSettlingFile(files.Federated[name]), x509bundle.New(domain)})
	}
	return w, nil
}

func (w *fileWatcher) run(ctx context.Context) {
	for wait.For(ctx, pollInterval) {
		// A refusal can end with no change to a file: a certificate becomes valid.
		if w.reread() || w.source.Problem() != nil {
			w.source.report(w.apply())
		}
	}
}

func (w *fileWatcher) poll() error {
	w.reread()
	return w.apply()
}

func (w *fileWatcher) reread() bool {
	changes := []bool{w.cert.reread(), w.key.reread(), w.bundle.reread()}
	for _, f := range w.federated {
		changes = append(changes, f.reread())
	}
	return slices.Contains(changes, true)
}

func (w *fileWatcher) apply() error {
	svid, err := loadSVID(w.cert, w.key)
	if current := w.source.identity.Load(); current != nil {
		domain := current.svid.ID.TrustDomain()
		if err == nil && !svid.ID.MemberOf(domain) {
			err = fmt.Errorf("%s: %s is outside the trust domain %s; restart to change domains", w.cert.path, svid.ID, domain)
		}
		if err != nil {
			return errors.Join(err, w.applyBundles(domain))
		}
	}
	if err != nil {
		return err
	}
	bundleErr := w.applyBundles(svid.ID.TrustDomain())
	if w.own == nil {
		return bundleErr
	}
	if err = w.source.setSVID(svid); err != nil {
		err = fmt.Errorf("%s, checked against %s: %w", w.cert.path, w.bundle.path, err)
	}
	return errors.Join(bundleErr, err)
}

func (w *fileWatcher) applyBundles(own spiffeid.TrustDomain) error {
	bundle, err := ownBundle(w.bundle.file, own)
	if err == nil {
		w.own = bundle
	}
	set := x509bundle.NewSet(w.own) // which leaves out nil
	for _, f := range w.federated {
		err = errors.Join(err, f.load(own))
		set.Add(f.bundle)
	}
	w.source.setBundles(set)
	return err
}

func (f *federatedFile) load(own spiffeid.TrustDomain) error {
	if f.bundle.TrustDomain() == own {
		return fmt.Errorf("%s: %s is this workload's own trust domain; remove it from the federated ones", f.path, own)
	}
	bundle, err := federatedBundle(f.file, f.bundle.TrustDomain())
	if err == nil {
		f.bundle = bundle
	}
	return err
}

func loadSVID(certFile, keyFile file) (*x509svid.SVID, error) {
	chain, err := parseFile(certFile, parseCertificates)
	if err != nil {
		return nil, err
	}
	id, err := leafID(chain)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", certFile.path, err)
	}
	key, err := parseFile(keyFile, parseKey)
	if err != nil {
		return nil, err
	}
	if public, ok := key.Public().(interface{ Equal(crypto.PublicKey) bool }); !ok || !public.Equal(chain[0].PublicKey) {
		return nil, fmt.Errorf("%s: %w in %s; write both from the same issuance", keyFile.path, errKeyMismatch, certFile.path)
	}
	return &x509svid.SVID{ID: id, Certificates: chain, PrivateKey: key}, nil
}

// inBackground starts run. The result cancels it and waits for it to return.
func inBackground(run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		run(ctx)
	}()
	return func() {
		cancel()
		<-done
	}
}
