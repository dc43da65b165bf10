package audit

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"slices"
	"time"
)

// seal is the data of a checkpoint.
type seal struct {
	// Certificates is the signer's chain, leaf first. It is left out when the
	// previous checkpoint in the same segment has the same signer.
	Certificates [][]byte `json:"certificates,omitempty"`
	Signature    []byte   `json:"signature"`
}

// checkpointMessage is what a checkpoint with this time signs, after the record before.
func checkpointMessage(log string, before link, at []byte) []byte {
	return fmt.Appendf(nil, "postern audit v1 checkpoint\n%s\n%d\n%s\n%s\n", log, before.sequence, before.hash, at)
}

// headMessage is what the head file signs.
func headMessage(r Receipt) []byte {
	return fmt.Appendf(nil, "postern audit v1 head\n%s\n%d\n%s\n", r.Log, r.Sequence, r.Hash)
}

func algorithmFor(key crypto.PublicKey) x509.SignatureAlgorithm {
	switch key.(type) {
	case *ecdsa.PublicKey:
		return x509.ECDSAWithSHA256
	case *rsa.PublicKey:
		return x509.SHA256WithRSA
	case ed25519.PublicKey:
		return x509.PureEd25519
	}
	return x509.UnknownSignatureAlgorithm
}

func sign(key crypto.Signer, message []byte) ([]byte, error) {
	if algorithmFor(key.Public()) == x509.PureEd25519 {
		return key.Sign(rand.Reader, message, crypto.Hash(0))
	}
	sum := sha256.Sum256(message)
	return key.Sign(rand.Reader, sum[:], crypto.SHA256)
}

func checkSignature(signer *x509.Certificate, message, signature []byte) error {
	return signer.CheckSignature(algorithmFor(signer.PublicKey), message, signature)
}

// validAt reports whether every certificate of a chain is within its dates.
func validAt(chain []*x509.Certificate, at time.Time) bool {
	return !slices.ContainsFunc(chain, func(c *x509.Certificate) bool { return at.Before(c.NotBefore) || at.After(c.NotAfter) })
}
