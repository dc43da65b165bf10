package authn

import (
	"crypto"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/go-jose/go-jose/v4"
)

const minRSABits = 2048

// errNoUsableKey marks a key set that was read in full, so unlike a failed fetch
// it withdraws the keys known before.
var errNoUsableKey = errors.New("no key in it can verify a token")

// keyIdentity tells a key from any other, even one published under the same ID.
type keyIdentity struct{ id, algorithm, thumbprint string }

type signingKey struct {
	keyIdentity
	public crypto.PublicKey
}

type signingKeys []signingKey

// parseJWKS keeps the keys that can verify a token. As RFC 7517 asks, it passes
// over the others, such as encryption keys and kinds that it does not know.
func parseJWKS(text []byte) (signingKeys, error) {
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := json.Unmarshal(text, &set); err != nil {
		return nil, fmt.Errorf(`not a JSON Web Key Set (%w); it must be {"keys": [...]}`, err)
	}
	if set.Keys == nil {
		return nil, errors.New(`not a JSON Web Key Set: it has no "keys" list`)
	}
	return usableKeys(set.Keys)
}

func usableKeys(list []json.RawMessage) (keys signingKeys, fault error) {
	for i, raw := range list {
		if key, err := parseJWK(raw); err == nil {
			keys = append(keys, key)
		} else if fault == nil {
			fault = fmt.Errorf("%w (key %d: %w); publish a public RSA, EC or Ed25519 signing key", errNoUsableKey, i+1, err)
		}
	}
	if len(keys) == 0 {
		return nil, fault
	}
	return keys, nil
}

func parseJWK(raw []byte) (signingKey, error) {
	var jwk jose.JSONWebKey
	if err := jwk.UnmarshalJSON(raw); err != nil {
		return signingKey{}, err
	}
	switch rsaKey, isRSA := jwk.Key.(*rsa.PublicKey); {
	case !jwk.IsPublic():
		return signingKey{}, errors.New("it is not a public key")
	case !agree(jwk.Use, "sig"):
		return signingKey{}, fmt.Errorf(`its use is %.40q, not "sig"`, jwk.Use)
	case jwk.Algorithm != "" && !slices.Contains(algorithms, jose.SignatureAlgorithm(jwk.Algorithm)):
		return signingKey{}, fmt.Errorf("its alg is %.40q, not one of %v", jwk.Algorithm, algorithms)
	case isRSA && rsaKey.N.BitLen() < minRSABits:
		return signingKey{}, fmt.Errorf("it has fewer than %d bits", minRSABits)
	}
	thumbprint, err := jwk.Thumbprint(crypto.SHA256)
	return signingKey{keyIdentity{jwk.KeyID, jwk.Algorithm, string(thumbprint)}, jwk.Key}, err
}

func (keys signingKeys) has(identity keyIdentity) bool {
	return slices.ContainsFunc(keys, func(k signingKey) bool { return k.keyIdentity == identity })
}

func (keys signingKeys) hasID(id string) bool {
	return id != "" && slices.ContainsFunc(keys, func(k signingKey) bool { return k.id == id })
}

func (keys signingKeys) signerOf(signed *jose.JSONWebSignature) (keyIdentity, bool) {
	header := signed.Signatures[0].Header
	for _, key := range keys {
		if !agree(key.id, header.KeyID) || !agree(key.algorithm, header.Algorithm) {
			continue
		}
		if _, err := signed.Verify(key.public); err == nil {
			return key.keyIdentity, true
		}
	}
	return keyIdentity{}, false
}

// agree compares two optional fields.
func agree(a, b string) bool { return a == "" || b == "" || a == b }
