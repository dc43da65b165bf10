package authn

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
)

// algorithms are all asymmetric: a verifier never holds what could sign a token.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512,
	jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// verify does the whole check of a token that is not in the cache.
func (u *Users) verify(ctx context.Context, token, audienceOverride string) (*verifiedToken, error) {
	signed, c, err := parseToken(token)
	if err != nil {
		return nil, err
	}
	issuer, _ := c["iss"].(string)
	p := u.providers[issuer]
	if p == nil {
		return nil, invalidToken("its issuer %.200q is not among the policy's users", issuer)
	}
	entry := p.entryFor(c)
	signature := &signatureCheck{keys: entry.keys, signed: signed}
	id, err := oidc.NewVerifier(issuer, signature, &oidc.Config{
		ClientID:             cmp.Or(audienceOverride, entry.Audience),
		SupportedSigningAlgs: []string{signed.Signatures[0].Header.Algorithm}, // one of algorithms
		Now:                  u.now,
	}).Verify(ctx, token)
	if err != nil {
		return nil, cmp.Or(signature.err, explainClaims(err))
	}
	user, err := c.user(entry.Issuer, id.Expiry)
	if err != nil {
		return nil, err
	}
	return &verifiedToken{user: user, provider: p, keys: entry.keys, signedBy: signature.signedBy}, nil
}

// parseToken verifies nothing. It drops the parser's errors, which quote their input.
func parseToken(token string) (*jose.JSONWebSignature, claims, error) {
	signed, err := jose.ParseSignedCompact(token, algorithms)
	if errors.As(err, new(*jose.ErrUnexpectedSignatureAlgorithm)) {
		return nil, nil, invalidToken("it must be signed with one of %v", algorithms)
	} else if err != nil {
		return nil, nil, invalidToken("it is not a signed JWT; send the token alone, with no prefix")
	}
	c, err := parseClaims(signed.UnsafePayloadWithoutVerification())
	return signed, c, err
}

func explainClaims(err error) error {
	var expired *oidc.TokenExpiredError
	switch {
	case !errors.As(err, &expired):
		return invalidToken("%.300s", err)
	case expired.Expiry.IsZero():
		return invalidToken("it has no exp claim")
	}
	return invalidToken("it expired at %s; get a new one", expired.Expiry.UTC().Format(time.RFC3339))
}

// signatureCheck is the oidc.KeySet for one token. It keeps what go-oidc does
// not pass on: which key signed, or the error with its type.
type signatureCheck struct {
	keys     *keySet
	signed   *jose.JSONWebSignature
	signedBy keyIdentity
	err      error
}

func (s *signatureCheck) VerifySignature(ctx context.Context, _ string) ([]byte, error) {
	if s.signedBy, s.err = s.keys.signer(ctx, s.signed); s.err != nil {
		return nil, s.err
	}
	return s.signed.UnsafePayloadWithoutVerification(), nil
}
