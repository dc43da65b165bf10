package authn_test

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/authn/authntest"
	"github.com/postern/postern/pkg/authn/devca"
)

func TestClaimsBecomeAUser(t *testing.T) {
	t.Parallel()
	p := newIDP(t)
	p.configure(authn.Issuer{
		Issuer: p.url, Audience: "postern", RolesClaim: "realm_access.roles", PortalClaim: "https://example.com/portal",
		ScopeClaims: map[string]string{"shop": "https://example.com/app.shops", "region": "region", "absent": "no.such"},
	})
	user := p.accepts(p.token(p.key, object{
		"aud": []string{"account", "postern"}, "exp": 4102444800, "region": "*", "n": 9007199254740993,
		"realm_access":               object{"roles": []string{"clerk", "lead"}},
		"https://example.com/portal": "api",
		"https://example.com/app":    object{"shops": []any{"s-1", 9007199254740993}},
	}))
	want := authn.User{
		Issuer: p.url, ID: "u-1", Roles: []string{"clerk", "lead"}, Portal: "api", Claims: user.Claims, Expiry: time.Unix(4102444800, 0),
		Scope: map[string][]string{"shop": {"s-1", "9007199254740993"}, "region": {"*"}},
	}
	if !reflect.DeepEqual(user, want) || user.Claims["n"] != json.Number("9007199254740993") {
		t.Errorf("got  %+v\nwant %+v", user, want)
	}
	p.refuses(p.token(p.key, object{"realm_access.roles": "admin", "realm_access": object{"roles": "clerk"}}), authn.ErrInvalidToken, "more than one")
}

func TestBadTokensAreRefused(t *testing.T) {
	t.Parallel()
	p := newIDP(t)
	good := strings.Split(p.token(p.key, nil), ".")
	other := strings.Split(p.token(p.key, object{"sub": "u-2"}), ".")
	secret := jose.JSONWebKey{Key: []byte(strings.Repeat("k", 32)), KeyID: "first", Algorithm: "HS256"}
	for _, c := range []struct{ token, cause string }{
		{"", "not a signed JWT"},
		{"Bearer " + p.token(p.key, nil), "no prefix"},
		{p.token(p.key, object{"pad": strings.Repeat("x", authn.MaxTokenBytes)}), "over the limit"},
		{good[0] + "." + other[1] + "." + good[2], "signature is wrong"},
		{base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + good[1] + ".", "must be signed with"},
		{p.token(secret, nil), "must be signed with"},
		{p.token(newJWK("first"), nil), "signature is wrong"},
		{p.token(newJWK("other"), nil), "none of the issuer's"},
		{p.token(p.key, object{"iss": p.url + "/"}), "not among the policy's users"},
		{p.token(p.key, object{"aud": "billing"}), "expected audience"},
		{p.token(p.key, object{"aud": nil}), "expected audience"},
		{p.token(p.key, object{"aud": nil, "AUD": "postern"}), "could be taken for"},
		{p.token(p.key, object{"exp": 1}), "expired at"},
		{p.token(p.key, object{"exp": nil}), "no exp claim"},
		{p.token(p.key, object{"nbf": time.Now().Add(time.Hour).Unix()}), "not before"},
		{p.token(p.key, object{"sub": nil}), "no sub claim"},
		{p.token(p.key, object{"roles": object{"admin": true}}), `"roles" must be a string`},
		{p.token(p.key, object{"roles": []any{"clerk", 1.5}}), `"roles" must be a string`},
		{p.token(p.key, object{"portal": []string{"api", "kiosk"}}), "one value"},
		{sign(p.key, []byte(`{"sub":"a","sub":"b"}`)), "distinct names"},
		{sign(p.key, []byte(`null`)), "not among"},
	} {
		p.refuses(c.token, authn.ErrInvalidToken, c.cause)
	}
}

func TestOnlyFitKeysVerify(t *testing.T) {
	t.Parallel()
	p := newIDP(t)
	strong := jose.JSONWebKey{Key: must(rsa.GenerateKey(rand.Reader, 2048)), KeyID: "strong", Algorithm: "RS256"}
	weak := jose.JSONWebKey{Key: must(rsa.GenerateKey(rand.Reader, 1024)), KeyID: "weak", Algorithm: "RS256"}
	encryption := newJWK("encryption")
	encryption.Use = "enc"
	p.publish(strong, weak, encryption)
	p.accepts(p.token(strong, nil))
	strong.KeyID = ""
	p.accepts(p.token(strong, nil))
	strong.Algorithm = "PS256"
	for _, key := range []jose.JSONWebKey{strong, weak, encryption} {
		p.refuses(p.token(key, nil), authn.ErrInvalidToken)
	}
	strong.Algorithm = "RS256"
	p.publish(weak)
	p.pass(time.Hour)
	p.refuses(p.token(strong, nil), authn.ErrProviderUnreachable, p.url+"/keys", "no key in it can verify a token")
}

func TestOneIssuerCannotSignForAnother(t *testing.T) {
	t.Parallel()
	a, b := newIDP(t), newIDP(t)
	a.configure(a.issuer(), b.issuer())
	if user := a.accepts(b.token(b.key, nil)); user.Issuer != b.url {
		t.Errorf("issuer %s, want %s", user.Issuer, b.url)
	}
	a.refuses(a.token(b.key, nil), authn.ErrInvalidToken, "signature")
}

func TestEachAudienceHasItsOwnClaims(t *testing.T) {
	t.Parallel()
	p := newIDP(t)
	p.configure(p.issuer(), authn.Issuer{Issuer: p.url, Audience: "mobile", RolesClaim: "groups"})
	for audience, want := range map[string]string{"postern": "r", "mobile": "g"} {
		if user := p.accepts(p.token(p.key, object{"aud": audience, "roles": "r", "groups": "g"})); !slices.Equal(user.Roles, []string{want}) {
			t.Errorf("%s: roles %v, want %s", audience, user.Roles, want)
		}
	}
}

func TestAudienceOverrideReplacesTheAudience(t *testing.T) {
	t.Parallel()
	p := newIDP(t)
	forCalls, forConsole := p.token(p.key, nil), p.token(p.key, object{"aud": "console"})
	p.accepts(forCalls)
	_, err := p.users.Verify(t.Context(), forCalls, "console")
	wantError(t, err, "expected audience")
	_, err = p.users.Verify(t.Context(), forConsole, "console")
	check(t, err)
	p.refuses(forConsole, authn.ErrInvalidToken, "expected audience")
}

func sameClaims(a, b authn.User) bool {
	return reflect.ValueOf(a.Claims).Pointer() == reflect.ValueOf(b.Claims).Pointer()
}

func TestATokenIsVerifiedOnceUntilItExpires(t *testing.T) {
	t.Parallel()
	p := newIDP(t)
	token := p.token(p.key, nil)
	if first := p.accepts(token); !sameClaims(first, p.accepts(token)) {
		t.Error("the token was parsed twice")
	}
	p.pass(101 * time.Hour)
	p.refuses(token, authn.ErrInvalidToken, "expired")
}

func TestConcurrentUsersStayApartInABoundedCache(t *testing.T) {
	t.Parallel()
	p := newIDP(t)
	var group sync.WaitGroup
	for worker := range 8 {
		group.Go(func() {
			for i := range authn.CacheSize/8 + 5 {
				id := fmt.Sprint("u-", worker, "-", i)
				if user, err := p.users.Verify(t.Context(), p.token(p.key, object{"sub": id}), ""); user.ID != id {
					t.Errorf("got %q and %v, want %s", user.ID, err, id)
				}
			}
		})
	}
	group.Wait()
	if n := p.users.CachedTokens(); n != authn.CacheSize {
		t.Errorf("%d tokens are cached, want %d", n, authn.CacheSize)
	}
}

func TestReconfiguringKeepsOnlyWhatIsUnchanged(t *testing.T) {
	t.Parallel()
	p := newIDP(t)
	token := p.token(p.key, object{"roles": "r", "groups": "g"})
	first := p.accepts(token)
	p.goDown()

	p.configure(newIDP(t).issuer(), p.issuer())
	if !sameClaims(first, p.accepts(token)) {
		t.Error("the token of an unchanged issuer was parsed again")
	}
	changed := p.issuer()
	changed.RolesClaim = "groups"
	p.configure(changed)
	if roles := p.accepts(token).Roles; !slices.Equal(roles, []string{"g"}) {
		t.Errorf("roles %v are not from the new claim", roles)
	}
	changed.Audience = "other"
	p.configure(changed)
	p.refuses(token, authn.ErrInvalidToken, "expected audience")
	p.configure()
	p.refuses(token, authn.ErrInvalidToken, "not among")
}

func TestBadIssuerSettings(t *testing.T) {
	t.Parallel()
	good := authn.Issuer{Issuer: "https://login.example", Audience: "a"}
	for cause, issuers := range map[string][]authn.Issuer{
		"issuer is missing":           {{Audience: "a"}},
		"audience is missing":         {{Issuer: good.Issuer}},
		"is not a URL":                {{Issuer: "login.example", Audience: "a"}},
		"login.example is not https":  {{Issuer: "http://login.example", Audience: "a"}},
		"localhost.example/k is not ": {{Issuer: good.Issuer, Audience: "a", JWKS: "http://localhost.example/k"}},
		"has user info":               {{Issuer: good.Issuer, Audience: "a", JWKS: "https://me@login.example/k"}},
		"listed twice":                {good, good},
	} {
		_, err := authn.NewUsers(issuers, nil)
		wantError(t, err, cause)
	}
}

func devUsers(ca *devca.CA) *authn.Users {
	return must(authn.NewUsers([]authn.Issuer{{
		Issuer: devca.DefaultIssuer, Audience: devca.DefaultAudience, JWKS: ca.JWKSFile(),
		RolesClaim: "roles", PortalClaim: "portal", ScopeClaims: map[string]string{"region": "regions"},
	}}, nil))
}

func TestDevelopmentTokensAndAChangingKeyFile(t *testing.T) {
	t.Parallel()
	ca := authntest.NewCA(t, "example.org")
	write(t, ca.JWKSFile(), []byte("\ufeff"), read(ca.JWKSFile()))
	users := devUsers(ca)
	token := must(ca.Token(devca.Token{User: "u-1", Roles: []string{"technician"}, Portal: "api", Claims: object{"regions": []string{"east-1"}}}))
	user := must(users.Verify(t.Context(), token, ""))
	if got := fmt.Sprintf("%s %s %s %s", user.ID, user.Roles, user.Portal, user.Scope); got != "u-1 [technician] api map[region:[east-1]]" {
		t.Errorf("got %s", got)
	}
	write(t, ca.JWKSFile(), []byte(`{"keys": []}`))
	eventually(t, "the withdrawn key stops working", func() bool {
		_, err := users.Verify(t.Context(), token, "")
		return err != nil
	})
	write(t, ca.JWKSFile(), []byte(`{"kty": "EC"}`))
	_, err := devUsers(ca).Verify(t.Context(), token, "")
	wantError(t, err, ca.JWKSFile(), `no "keys" list`)
}

func BenchmarkVerifyCachedToken(b *testing.B) {
	ca := authntest.NewCA(b, "example.org")
	users, token, ctx := devUsers(ca), must(ca.Token(devca.Token{User: "u-1"})), b.Context()
	b.ReportAllocs()
	for b.Loop() {
		must(users.Verify(ctx, token, ""))
	}
}
