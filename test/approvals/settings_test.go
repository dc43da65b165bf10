package approvals_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
)

func TestWebhookAndCapsFromSettings(t *testing.T) {
	t.Parallel()
	posts := make(chan string, 10)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		posts <- r.Header.Get("webhook-signature") + string(body)
	}))
	t.Cleanup(hook.Close)
	w, secret := &world{t: t, Bed: testbed.New(t, shopPolicy)}, filepath.Join(t.TempDir(), "secret")
	testbed.Must(t, os.WriteFile(secret, []byte(strings.Repeat("s", 32)), 0o600))
	tools := w.Tools(testbed.Echo("pay")...)
	spec := fleet.Service("shop", tools.Upstream())
	spec.Serve["webhook"], spec.Serve["approvals"] = fleet.Settings{"url": hook.URL, "secret_file": secret}, fleet.Settings{"max_pending": 1}
	clerk := w.as("clerk", w.Start(spec))

	id := clerk.ask("shop/pay", `{}`)
	w.contains(<-posts, "v1,", id)
	equal(t, outcome(clerk.call("shop/pay", `{"n":2}`)), "RATE_LIMITED")
	tools.Saw(0)
}
