package devca_test

import (
	"bytes"
	"crypto/x509"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"

	"github.com/postern/postern/pkg/authn/authntest"
	"github.com/postern/postern/pkg/authn/devca"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// load reads a workload's files with go-spiffe, as another program would.
func load(dir string) *x509svid.SVID {
	return must(x509svid.Load(filepath.Join(dir, "svid.pem"), filepath.Join(dir, "svid_key.pem")))
}

func verifies(svid *x509svid.SVID, bundleFile string) bool {
	_, _, err := x509svid.Verify(svid.Certificates, must(x509bundle.Load(svid.ID.TrustDomain(), bundleFile)))
	return err == nil
}

func TestIssueWritesAnSVIDWithPrivateKeys(t *testing.T) {
	ca := authntest.NewCA(t, "example.org")
	before := time.Now()
	dir := must(must(devca.Open(ca.Dir())).Issue("ns/shop/sa/refund", time.Minute))
	svid := load(dir)
	if svid.ID.String() != "spiffe://example.org/ns/shop/sa/refund" || !verifies(svid, filepath.Join(dir, "svid_bundle.pem")) {
		t.Errorf("%s is wrong or does not verify", svid.ID)
	}
	if end := svid.Certificates[0].NotAfter; end.Before(before.Add(time.Minute)) || end.After(time.Now().Add(61*time.Second)) {
		t.Errorf("issued at %s for a minute, but valid until %s", before, end)
	}
	for _, path := range []string{filepath.Join(dir, "svid_key.pem"), filepath.Join(ca.Dir(), ".ca", "state.json")} {
		if mode := must(os.Stat(path)).Mode().Perm(); mode != 0o600 {
			t.Errorf("%s has mode %o", path, mode)
		}
	}
}

func TestNamesStayInsideTheDirectory(t *testing.T) {
	ca, outside := authntest.NewCA(t, "example.org"), t.TempDir()
	check(t, os.Symlink(outside, filepath.Join(ca.Dir(), "link")))
	for _, name := range []string{"", "..", "../a", "a/../../b", outside, `a\b`, "a/", "a b", ".ca", "a/svid.pem", "JWKS.JSON", "link", "link/a", strings.Repeat("a/", 1100) + "a"} {
		if dir, err := ca.Issue(name, 0); err == nil {
			t.Errorf("%q was issued in %s", name, dir)
		}
	}
	if entries := must(os.ReadDir(outside)); len(entries) > 0 {
		t.Errorf("%s was written outside", entries[0].Name())
	}
}

func TestInitOverwritesNothing(t *testing.T) {
	ca := authntest.NewCA(t, "example.org")
	if _, err := devca.Init(ca.Dir(), "example.org"); !errors.Is(err, devca.ErrExists) {
		t.Errorf("a second Init says %v", err)
	}
	if _, err := devca.OpenOrInit(ca.Dir(), "other.org"); !errors.Is(err, devca.ErrExists) {
		t.Errorf("OpenOrInit for another domain says %v", err)
	}
	bundle := filepath.Join(t.TempDir(), "bundle.pem")
	check(t, os.WriteFile(bundle, []byte("mine"), 0o600))
	if _, err := devca.Init(filepath.Dir(bundle), "example.org"); err == nil || string(must(os.ReadFile(bundle))) != "mine" {
		t.Errorf("Init over another's bundle says %v", err)
	}
}

func TestConcurrentUsersShareOneCA(t *testing.T) {
	dir := t.TempDir()
	names := []string{"a", "a", "a", "b", "c", "d"}
	var group sync.WaitGroup
	for _, name := range names {
		group.Go(func() { must(must(devca.OpenOrInit(dir, "example.org")).Issue(name, 0)) })
	}
	group.Wait()
	for _, name := range names {
		if !verifies(load(filepath.Join(dir, name)), filepath.Join(dir, "bundle.pem")) {
			t.Errorf("%s does not verify", name)
		}
	}
}

func TestRotationKeepsKeysAndTheRetiredRoot(t *testing.T) {
	ca := authntest.NewCA(t, "example.org")
	dir := must(ca.Issue("team/agent", time.Hour))
	foreign := must(must(devca.Init(filepath.Join(ca.Dir(), "other-ca"), "example.org")).Issue("agent", 0))
	old := load(dir)
	if ca.Rotate(devca.RetireRoot) == nil {
		t.Fatal("the only root was retired")
	}
	for _, step := range []devca.Step{devca.AddRoot, devca.SwitchRoot, devca.RetireRoot} {
		check(t, ca.Rotate(step))
		bundle := filepath.Join(dir, "svid_bundle.pem")
		if !verifies(load(dir), bundle) || verifies(old, bundle) != (step != devca.RetireRoot) {
			t.Fatalf("the bundle is wrong after %s", step)
		}
	}
	if !verifies(old, ca.AuditBundleFile()) || verifies(old, ca.BundleFile()) {
		t.Error("the retired root must be in the audit bundle alone")
	}
	if !sameKeyAndExpiry(old.Certificates[0], load(dir).Certificates[0]) {
		t.Error("rotation changed the key or the expiry")
	}
	if verifies(load(foreign), ca.AuditBundleFile()) {
		t.Error("another CA's certificate was signed")
	}
}

func sameKeyAndExpiry(a, b *x509.Certificate) bool {
	return bytes.Equal(a.RawSubjectPublicKeyInfo, b.RawSubjectPublicKeyInfo) && a.NotAfter.Equal(b.NotAfter)
}
