package authn_test

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/authn/authntest"
	"github.com/postern/postern/pkg/authn/devca"
)

func issue(ca *devca.CA, name string) authn.Files {
	return must(authn.FilesIn(must(ca.Issue(name, 0))))
}

func asPEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

func ecKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

// authority is a CA whose certificate names no trust domain, like Istio's and cert-manager's.
type authority struct {
	cert *x509.Certificate
	key  crypto.Signer
}

func newAuthority(name string, ttl time.Duration, parent *authority) *authority {
	a := &authority{key: ecKey(), cert: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(ttl),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}}
	if parent == nil {
		parent = a
	}
	a.cert = must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, a.cert, parent.cert, a.key.Public(), parent.key))))
	return a
}

func (a *authority) pem() []byte { return asPEM("CERTIFICATE", a.cert.Raw) }

func (a *authority) leafPEM(key crypto.Signer) []byte {
	leaf := &x509.Certificate{NotAfter: time.Now().Add(2 * time.Hour), KeyUsage: x509.KeyUsageDigitalSignature}
	uris("spiffe://cluster.local/ns/shop/sa/refund")(leaf)
	return asPEM("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, leaf, a.cert, key.Public(), a.key)))
}

func TestLayoutsAndKeyEncodings(t *testing.T) {
	t.Parallel()
	root := newAuthority("root", 3*time.Hour, nil)
	intermediate := newAuthority("intermediate", time.Hour, root)
	ec, rsaKey := ecKey(), must(rsa.GenerateKey(rand.Reader, 2048))
	_, ed, _ := ed25519.GenerateKey(nil)
	for _, c := range []struct {
		names  string
		key    crypto.Signer
		keyPEM []byte
	}{
		{"svid.pem svid_key.pem svid_bundle.pem", ed, asPEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(ed)))},
		{"tls.crt tls.key ca.crt", ec, append(asPEM("EC PARAMETERS", []byte{1}), asPEM("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(ec)))...)},
		{"cert-chain.pem key.pem root-cert.pem", rsaKey, asPEM("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(rsaKey))},
	} {
		dir, names := t.TempDir(), strings.Fields(c.names)
		write(t, filepath.Join(dir, names[0]), intermediate.leafPEM(c.key), intermediate.pem(), root.pem())
		write(t, filepath.Join(dir, names[1]), c.keyPEM)
		write(t, filepath.Join(dir, names[2]), root.pem())
		source := open(t, must(authn.FilesIn(dir)))
		s := serve(t, source)
		check(t, s.callOnce(source))
		if got := s.caller.Load().NotAfter(); !got.Equal(intermediate.cert.NotAfter) {
			t.Errorf("%s: valid until %s, not until the intermediate expires", c.names, got)
		}
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	t.Parallel()
	ca := authntest.NewCA(t, "example.org")
	for _, resave := range []func([]byte) []byte{
		func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("\n"), []byte("\r\n")) },
		func(b []byte) []byte { return append([]byte("\ufeff"), b...) },
		func(b []byte) []byte { return append([]byte("# comment\n\n"), bytes.TrimSpace(b)...) },
		func(b []byte) []byte {
			return must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(b))
		},
	} {
		files := issue(ca, "agent")
		for _, path := range []string{files.Cert, files.Key, files.Bundle} {
			write(t, path, resave(read(path)))
		}
		if got := open(t, files).Self().Subject(); got != ca.Subject("agent") {
			t.Errorf("subject %s", got)
		}
	}
}

func TestErrorsNameTheFileAndTheCause(t *testing.T) {
	t.Parallel()
	ca := authntest.NewCA(t, "example.org")
	other := issue(authntest.NewCA(t, "example.org"), "agent")
	for _, c := range []struct {
		name     string
		contents []byte
		cause    string
	}{
		{"svid.pem", nil, "no certificate found"},
		{"svid.pem", read(other.Cert)[:200], "cut short"},
		{"svid.pem", read(ca.BundleFile()), "it is a CA certificate"},
		{"svid.pem", asPEM("CERTIFICATE", []byte("x")), "certificate 1 is damaged"},
		{"svid_key.pem", read(other.Key), "does not belong"},
		{"svid_key.pem", read(other.Cert), "no private key found"},
		{"svid_key.pem", asPEM("ENCRYPTED PRIVATE KEY", []byte("x")), "is encrypted"},
		{"svid_key.pem", asPEM("RSA PRIVATE KEY", []byte("x")), "damaged"},
		{"svid_bundle.pem", nil, "no certificate found"},
		{"svid_bundle.pem", read(other.Bundle), "no root in the bundle"},
		{"svid_bundle.pem", []byte(`{"keys": [`), "SPIFFE bundle"},
		{"svid_bundle.pem", make([]byte, 5<<20), "over the limit"},
	} {
		files := issue(ca, "agent")
		path := filepath.Join(filepath.Dir(files.Cert), c.name)
		write(t, path, c.contents)
		_, err := authn.OpenFiles(files, nil)
		wantError(t, err, path, c.cause)
	}
}

func TestFilesInExplainsWhatIsWrong(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, c := range [][2]string{{"notes.txt", "no svid.pem"}, {"tls.crt", "tls.key is missing"}, {"tls.key", "ca.crt is missing"}, {"svid.pem", "remove one"}} {
		write(t, filepath.Join(dir, c[0]))
		_, err := authn.FilesIn(dir)
		wantError(t, err, dir, c[1])
	}
}

func hasProblem(source *authn.Source, part string) func() bool {
	return func() bool {
		problem := source.Problem()
		return problem != nil && strings.Contains(problem.Error(), part)
	}
}

func TestTheLastGoodFilesStayInUse(t *testing.T) {
	t.Parallel()
	ca := authntest.NewCA(t, "example.org")
	files, next := issue(ca, "agent"), issue(ca, "next")
	source := open(t, files)
	s, first, roots := serve(t, source), source.Self(), read(files.Bundle)
	stillWorks := func(problem string) {
		t.Helper()
		eventually(t, problem, hasProblem(source, problem))
		check(t, s.callOnce(source))
		if source.Self() != first {
			t.Fatal("Self changed")
		}
	}
	write(t, files.Bundle)
	stillWorks("no certificate found")
	write(t, files.Bundle, roots, roots[:100])
	stillWorks("cut short")
	check(t, os.Remove(files.Bundle))
	stillWorks("open " + files.Bundle)
	write(t, files.Key, read(next.Key))
	stillWorks("does not belong")

	write(t, files.Cert, read(next.Cert))
	eventually(t, "the new SVID is in use", func() bool { return source.Self().Subject() == ca.Subject("next") })
	second := source.Self()
	write(t, files.Bundle, roots, read(authntest.NewCA(t, "example.org").BundleFile()))
	eventually(t, "the problem clears", func() bool { return source.Problem() == nil && rootCount(source) == 2 })
	if source.Self() != second {
		t.Error("Self changed with the bundle")
	}
}

func TestACertificateWaitsForItsRoot(t *testing.T) {
	t.Parallel()
	files, next := issue(authntest.NewCA(t, "example.org"), "agent"), issue(authntest.NewCA(t, "example.org"), "agent")
	source := open(t, files)
	first := source.Self()
	write(t, files.Cert, read(next.Cert))
	write(t, files.Key, read(next.Key))
	eventually(t, "the certificate is refused", hasProblem(source, "no root in the bundle"))
	check(t, source.Self().Valid(time.Now()))
	write(t, files.Bundle, read(next.Bundle))
	eventually(t, "it is taken up", func() bool { return source.Self() != first && source.Problem() == nil })
}

func TestABrokenKeyCannotKeepARootTrusted(t *testing.T) {
	t.Parallel()
	files := issue(authntest.NewCA(t, "example.org"), "agent")
	source := open(t, files)
	write(t, files.Key)
	write(t, files.Bundle, read(authntest.NewCA(t, "example.org").BundleFile()))
	eventually(t, "the old root is withdrawn", func() bool { return source.Self().Valid(time.Now()) != nil })
}

func TestASymlinkSwapWithEqualSizeAndTimeIsApplied(t *testing.T) {
	t.Parallel()
	ca, mount, stamp := authntest.NewCA(t, "example.org"), t.TempDir(), time.Now()
	publish := func(name string) {
		files := issue(ca, name)
		for _, path := range []string{files.Cert, files.Key, files.Bundle} {
			write(t, path, read(path), bytes.Repeat([]byte("\n"), 2000-len(read(path))))
			check(t, os.Chtimes(path, stamp, stamp))
		}
		check(t, os.Symlink(filepath.Dir(files.Cert), filepath.Join(mount, "..tmp")))
		check(t, os.Rename(filepath.Join(mount, "..tmp"), filepath.Join(mount, "..data")))
	}
	publish("a")
	for _, name := range []string{"svid.pem", "svid_key.pem", "svid_bundle.pem"} {
		check(t, os.Symlink(filepath.Join("..data", name), filepath.Join(mount, name)))
	}
	source := open(t, must(authn.FilesIn(mount)))
	publish("b")
	eventually(t, "the swap is applied", func() bool { return source.Self().Subject() == ca.Subject("b") })
}
