package console_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/authn/devca"
	"github.com/postern/postern/test/console/scene"
)

// team is a console behind an https proxy, and a provider that signs whatever token it is told to.
// test/interop/console has a real provider.
type team struct {
	*scene.Scene
	t     *testing.T
	proxy *httptest.Server
	next  atomic.Pointer[devca.Token]
}

func newTeam(t *testing.T) *team {
	s := &team{Scene: scene.New(t), t: t}
	listener, err := net.Listen("tcp", s.Address("provider"))
	testbed.Must(t, err)
	provider := &httptest.Server{Listener: listener, Config: &http.Server{Handler: s.provider()}}
	provider.Start()
	t.Cleanup(provider.Close)
	s.proxy = httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.Address("console")}))
	t.Cleanup(s.proxy.Close)
	s.Console("portal", "--listen", s.Address("console"), "--url", s.proxy.URL, "--behind-proxy", "--oidc-issuer", s.Issuer, "--oidc-client-id", "console")()
	return s
}

func (s *team) provider() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"issuer":%q,"authorization_endpoint":"%[1]s/auth","token_endpoint":"%[1]s/token","jwks_uri":"%[1]s/keys",
			"id_token_signing_alg_values_supported":["ES256"]}`, s.Issuer)
	})
	mux.HandleFunc("/keys", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, s.CA.JWKSFile()) })
	mux.HandleFunc("/auth", func(w http.ResponseWriter, r *http.Request) {
		answer := url.Values{"state": {r.FormValue("state")}, "code": {r.FormValue("nonce") + " " + r.FormValue("code_challenge")}}
		http.Redirect(w, r, r.FormValue("redirect_uri")+"?"+answer.Encode(), http.StatusFound)
	})
	mux.HandleFunc("/token", func(w http.ResponseWriter, r *http.Request) {
		nonce, challenge, _ := strings.Cut(r.FormValue("code"), " ")
		token := *s.next.Load()
		if token.Claims["nonce"] == nil {
			token.Claims["nonce"] = nonce
		}
		signed, err := s.CA.Token(token)
		if err != nil || challenge != oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) {
			w.WriteHeader(http.StatusBadRequest)
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"unused","id_token":%q}`, signed)
	})
	return mux
}

func (s *team) browser() *browser {
	b := newBrowser(s.t)
	b.Transport = s.proxy.Client().Transport
	b.at, _ = url.Parse(s.proxy.URL)
	return b
}

func (s *team) signIn(next string, change func(*devca.Token)) (*browser, page) {
	token := &devca.Token{User: "mei", Issuer: s.Issuer, Audience: "console", Roles: []string{"finance"}, Claims: map[string]any{"shops": []string{"north"}}}
	change(token)
	s.next.Store(token)
	b := s.browser()
	return b, b.get("/login?next=" + url.QueryEscape(next))
}

func TestATeamsConsoleActsOnlyAsEachUser(t *testing.T) {
	s := newTeam(t)
	north, south := s.Ask(refund("north", 901)), s.Ask(refund("south", 902))
	s.browser().get("/inbox?id=" + north).is(http.StatusUnauthorized).link("/login?next=%2finbox%3fid%3d" + north)

	mei, shown := s.signIn("/inbox?id="+north, func(*devca.Token) {})
	shown.is(http.StatusOK).says("mei", "amount 901").lacks(south, "eyJ")
	if cookies := mei.Jar.Cookies(mei.at); len(cookies) != 1 || cookies[0].Name != "__Host-postern" {
		t.Errorf("the cookies are %v", cookies)
	}
	mei.post("judge", shown.form("verdict", "approve", "id", south)).is(http.StatusNotFound)
	mei.get("activity").says("You are not an auditor of inventory, refunds").lacks("large-refund")
	mei.get("access").lacks("issue_refund")
	mei.post("judge", shown.form("verdict", "approve")).says("mei approved")
	resumed(t, s.Scene, north, `"allow"`)
	resumed(t, s.Scene, south, `"ask"`)
	refunded(t, s.Scene, refund("north", 901))

	auditor, shown := s.signIn("//elsewhere.invalid/inbox", func(token *devca.Token) { token.Roles = []string{"auditor"} })
	shown.says("Nothing is waiting")
	auditor.until("activity", "#mei").says("901").lacks("south")
}

func TestSigningInFailsOrEndsWithTheToken(t *testing.T) {
	s := newTeam(t)
	for want, change := range map[string]func(*devca.Token){
		"audience":        func(token *devca.Token) { token.Audience = "agents" },
		"expired":         func(token *devca.Token) { token.TTL = -time.Hour },
		"another sign-in": func(token *devca.Token) { token.Claims["nonce"] = "old" },
	} {
		b, shown := s.signIn("", change)
		shown.is(http.StatusUnauthorized).says(want)
		b.get("inbox").is(http.StatusUnauthorized)
	}
	s.browser().get("/callback?code=x&state=").is(http.StatusUnauthorized).says("not begun in this browser")
	s.browser().get("/enter?code=").is(http.StatusUnauthorized)

	var b *browser
	testbed.Eventually(t, "a short token signs in", func() bool {
		var shown page
		b, shown = s.signIn("", func(token *devca.Token) { token.TTL = 2 * time.Second })
		return shown.StatusCode == http.StatusOK
	})
	testbed.Eventually(t, "the session ends", func() bool { return b.get("inbox").StatusCode == http.StatusUnauthorized })
}

func TestOnePersonCannotUseUpTheConsole(t *testing.T) {
	s := newTeam(t)
	as := func(user string) *browser {
		b, _ := s.signIn("", func(token *devca.Token) { token.User = user })
		return b
	}
	mei, first := as("mei"), as("busy")
	var busy *browser
	for range 16 {
		busy = as("busy")
	}
	first.get("inbox").is(http.StatusUnauthorized)
	another := as("busy")

	var hangUps []func() error
	testbed.Eventually(t, "a stream is refused", func() bool {
		stream, err := busy.Do(busy.request(http.MethodGet, "events", nil)) //nolint:bodyclose // by hangUps
		testbed.Must(t, err)
		hangUps = append(hangUps, stream.Body.Close)
		return stream.StatusCode == http.StatusTooManyRequests
	})
	another.get("inbox").is(http.StatusTooManyRequests)
	mei.get("inbox").is(http.StatusOK)
	for _, hangUp := range hangUps {
		testbed.Must(t, hangUp())
	}
	another.until("inbox", "Nothing is waiting")
}
