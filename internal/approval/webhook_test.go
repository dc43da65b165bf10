package approval

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern/postern/internal/store/storetest"
)

const secret = "0123456789abcdef0123456789abcdef"

func secretFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestWebhookIsSignedAndOutlastsARestart(t *testing.T) {
	storetest.Run(t, func(t *testing.T, db *storetest.Database) {
		var up atomic.Bool
		var failures atomic.Int32
		var delivered atomic.Pointer[string]
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			mac := hmac.New(sha256.New, []byte(secret))
			mac.Write([]byte(r.Header.Get("webhook-id") + "." + r.Header.Get("webhook-timestamp") + "." + string(body)))
			if r.Header.Get("webhook-signature") != "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)) || r.URL.Path != "/" {
				t.Errorf("a post to %s with the headers %v", r.URL, r.Header)
			}
			if up.Load() {
				delivered.Store(new(string(body)))
				return
			}
			failures.Add(1)
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		}))
		t.Cleanup(server.Close)
		hook, err := NewWebhook(server.URL, secretFile(t, secret))
		must(t, err)
		g := newRig(t, db, Options{Webhook: hook})
		id := g.ask("agent", "refund", `{"shop":"a","amount":5,"card":"hunter2"}`)
		storetest.Eventually(t, "a post fails", func() bool { return failures.Load() > 0 })
		g.restart()
		up.Store(true)
		db.Advance(time.Minute)
		storetest.Eventually(t, "it is delivered", func() bool { return delivered.Load() != nil })
		if body := *delivered.Load(); !strings.Contains(body, id) || strings.Contains(body, "hunter2") || strings.Contains(body, "paid") {
			t.Errorf("got %s", body)
		}
	})
}

func TestWebhookSecretAsPeopleSaveIt(t *testing.T) {
	for _, text := range []string{"\ufeff" + secret + "\r\n", "whsec_" + base64.StdEncoding.EncodeToString([]byte(secret)) + "\n"} {
		got, err := (&Webhook{secretFile: secretFile(t, text)}).secret()
		must(t, err)
		equal(t, string(got), secret)
	}
	if _, err := NewWebhook("", secretFile(t, "short\n")); err == nil {
		t.Error("a short secret was accepted")
	}
}
