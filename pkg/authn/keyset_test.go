package authn_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/pkg/authn"
)

func TestKeysRotate(t *testing.T) {
	t.Parallel()
	p := newIDP(t)
	if n := p.requests.Load(); n != 0 {
		t.Fatalf("%d requests before the first token", n)
	}
	old, next := p.token(p.key, nil), newJWK("second")
	p.accepts(old)
	p.publish(p.key, next)
	p.accepts(p.token(next, nil))
	p.accepts(old)

	p.publish(newJWK("first"), next) // the ID stays, but the key is gone
	p.pass(121 * time.Second)
	p.refuses(old, authn.ErrInvalidToken)
	p.accepts(p.token(next, nil))
}

func TestSteadyTrafficRefreshesKeysWithoutWaiting(t *testing.T) {
	t.Parallel()
	p := newIDP(t)
	p.configure(authn.Issuer{Issuer: p.url, Audience: "postern", JWKS: p.url + "/keys"})
	token := p.token(p.key, nil)
	p.accepts(token)
	release := make(chan struct{})
	p.answer(func(w http.ResponseWriter, _ *http.Request) {
		<-release
		fmt.Fprint(w, `{"keys": []}`)
	})
	p.pass(61 * time.Second)
	ended, cancel := context.WithCancel(t.Context())
	cancel() // a call that waited would fail
	_, err := p.users.Verify(ended, token, "")
	close(release)
	check(t, err)
	eventually(t, "the refresh withdraws the key", func() bool {
		_, err := p.users.Verify(t.Context(), token, "")
		return errors.Is(err, authn.ErrInvalidToken)
	})
}

func TestProviderOutage(t *testing.T) {
	t.Parallel()
	p := newIDP(t)
	p.goDown()
	p.refuses(p.token(p.key, nil), authn.ErrProviderUnreachable, p.url, "502")
	p.instead.Store(nil)
	p.accepts(p.token(p.key, nil))

	p.goDown()
	p.pass(23 * time.Hour)
	p.accepts(p.token(p.key, object{"sub": "new"}))
	p.refuses(p.token(newJWK("unknown"), nil), authn.ErrProviderUnreachable)
	p.refuses(p.token(newJWK("first"), nil), authn.ErrInvalidToken, "signature")
	p.pass(2 * time.Hour)
	p.refuses(p.token(p.key, nil), authn.ErrProviderUnreachable)
}

func TestUnknownKeysCauseFewFetches(t *testing.T) {
	t.Parallel()
	p := newIDP(t)
	start := time.Now()
	for i := range 200 {
		p.refuses(p.token(newJWK(fmt.Sprint(i)), nil), authn.ErrInvalidToken)
	}
	fetches := p.requests.Load() / 2 // discovery, then the keys
	if allowed := 5 + int64(time.Since(start)/(5*time.Second)); fetches > allowed {
		t.Errorf("%d fetches, want at most %d", fetches, allowed)
	}
	next := newJWK("second")
	p.publish(next)
	p.pass(5 * time.Second)
	p.accepts(p.token(next, nil))
}

func TestBadDiscoveryAnswers(t *testing.T) {
	t.Parallel()
	for cause, answer := range map[string]string{
		"did not match": `{"issuer": "URL/other", "jwks_uri": "URL/keys"}`,
		"is not a URL":  `{"issuer": "URL"}`,
		"is not https":  `{"issuer": "URL", "jwks_uri": "ftp://127.0.0.1/keys"}`,
		"too large":     strings.Repeat(" ", 5<<20),
	} {
		p := newIDP(t)
		p.answer(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, strings.ReplaceAll(answer, "URL", p.url)) })
		p.refuses(p.token(p.key, nil), authn.ErrProviderUnreachable, cause)
	}
}
