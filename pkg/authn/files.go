package authn

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"
)

// pollInterval is how often files are read. A new SVID is in use after one
// interval, and a new bundle after two.
const pollInterval = 100 * time.Millisecond

// Files names the files that hold a workload's identity.
type Files struct {
	Cert   string // PEM: the SVID, then any intermediates
	Key    string // PEM: PKCS#8, PKCS#1 or SEC1
	Bundle string // PEM or SPIFFE bundle JSON: the roots of its own trust domain
	// Federated maps each foreign trust domain to its bundle file.
	Federated map[string]string
}

var layouts = []Files{
	{Cert: "svid.pem", Key: "svid_key.pem", Bundle: "svid_bundle.pem"}, // spiffe-helper
	{Cert: "tls.crt", Key: "tls.key", Bundle: "ca.crt"},                // cert-manager csi-driver-spiffe
	{Cert: "cert-chain.pem", Key: "key.pem", Bundle: "root-cert.pem"},  // Istio
}

// FilesIn finds the files that spiffe-helper, cert-manager's csi-driver-spiffe
// or Istio has written to dir.
func FilesIn(dir string) (Files, error) {
	if _, err := os.ReadDir(dir); err != nil {
		return Files{}, fmt.Errorf("identity directory: %w; for development, make one with `sidecar certs issue`", err)
	}
	var found []Files
	for _, l := range layouts {
		if cert := filepath.Join(dir, l.Cert); exists(cert) {
			found = append(found, Files{Cert: cert, Key: filepath.Join(dir, l.Key), Bundle: filepath.Join(dir, l.Bundle)})
		}
	}
	switch {
	case len(found) == 0:
		return Files{}, fmt.Errorf("%s: no svid.pem, tls.crt or cert-chain.pem here; name a workload's own directory, or set cert, key and bundle", dir)
	case len(found) > 1:
		return Files{}, fmt.Errorf("both %s and %s exist; remove one, or set cert, key and bundle", found[0].Cert, found[1].Cert)
	}
	for _, path := range []string{found[0].Key, found[0].Bundle} {
		if !exists(path) {
			return Files{}, fmt.Errorf("%s is missing; have the issuer write it, or set cert, key and bundle", path)
		}
	}
	return found[0], nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, os.ErrNotExist)
}

// OpenFiles loads an identity and follows changes to the contents of its files.
// Whatever cannot be used, such as a key whose certificate is yet to be written,
// leaves its last good version in force and shows in [Source.Problem]. The
// logger may be nil.
func OpenFiles(files Files, log *zap.Logger) (*Source, error) {
	s := newSource(log)
	w, err := newFileWatcher(s, files)
	if err != nil {
		return nil, err
	}
	err = w.poll()
	// A renewal may be between its two writes just now.
	for tries := 0; errors.Is(err, errKeyMismatch) && tries < 3; tries++ {
		time.Sleep(pollInterval)
		err = w.poll()
	}
	if err != nil {
		return nil, err
	}
	s.stop = inBackground(w.run)
	return s, nil
}

// OpenDir is [FilesIn] followed by [OpenFiles].
func OpenDir(dir string, log *zap.Logger) (*Source, error) {
	files, err := FilesIn(dir)
	if err != nil {
		return nil, err
	}
	return OpenFiles(files, log)
}
