package authn

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxDocumentBytes bounds certificate, key, bundle and JWKS documents.
const maxDocumentBytes = 4 << 20

// ReadCertificates returns the certificates in a PEM file or a SPIFFE bundle
// (JSON), without verifying them. A file that is cut short is an error.
func ReadCertificates(path string) ([]*x509.Certificate, error) {
	return readFile(path).certificates()
}

// file is what one attempt to read a path gave.
type file struct {
	path string
	text []byte
	err  error
}

func readFile(path string) file {
	f, err := os.Open(path)
	if err != nil {
		return file{path: path, err: err}
	}
	defer f.Close()
	text, err := readText(path, f)
	return file{path, text, err}
}

func readText(name string, r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxDocumentBytes+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(data) > maxDocumentBytes {
		return nil, fmt.Errorf("%s: it is over the limit of %d MiB", name, maxDocumentBytes>>20)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}

func (f file) equal(g file) bool {
	return bytes.Equal(f.text, g.text) && (f.err == nil) == (g.err == nil)
}

// parseFile names the file in the parser's errors.
func parseFile[T any](f file, parse func([]byte) (T, error)) (value T, err error) {
	if f.err != nil {
		return value, f.err
	}
	if value, err = parse(f.text); err != nil {
		err = fmt.Errorf("%s: %w", f.path, err)
	}
	return value, err
}

func (f file) certificates() ([]*x509.Certificate, error) {
	if bytes.HasPrefix(bytes.TrimSpace(f.text), []byte("{")) {
		return parseFile(f, parseSPIFFEBundle)
	}
	return parseFile(f, parseCertificates)
}

// pemBlocks is stricter than pem.Decode, which skips a damaged block in silence
// and so would take half a bundle for a whole one.
func pemBlocks(text []byte) ([]*pem.Block, error) {
	var blocks []*pem.Block
	block, rest := pem.Decode(text)
	for ; block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	marks := max(bytes.Count(text, []byte("-----BEGIN")), bytes.Count(text, []byte("-----END")))
	if marks != len(blocks) || bytes.HasPrefix(bytes.TrimSpace(rest), []byte("-")) {
		return nil, errors.New("a PEM block is cut short, indented, or has lines that end in neither LF nor CRLF; write the whole file again")
	}
	return blocks, nil
}

func parseCertificates(text []byte) ([]*x509.Certificate, error) {
	blocks, err := pemBlocks(text)
	if err != nil {
		return nil, err
	}
	var certs []*x509.Certificate
	for _, block := range blocks {
		if block.Type != "CERTIFICATE" {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d is damaged (%w); write the file again", len(certs)+1, err)
		}
		certs = append(certs, cert)
	}
	if len(certs) == 0 {
		return nil, errors.New("no certificate found; it must hold PEM blocks that start with -----BEGIN CERTIFICATE-----")
	}
	return certs, nil
}

func parseKey(text []byte) (crypto.Signer, error) {
	blocks, err := pemBlocks(text)
	if err != nil {
		return nil, err
	}
	for _, block := range blocks {
		if strings.HasSuffix(block.Type, "PRIVATE KEY") {
			return parseKeyBlock(block)
		}
	}
	return nil, errors.New("no private key found; it must hold a PKCS#8, PKCS#1 or SEC1 key as PEM")
}

func parseKeyBlock(block *pem.Block) (crypto.Signer, error) {
	var key any
	var err error
	switch {
	case block.Type == "ENCRYPTED PRIVATE KEY" || block.Headers["DEK-Info"] != "":
		return nil, errors.New("the private key is encrypted; decrypt it with `openssl pkey`")
	case block.Type == "RSA PRIVATE KEY":
		key, err = x509.ParsePKCS1PrivateKey(block.Bytes)
	case block.Type == "EC PRIVATE KEY":
		key, err = x509.ParseECPrivateKey(block.Bytes)
	default:
		key, err = x509.ParsePKCS8PrivateKey(block.Bytes)
	}
	signer, ok := key.(crypto.Signer)
	if err != nil || !ok {
		return nil, errors.New("the private key is damaged or of an unknown kind; it must be an ECDSA, RSA or Ed25519 key in PKCS#8, PKCS#1 or SEC1")
	}
	return signer, nil
}
