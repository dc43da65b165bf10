// Package devca is a certificate authority and token issuer for development
// and tests. Its keys lie unencrypted in one directory:
//
//	.ca/state.json     the private keys
//	bundle.pem         the roots that are trusted now
//	audit_bundle.pem   those and every retired root, for verifying old audit logs
//	jwks.json          the public key of the token issuer
//	NAME/              svid.pem, svid_key.pem and svid_bundle.pem of spiffe://DOMAIN/NAME
//
// Any number of goroutines and processes may use one directory at once.
package devca

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
)

const (
	bundleFile      = "bundle.pem"
	auditBundleFile = "audit_bundle.pem"
	jwksFile        = "jwks.json"
)

// Errors about the directory as a whole.
var (
	ErrExists = errors.New("a CA already exists")
	ErrNoCA   = errors.New("no development CA")
)

// CA is a development CA in a directory.
type CA struct {
	dir    string
	domain spiffeid.TrustDomain
}

// Init creates a CA in dir. If there is one, it fails with [ErrExists].
func Init(dir, trustDomain string) (*CA, error) {
	domain, err := spiffeid.TrustDomainFromString(trustDomain)
	if err != nil {
		return nil, fmt.Errorf("trust domain %q: %w", trustDomain, err)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Join(dir, privateDir), 0o700); err != nil {
		return nil, err
	}
	ca := &CA{dir, domain}
	if err := ca.locked(ca.create); err != nil {
		return nil, err
	}
	return ca, nil
}

func (ca *CA) create(dir *os.Root) error {
	if _, err := dir.Lstat(stateFile); err == nil {
		return fmt.Errorf("%w in %s; use it, or remove the directory to start again", ErrExists, ca.dir)
	}
	for _, name := range []string{bundleFile, auditBundleFile, jwksFile} {
		if _, err := dir.Lstat(name); err == nil {
			return fmt.Errorf("%s would be overwritten; move it, or choose another directory", filepath.Join(ca.dir, name))
		}
	}
	s, err := newState(ca.domain)
	if err != nil {
		return err
	}
	return errors.Join(s.save(dir), s.writeRoots(dir), s.writeJWKS(dir))
}

// Open opens the CA that [Init] made in dir, or fails with [ErrNoCA].
func Open(dir string) (*CA, error) {
	s, err := loadState(dir)
	if err != nil {
		return nil, err
	}
	return &CA{dir, s.Domain}, nil
}

// OpenOrInit opens the CA in dir, and first creates it if there is none.
func OpenOrInit(dir, trustDomain string) (*CA, error) {
	ca, err := Init(dir, trustDomain)
	if !errors.Is(err, ErrExists) {
		return ca, err
	}
	if ca, err = Open(dir); err == nil && ca.domain != spiffeid.RequireTrustDomainFromString(trustDomain) {
		return nil, fmt.Errorf("%w in %s for %s, not %s; choose another directory", ErrExists, dir, ca.domain, trustDomain)
	}
	return ca, err
}

// Dir returns the CA's directory.
func (ca *CA) Dir() string { return ca.dir }

// TrustDomain returns the name of the CA's trust domain.
func (ca *CA) TrustDomain() string { return ca.domain.Name() }

// Subject returns the SPIFFE ID that [CA.Issue] gives to name.
func (ca *CA) Subject(name string) string { return ca.domain.IDString() + "/" + name }

// BundleFile returns the path of the roots that are trusted now.
func (ca *CA) BundleFile() string { return filepath.Join(ca.dir, bundleFile) }

// AuditBundleFile returns the path of all roots, the retired ones included.
func (ca *CA) AuditBundleFile() string { return filepath.Join(ca.dir, auditBundleFile) }

// JWKSFile returns the path of the key set that verifies a [CA.Token].
func (ca *CA) JWKSFile() string { return filepath.Join(ca.dir, jwksFile) }

// Bundle returns the roots that are trusted now.
func (ca *CA) Bundle() (*x509bundle.Bundle, error) {
	return x509bundle.Load(ca.domain, ca.BundleFile())
}
