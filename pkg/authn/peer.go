package authn

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"sync/atomic"
	"time"
)

// Peer is a workload whose SVID has been verified. Only successful verification
// constructs one. Its methods are safe for concurrent use.
type Peer struct {
	subject string
	keyHash string
	chain   []*x509.Certificate
	source  *Source
	verdict atomic.Pointer[verdict]
}

// verify makes a Peer of chain if that is a valid SVID of a trusted domain.
func (s *Source) verify(chain []*x509.Certificate) (*Peer, error) {
	id, err := leafID(chain)
	if err != nil {
		return nil, err
	}
	v := judge(chain, s.bundles.Load())
	if v.err != nil {
		return nil, v.err
	}
	p := &Peer{subject: id.String(), keyHash: KeyHash(chain[0]), chain: chain, source: s}
	p.verdict.Store(v)
	return p, nil
}

// KeyHash returns the SHA-256 of the certificate's DER SubjectPublicKeyInfo in
// lower-case hex, the form that a policy's revoked_keys lists.
func KeyHash(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.RawSubjectPublicKeyInfo)
	return hex.EncodeToString(sum[:])
}

// Subject returns the peer's SPIFFE ID.
func (p *Peer) Subject() string { return p.subject }

// KeyHash returns the [KeyHash] of the peer's leaf certificate.
func (p *Peer) KeyHash() string { return p.keyHash }

// Chain returns the certificates that the peer presented, leaf first. The
// caller must not modify them.
func (p *Peer) Chain() []*x509.Certificate { return p.chain }

// NotBefore returns the earliest time at which the whole chain is valid.
func (p *Peer) NotBefore() time.Time { return p.verdict.Load().notBefore }

// NotAfter returns the earliest expiry in the chain, its root included.
func (p *Peer) NotAfter() time.Time { return p.verdict.Load().notAfter }

// Valid returns nil if the peer's chain is valid at now and still leads to a
// root in its trust domain's bundle. Otherwise the error wraps [ErrExpired],
// [ErrNotYetValid] or [ErrUntrusted].
//
// TLS checks a certificate only in the handshake, so call Valid for each
// request. It verifies signatures again only after the bundles have changed,
// and otherwise neither locks nor allocates.
func (p *Peer) Valid(now time.Time) error {
	v := p.verdict.Load()
	if bundles := p.source.bundles.Load(); bundles != v.bundles {
		v = judge(p.chain, bundles)
		p.verdict.Store(v)
	}
	if v.err != nil {
		return v.err
	}
	return v.check(p.subject, now)
}
