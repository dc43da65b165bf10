package authn_test

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/spiffe/go-spiffe/v2/bundle/spiffebundle"

	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/authn/authntest"
	"github.com/postern/postern/pkg/authn/devca"
)

// admits reports whether source accepts a certificate for id that ca has signed.
func admits(source *authn.Source, ca *devca.CA, id string) bool {
	_, _, err := handshake(presenting(must(ca.Mint("any", 0, uris(id)))), source.ServerTLS())
	if err != nil && !errors.Is(err, authn.ErrUntrusted) {
		panic(err)
	}
	return err == nil
}

func wantEachSpeaksOnlyForItself(t *testing.T, source *authn.Source, cas ...*devca.CA) {
	t.Helper()
	for _, signer := range cas {
		for _, named := range cas {
			if got := admits(source, signer, named.Subject("a")); got != (signer == named) {
				t.Errorf("%s signed by %s: admitted is %t", named.Subject("a"), signer.TrustDomain(), got)
			}
		}
	}
}

func TestAPooledBundleIsRefused(t *testing.T) {
	t.Parallel()
	ours, theirs, posing := authntest.NewCA(t, "example.org"), authntest.NewCA(t, "partner.org"), authntest.NewCA(t, "example.org")
	files := issue(ours, "gate")
	running := open(t, files)
	write(t, files.Bundle, read(ours.BundleFile()), read(theirs.BundleFile()), read(posing.BundleFile()))
	_, err := authn.OpenFiles(files, nil)
	wantError(t, err, files.Bundle, "a root of partner.org", "identity.federated")

	eventually(t, "a running source reports it", func() bool { return running.Problem() != nil })
	if !admits(running, ours, ours.Subject("a")) || admits(running, posing, ours.Subject("a")) || admits(running, theirs, theirs.Subject("a")) {
		t.Error("the last good bundle is not the one in use")
	}
}

func TestAPartnersRootsCannotSpeakForUsByNamingOurDomain(t *testing.T) {
	t.Parallel()
	ours, theirs, posing := authntest.NewCA(t, "example.org"), authntest.NewCA(t, "partner.org"), authntest.NewCA(t, "example.org")
	files, path := issue(ours, "gate"), filepath.Join(t.TempDir(), "partner")
	files.Federated = map[string]string{"partner.org": path}
	write(t, path, read(theirs.BundleFile()), read(posing.BundleFile()))
	source := open(t, files)
	wantEachSpeaksOnlyForItself(t, source, ours, theirs)
	if admits(source, posing, ours.Subject("a")) {
		t.Error("a root in the partner's file speaks for our domain")
	}
}

func TestFederatedBundleFiles(t *testing.T) {
	t.Parallel()
	ours, theirs, third := authntest.NewCA(t, "example.org"), authntest.NewCA(t, "partner.org"), authntest.NewCA(t, "third.org")
	files, path := issue(ours, "gate"), filepath.Join(t.TempDir(), "partner")
	files.Federated = map[string]string{"partner.org": path}
	write(t, path, must(spiffebundle.FromX509Bundle(must(theirs.Bundle())).Marshal()))
	source := open(t, files)
	wantEachSpeaksOnlyForItself(t, source, ours, theirs)

	write(t, path, []byte(`{"keys": []}`))
	eventually(t, "the partner's roots are withdrawn", func() bool { return !admits(source, theirs, theirs.Subject("a")) })

	write(t, path, read(theirs.BundleFile()), read(third.BundleFile()))
	eventually(t, "they are back", func() bool { return admits(source, theirs, theirs.Subject("a")) })
	if admits(source, third, theirs.Subject("a")) || admits(source, third, third.Subject("a")) {
		t.Error("a third domain's root in the partner's file is trusted")
	}
}

func TestBadFederation(t *testing.T) {
	t.Parallel()
	ca := authntest.NewCA(t, "example.org")
	files := issue(ca, "gate")
	for domain, cause := range map[string]string{"Partner Inc": "federated trust domain", "example.org": "own trust domain", "partner.org": "none of partner.org"} {
		files.Federated = map[string]string{domain: ca.BundleFile()}
		_, err := authn.OpenFiles(files, nil)
		wantError(t, err, cause)
	}
}
