package devca

import (
	"cmp"
	"crypto"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"time"

	"github.com/go-jose/go-jose/v4"
)

// What a [Token] has where it says nothing.
const (
	DefaultIssuer   = "https://login.example"
	DefaultAudience = "postern"
	DefaultTokenTTL = time.Hour
)

// Token describes an end user's token. Only User is required.
type Token struct {
	User     string
	Issuer   string
	Audience string
	Roles    []string       // the claim "roles"
	Portal   string         // the claim "portal"
	Claims   map[string]any // further claims, which replace any of the same name
	TTL      time.Duration  // negative for a token that has expired
}

// Token signs an OIDC token that [CA.JWKSFile] verifies.
func (ca *CA) Token(t Token) (string, error) {
	if t.User == "" {
		return "", errors.New("a token needs a user")
	}
	s, err := loadState(ca.dir)
	if err != nil {
		return "", err
	}
	key, err := s.tokenKey()
	if err != nil {
		return "", err
	}
	return signJWT(key, t.claims())
}

func (t Token) claims() map[string]any {
	claims := map[string]any{
		"sub": t.User,
		"iss": cmp.Or(t.Issuer, DefaultIssuer),
		"aud": cmp.Or(t.Audience, DefaultAudience),
		"iat": time.Now().Unix(),
		"exp": expiryAfter(cmp.Or(t.TTL, DefaultTokenTTL)).Unix(),
	}
	if len(t.Roles) > 0 {
		claims["roles"] = t.Roles
	}
	if t.Portal != "" {
		claims["portal"] = t.Portal
	}
	maps.Copy(claims, t.Claims)
	return claims
}

func signJWT(key jose.JSONWebKey, claims map[string]any) (string, error) {
	payload, err := json.Marshal(claims)
	if err != nil {
		return "", err
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: key}, new(jose.SignerOptions).WithType("JWT"))
	if err != nil {
		return "", err
	}
	signed, err := signer.Sign(payload)
	if err != nil {
		return "", err
	}
	return signed.CompactSerialize()
}

func (s *state) tokenKey() (jose.JSONWebKey, error) {
	private, err := x509.ParsePKCS8PrivateKey(s.TokenKey)
	if err != nil {
		return jose.JSONWebKey{}, fmt.Errorf("the CA's token key is damaged: %w", err)
	}
	key := jose.JSONWebKey{Key: private, Algorithm: string(jose.ES256), Use: "sig"}
	thumbprint, err := key.Thumbprint(crypto.SHA256)
	key.KeyID = base64.RawURLEncoding.EncodeToString(thumbprint)
	return key, err
}

func (s *state) writeJWKS(dir *os.Root) error {
	key, err := s.tokenKey()
	if err != nil {
		return err
	}
	text, err := json.MarshalIndent(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{key.Public()}}, "", "  ")
	if err != nil {
		return err
	}
	return replaceFile(dir, jwksFile, append(text, '\n'), 0o644)
}
