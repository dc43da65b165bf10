package devca

import (
	"cmp"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"
)

// DefaultTTL is the life of a certificate for which none is given.
const DefaultTTL = 24 * time.Hour

const (
	rootTTL    = 10 * 365 * 24 * time.Hour
	clockSkew  = time.Minute
	maxIDBytes = 2048

	svidFile       = "svid.pem"
	svidKeyFile    = "svid_key.pem"
	svidBundleFile = "svid_bundle.pem"
)

// Issue writes a new key and certificate for spiffe://DOMAIN/name, and the
// bundle, to the directory name under the CA's, and returns that directory's
// path. Each file is replaced atomically. The name may contain slashes.
//
// A ttl of 0 means [DefaultTTL]. Certificates count in whole seconds, so the
// expiry is rounded up to the next one.
func (ca *CA) Issue(name string, ttl time.Duration) (string, error) {
	err := ca.withState(func(dir *os.Root, s *state) error {
		svid, err := s.mint(name, ttl, nil)
		if err != nil {
			return err
		}
		return s.writeSVID(dir, name, svid)
	})
	if err != nil {
		return "", err
	}
	return filepath.Join(ca.dir, name), nil
}

// Mint is [CA.Issue] in memory. Each edit may change the certificate before it
// is signed, which lets a test make one that is expired or malformed.
func (ca *CA) Mint(name string, ttl time.Duration, edits ...func(*x509.Certificate)) (*x509svid.SVID, error) {
	s, err := loadState(ca.dir)
	if err != nil {
		return nil, err
	}
	return s.mint(name, ttl, edits)
}

func (s *state) mint(name string, ttl time.Duration, edits []func(*x509.Certificate)) (*x509svid.SVID, error) {
	id, err := workloadID(s.Domain, name)
	if err != nil {
		return nil, err
	}
	if ttl < 0 || ttl > rootTTL {
		return nil, fmt.Errorf("a certificate cannot last %s; give a positive time of at most ten years", ttl)
	}
	key, _, err := newKey()
	if err != nil {
		return nil, err
	}
	template := leafTemplate(id.URL(), expiryAfter(cmp.Or(ttl, DefaultTTL)))
	for _, edit := range edits {
		edit(template)
	}
	cert, err := s.Issuing.sign(template, key.Public())
	if err != nil {
		return nil, err
	}
	return &x509svid.SVID{ID: id, Certificates: []*x509.Certificate{cert}, PrivateKey: key}, nil
}

// workloadID refuses names that are no SPIFFE path or could be taken for one of
// the CA's own files.
func workloadID(domain spiffeid.TrustDomain, name string) (spiffeid.ID, error) {
	id, err := spiffeid.FromPath(domain, "/"+name)
	if err != nil {
		return id, fmt.Errorf("name %q: %w; use a name like refund-reader or ns/shop/sa/refund", name, err)
	}
	if len(id.String()) > maxIDBytes {
		return id, fmt.Errorf("the name is too long: a SPIFFE ID has at most %d bytes", maxIDBytes)
	}
	for segment := range strings.SplitSeq(strings.ToLower(name), "/") {
		if ext := path.Ext(segment); segment[0] == '.' || ext == ".pem" || ext == ".json" {
			return id, fmt.Errorf("name %q: parts that start with a dot or end in .pem or .json are kept for the CA's files", name)
		}
	}
	return id, nil
}

func expiryAfter(ttl time.Duration) time.Time {
	return time.Now().Add(ttl + time.Second - 1).Truncate(time.Second)
}

func leafTemplate(id *url.URL, notAfter time.Time) *x509.Certificate {
	return &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"Postern development"}},
		URIs:                  []*url.URL{id},
		NotBefore:             time.Now().Add(-clockSkew),
		NotAfter:              notAfter,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		BasicConstraintsValid: true,
	}
}

func (s *state) writeSVID(dir *os.Root, name string, svid *x509svid.SVID) error {
	key, err := x509.MarshalPKCS8PrivateKey(svid.PrivateKey)
	if err != nil {
		return err
	}
	if err := dir.MkdirAll(name, 0o755); err != nil {
		return fmt.Errorf("in %s: %w", dir.Name(), err)
	}
	if err := writeCertificates(dir, path.Join(name, svidBundleFile), s.trusted()...); err != nil {
		return err
	}
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
	if err := replaceFile(dir, path.Join(name, svidKeyFile), keyPEM, 0o600); err != nil {
		return err
	}
	return writeCertificates(dir, path.Join(name, svidFile), svid.Certificates[0].Raw)
}

// root is a self-signed CA certificate and its key.
type root struct {
	Cert []byte `json:"cert"`
	Key  []byte `json:"key"`
}

func newRoot(domain spiffeid.TrustDomain) (root, error) {
	key, pkcs8, err := newKey()
	if err != nil {
		return root{}, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Postern development CA", SerialNumber: rand.Text()},
		URIs:                  []*url.URL{domain.ID().URL()},
		NotBefore:             time.Now().Add(-24 * time.Hour),
		NotAfter:              expiryAfter(rootTTL),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return root{cert, pkcs8}, err
}

func (r root) sign(template *x509.Certificate, public crypto.PublicKey) (*x509.Certificate, error) {
	parent, err := x509.ParseCertificate(r.Cert)
	if err != nil {
		return nil, fmt.Errorf("the CA's certificate is damaged: %w", err)
	}
	key, err := x509.ParsePKCS8PrivateKey(r.Key)
	if err != nil {
		return nil, fmt.Errorf("the CA's key is damaged: %w", err)
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, public, key)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}
