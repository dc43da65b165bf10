package credential

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/config"
)

type jwts struct{}

func (jwts) JWT(_ context.Context, audience string) (string, error) {
	return "svid-for-" + audience, nil
}

func authorization(h config.Header) (*Set, *observer.ObservedLogs) {
	core, logs := observer.New(zap.DebugLevel)
	return New(config.Upstream{Headers: map[string]config.Header{"authorization": h}}, jwts{}, zap.New(core)), logs
}

func value(t *testing.T, s *Set, c *call.Call) string {
	t.Helper()
	headers, err := s.Headers(t.Context(), c)
	if err != nil {
		t.Error(err)
	}
	return strings.Join(headers["authorization"], ",")
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it did not happen in time")
		}
	}
}

func wantUnsent(t *testing.T, s *Set, c *call.Call, code codes.Code) {
	t.Helper()
	_, err := s.Headers(t.Context(), c)
	if f, ok := errors.AsType[*call.Failure](err); !ok || !f.NotSent || f.Code != code {
		t.Errorf("got %#v, want an unsent %s", err, code)
	}
}

func TestEachSourceIsSentAndKeptSecret(t *testing.T) {
	t.Setenv("POSTERN_TEST_TOKEN", "from-env\n")
	for secret, h := range map[string]config.Header{
		"a-literal":      {Value: "Bearer a-literal"},
		"from-env":       {Env: "POSTERN_TEST_TOKEN", Prefix: "Bearer "},
		"svid-for-tools": {JWTSVID: "tools", Prefix: "Bearer "},
	} {
		s, _ := authorization(h)
		if got := value(t, s, &call.Call{}); got != "Bearer "+secret || s.vault.scrubString(secret) != mark {
			t.Errorf("sent %q, and scrubbed %q to %q", got, secret, s.vault.scrubString(secret))
		}
	}
}

func TestOnlyLiteralsThatLookSecretAreRemoved(t *testing.T) {
	s := New(config.Upstream{
		Headers: map[string]config.Header{
			"x-tenant": {Value: "production"}, "cookie": {Value: "lang=en; sid=0123456789"},
			"authorization": {Value: "Basic Ym9iOmxvbmctcGFzc3dvcmQ="},
		},
		Env: map[string]string{"GITHUB_TOKEN": "a-long-token", "TOKEN_FILE": "/etc/a-file", "DB": "postgres://bob:pw@db/shop"},
	}, nil, zap.NewNop())
	got := s.vault.scrubString("production en 0123456789 long-password a-long-token /etc/a-file bob:pw@db")
	if want := strings.ReplaceAll("production en X X X /etc/a-file bobXdb", "X", mark); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAFileIsFollowed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	s, logs := authorization(config.Header{File: path})
	wantUnsent(t, s, &call.Call{}, codes.Unavailable)
	for _, token := range []string{"token-1", "token-2"} {
		write(t, path, "\uFEFF"+token+"\r\n")
		eventually(t, func() bool { return value(t, s, &call.Call{}) == token })
	}
	write(t, path, "")
	eventually(t, func() bool {
		return value(t, s, &call.Call{}) == "token-2" && logs.FilterMessageSnippet("last value stays").Len() == 1
	})
	if got := s.vault.scrubString("token-1"); got != mark {
		t.Errorf("the earlier token became %q", got)
	}
	s, _ = authorization(config.Header{File: path})
	write(t, path, "two\nlines")
	wantUnsent(t, s, &call.Call{}, codes.Unavailable)
}

func forUser(token string) *call.Call {
	return &call.Call{Options: call.Options{UserToken: token}, Verified: &call.Verified{UserID: "someone"}}
}

// tokenEndpoint answers according to the subject token, and counts requests.
func tokenEndpoint(t *testing.T) (*Set, *observer.ObservedLogs, *atomic.Int32) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n, subject := requests.Add(1), r.FormValue("subject_token")
		id, secret, _ := r.BasicAuth()
		if got := fmt.Sprintln(id, secret, r.FormValue("grant_type"), r.FormValue("audience"), r.FormValue("scope")); got != "sidecar s3cret "+grantType+" crm a b\n" {
			t.Errorf("the endpoint got %s", got)
		}
		w.Header().Set("Content-Type", "application/json")
		switch subject {
		case "user-refused":
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(w, `{"error":"invalid_grant"}`)
		case "user-quoted":
			w.WriteHeader(http.StatusInternalServerError)
			fmt.Fprint(w, `{"error":"user-quoted","error_description":"user-quoted"}`)
		case "user-moved":
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		case "user-same":
			fmt.Fprint(w, `{"access_token":"user-same"}`)
		case "user-brief":
			fmt.Fprintf(w, `{"access_token":"token-%d","expires_in":1}`, n)
		default:
			fmt.Fprintf(w, `{"access_token":"token-%d","expires_in":3600}`, n)
		}
	}))
	t.Cleanup(server.Close)
	secret := filepath.Join(t.TempDir(), "secret")
	write(t, secret, "s3cret\n")
	s, logs := authorization(config.Header{TokenExchange: &config.TokenExchange{
		URL: server.URL, Audience: "crm", Scope: "a b", ClientID: "sidecar", ClientSecretFile: secret,
	}})
	return s, logs, &requests
}

func TestEachUserTokenIsExchangedOnceUntilItExpires(t *testing.T) {
	s, _, requests := tokenEndpoint(t)
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() {
			if got := value(t, s, forUser("ann")); got != "token-1" {
				t.Errorf("ann got %q", got)
			}
		})
	}
	wg.Wait()
	if bob, nobody := value(t, s, forUser("bob")), value(t, s, &call.Call{}); bob != "token-2" || nobody != "" || requests.Load() != 2 {
		t.Errorf("bob got %q and a listing %q, after %d requests", bob, nobody, requests.Load())
	}
	first := value(t, s, forUser("user-brief"))
	eventually(t, func() bool { return value(t, s, forUser("user-brief")) != first })
}

func TestAFailedExchangeSendsNothingAndLogsNoToken(t *testing.T) {
	s, logs, requests := tokenEndpoint(t)
	for token, code := range map[string]codes.Code{
		"": codes.Unauthenticated, "user-refused": codes.Unauthenticated,
		"user-quoted": codes.Unavailable, "user-moved": codes.Unavailable, "user-same": codes.Unavailable,
	} {
		wantUnsent(t, s, forUser(token), code)
	}
	if logged := fmt.Sprint(logs.All()); requests.Load() != 4 || logs.Len() != 3 || strings.Contains(logged, "user-") {
		t.Errorf("%d requests; logged %s", requests.Load(), logged)
	}
}
