package a2awire

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"maps"
	"slices"

	a2apb "github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"

	"github.com/postern/postern/pkg/policy"
)

var algorithms = []jose.SignatureAlgorithm{
	jose.ES256, jose.ES384, jose.ES512, jose.EdDSA, jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512,
}

// Signers are the keys whose signatures on a card hold. Anyone can make a key:
// whether one counts is for the policy to say.
type Signers []jose.JSONWebKey

// header is what a signature says of its key. None of it needs to be protected,
// since a key is trusted only by its hash or its certificate.
type header struct {
	JWK jose.JSONWebKey `json:"jwk"`
	X5C [][]byte        `json:"x5c"`
	JKU string          `json:"jku"`
}

func headers(s *a2apb.AgentCardSignature) (read []header) {
	protected, _ := base64.RawURLEncoding.DecodeString(s.GetProtected()) // if not, the signature fails
	unprotected, _ := FromProto(s.GetHeader())
	for _, text := range [][]byte{protected, unprotected} {
		var h header
		if json.Unmarshal(text, &h) == nil {
			read = append(read, h)
		}
	}
	return read
}

// KeySetURLs returns the "jku" of each signature that has one.
func (c *Card) KeySetURLs() (urls []string) {
	for _, s := range c.GetSignatures() {
		for _, h := range headers(s) {
			if h.JKU != "" && !slices.Contains(urls, h.JKU) {
				urls = append(urls, h.JKU)
			}
		}
	}
	return urls
}

// ChainKey returns the key of a chain's first certificate, together with the chain.
func ChainKey(chain []*x509.Certificate) jose.JSONWebKey {
	if len(chain) == 0 {
		return jose.JSONWebKey{}
	}
	return jose.JSONWebKey{Key: chain[0].PublicKey, Certificates: chain}
}

// Signers tries each signature with the keys in its own headers, and with the known ones.
func (c *Card) Signers(known ...jose.JSONWebKey) (signers Signers) {
	if len(c.GetSignatures()) == 0 {
		return nil
	}
	payloads := c.payloads()
	for _, s := range c.GetSignatures() {
		keys := slices.Clone(known)
		for _, h := range headers(s) {
			chain, _ := x509.ParseCertificates(slices.Concat(h.X5C...)) // a bad chain has no key
			keys = append(keys, h.JWK, ChainKey(chain))
		}
		for _, key := range keys {
			if key.IsPublic() && slices.ContainsFunc(payloads, func(payload []byte) bool { return holds(s, payload, key.Key) }) {
				signers = append(signers, key)
			}
		}
	}
	return signers
}

func holds(s *a2apb.AgentCardSignature, payload []byte, key any) bool {
	signed, err := jose.ParseDetached(s.GetProtected()+".."+s.GetSignature(), payload, algorithms)
	if err == nil {
		_, err = signed.Verify(key)
	}
	return err == nil
}

// payloads returns what may have been signed: the card as it is written, as by
// the Go SDK, or its known fields less those that are empty, as by Python's.
// Either covers all that is read from it.
func (c *Card) payloads() [][]byte {
	var written, known map[string]any
	normal, err := FromProto(c.AgentCard)
	if err != nil || json.Unmarshal(c.text, &written) != nil || json.Unmarshal(normal, &known) != nil {
		return nil
	}
	dropEmpty(known)
	return [][]byte{canonical(written), canonical(known)}
}

// canonical returns a card without its signatures in the form of RFC 8785.
func canonical(card map[string]any) []byte {
	delete(card, "signatures")
	text := jsontext.Value(Encode(card))
	_ = text.Canonicalize() // it is valid
	return text
}

// dropEmpty removes empty strings, lists and objects. It returns nil if nothing is left.
func dropEmpty(value any) any {
	size := 1
	switch v := value.(type) {
	case string:
		size = len(v)
	case []any:
		for i := range v {
			v[i] = dropEmpty(v[i])
		}
		v = slices.DeleteFunc(v, func(item any) bool { return item == nil })
		value, size = v, len(v)
	case map[string]any:
		for key := range v {
			v[key] = dropEmpty(v[key])
		}
		maps.DeleteFunc(v, func(_ string, member any) bool { return member == nil })
		size = len(v)
	}
	if size == 0 {
		return nil
	}
	return value
}

// Identities returns each signer's key hash and, if the key is that of an SVID
// that is valid now, its subject.
func (s Signers) Identities(bundles x509bundle.Source) []policy.Identity {
	identities := make([]policy.Identity, len(s))
	for i, key := range s {
		der, _ := x509.MarshalPKIXPublicKey(key.Key) // it has verified a signature
		sum := sha256.Sum256(der)
		identities[i].KeyHash = hex.EncodeToString(sum[:])
		if id, _, err := x509svid.Verify(key.Certificates, bundles); err == nil && bytes.Equal(der, key.Certificates[0].RawSubjectPublicKeyInfo) {
			identities[i].Subject = id.String()
		}
	}
	return identities
}
