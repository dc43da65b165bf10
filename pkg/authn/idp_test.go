package authn_test

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/postern/postern/pkg/authn"
)

// idp is an OIDC provider on loopback, with a verifier whose clock the test moves.
type idp struct {
	*testing.T
	url      string
	key      jose.JSONWebKey
	jwks     atomic.Pointer[[]byte]
	instead  atomic.Pointer[http.HandlerFunc]
	requests atomic.Int64
	ahead    atomic.Int64
	users    *authn.Users
}

func newIDP(t *testing.T) *idp {
	p := &idp{T: t, key: newJWK("first")}
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	p.url = server.URL
	p.publish(p.key)
	p.users = must(authn.NewUsers(nil, nil))
	p.users.SetClock(func() time.Time { return time.Now().Add(time.Duration(p.ahead.Load())) })
	p.configure(p.issuer())
	return p
}

func (p *idp) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.requests.Add(1)
	switch instead := p.instead.Load(); {
	case instead != nil:
		(*instead)(w, r)
	case r.URL.Path == "/keys":
		_, _ = w.Write(*p.jwks.Load())
	default:
		fmt.Fprintf(w, `{"issuer": %q, "jwks_uri": %q}`, p.url, p.url+"/keys")
	}
}

func (p *idp) issuer() authn.Issuer {
	return authn.Issuer{Issuer: p.url, Audience: "postern", RolesClaim: "roles", PortalClaim: "portal"}
}

func (p *idp) configure(issuers ...authn.Issuer) { p.users = must(p.users.Reconfigure(issuers)) }
func (p *idp) pass(d time.Duration)              { p.ahead.Add(int64(d)) }
func (p *idp) answer(h http.HandlerFunc)         { p.instead.Store(&h) }

func (p *idp) goDown() {
	p.answer(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
}

func (p *idp) publish(keys ...jose.JSONWebKey) {
	public := []any{map[string]string{"kty": "not-invented-yet"}}
	for _, key := range keys {
		public = append(public, key.Public())
	}
	p.jwks.Store(new(must(json.Marshal(map[string]any{"keys": public}))))
}

func newJWK(id string) jose.JSONWebKey {
	_, key, _ := ed25519.GenerateKey(nil)
	return jose.JSONWebKey{Key: key, KeyID: id, Algorithm: "EdDSA"}
}

type object = map[string]any

// token signs valid claims with changes made to them; nil removes a claim.
func (p *idp) token(key jose.JSONWebKey, changes object) string {
	claims := object{"iss": p.url, "aud": "postern", "sub": "u-1", "exp": time.Now().Add(100 * time.Hour).Unix()}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	return sign(key, must(json.Marshal(claims)))
}

func sign(key jose.JSONWebKey, payload []byte) string {
	signer := must(jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(key.Algorithm), Key: key}, nil))
	return must(must(signer.Sign(payload)).CompactSerialize())
}

func (p *idp) accepts(token string) authn.User {
	p.Helper()
	user, err := p.users.Verify(p.Context(), token, "")
	check(p, err)
	return user
}

func (p *idp) refuses(token string, kind error, parts ...string) {
	p.Helper()
	user, err := p.users.Verify(p.Context(), token, "")
	if !errors.Is(err, kind) || user.ID != "" {
		p.Fatalf("got user %q and error %v, want %v with %q", user.ID, err, kind, parts)
	}
	wantError(p, err, parts...)
	for part := range strings.SplitSeq(token, ".") {
		if len(part) > 8 && strings.Contains(err.Error(), part) {
			p.Fatalf("the error quotes the token: %v", err)
		}
	}
}
