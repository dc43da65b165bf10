// Package authntest gives tests real identities: a throw-away CA, sources that
// read its files, and a SPIFFE Workload API that serves its SVIDs. Everything
// is cleaned up when the test ends, and any error fails the test.
package authntest

import (
	"testing"

	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/authn/devca"
)

// NewCA makes a CA in a temporary directory.
func NewCA(t testing.TB, trustDomain string) *devca.CA {
	t.Helper()
	ca, err := devca.Init(t.TempDir(), trustDomain)
	check(t, err)
	return ca
}

// NewSource issues a certificate for name and opens its files.
func NewSource(t testing.TB, ca *devca.CA, name string) *authn.Source {
	t.Helper()
	dir, err := ca.Issue(name, devca.DefaultTTL)
	check(t, err)
	source, err := authn.OpenDir(dir, nil)
	check(t, err)
	t.Cleanup(source.Close)
	return source
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
