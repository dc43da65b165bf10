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
	var keys signingKeys
	for _, raw := range set.Keys {
		if key, ok := parseJWK(raw); ok {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

func parseJWK(raw []byte) (signingKey, bool) {
	var jwk jose.JSONWebKey
	if jwk.UnmarshalJSON(raw) != nil || !jwk.IsPublic() || jwk.Use != "" && jwk.Use != "sig" {
		return signingKey{}, false
	}
	if key, ok := jwk.Key.(*rsa.PublicKey); ok && key.N.BitLen() < minRSABits {
		return signingKey{}, false
	}
	thumbprint, err := jwk.Thumbprint(crypto.SHA256)
	return signingKey{keyIdentity{jwk.KeyID, jwk.Algorithm, string(thumbprint)}, jwk.Key}, err == nil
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
