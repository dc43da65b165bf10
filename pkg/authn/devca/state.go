package devca

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
)

const (
	privateDir   = ".ca"
	stateFile    = privateDir + "/state.json"
	lockFile     = privateDir + "/lock"
	stateVersion = 1
)

// state is the stored CA. Keys are PKCS#8 and certificates DER.
type state struct {
	Version  int                  `json:"version"`
	Domain   spiffeid.TrustDomain `json:"trust_domain"`
	Issuing  root                 `json:"issuing"`
	Next     *root                `json:"next,omitempty"`     // trusted, but not issuing yet
	Previous []byte               `json:"previous,omitempty"` // no longer issuing, but still trusted
	Retired  [][]byte             `json:"retired,omitempty"`
	TokenKey []byte               `json:"token_key"`
}

func newState(domain spiffeid.TrustDomain) (*state, error) {
	issuing, err := newRoot(domain)
	if err != nil {
		return nil, err
	}
	_, tokenKey, err := newKey()
	return &state{Version: stateVersion, Domain: domain, Issuing: issuing, TokenKey: tokenKey}, err
}

func loadState(dir string) (*state, error) {
	path := filepath.Join(dir, stateFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%w in %s; make one with `sidecar certs init`", ErrNoCA, dir)
	} else if err != nil {
		return nil, err
	}
	var s state
	if err := json.Unmarshal(data, &s); err != nil {
		return nil, fmt.Errorf("%s is damaged (%w); restore it, or make a new CA in another directory", path, err)
	}
	if s.Version != stateVersion {
		return nil, fmt.Errorf("%s has version %d, and this program reads version %d; use the program that made it", path, s.Version, stateVersion)
	}
	return &s, nil
}

func (s *state) save(dir *os.Root) error {
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	return replaceFile(dir, stateFile, data, 0o600)
}

// trusted returns the roots that belong in every bundle.
func (s *state) trusted() [][]byte {
	roots := [][]byte{s.Issuing.Cert}
	if s.Next != nil {
		roots = append(roots, s.Next.Cert)
	}
	if s.Previous != nil {
		roots = append(roots, s.Previous)
	}
	return roots
}

func (s *state) writeRoots(dir *os.Root) error {
	if err := writeCertificates(dir, auditBundleFile, append(s.trusted(), s.Retired...)...); err != nil {
		return err
	}
	return writeCertificates(dir, bundleFile, s.trusted()...)
}

// locked runs do while no other writer does. Paths under dir cannot lead out of
// it, even through a symbolic link.
func (ca *CA) locked(do func(dir *os.Root) error) error {
	lock := flock.New(filepath.Join(ca.dir, lockFile))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	dir, err := os.OpenRoot(ca.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return do(dir)
}

// withState is locked, given the state as it is stored now.
func (ca *CA) withState(do func(dir *os.Root, s *state) error) error {
	return ca.locked(func(dir *os.Root) error {
		s, err := loadState(ca.dir)
		if err != nil {
			return err
		}
		return do(dir, s)
	})
}

// replaceFile lets readers see the old contents or the new, never a part.
func replaceFile(dir *os.Root, name string, data []byte, mode os.FileMode) error {
	temp := filepath.Join(filepath.Dir(name), ".tmp-"+rand.Text())
	err := dir.WriteFile(temp, data, mode)
	if err == nil {
		err = dir.Rename(temp, name)
	}
	if err != nil {
		_ = dir.Remove(temp) // it may never have been made
		return fmt.Errorf("write %s: %w", filepath.Join(dir.Name(), name), err)
	}
	return nil
}

func writeCertificates(dir *os.Root, name string, certs ...[]byte) error {
	var text []byte
	for _, der := range certs {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return replaceFile(dir, name, text, 0o644)
}

func newKey() (key *ecdsa.PrivateKey, pkcs8 []byte, err error) {
	if key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, nil, err
	}
	pkcs8, err = x509.MarshalPKCS8PrivateKey(key)
	return key, pkcs8, err
}
