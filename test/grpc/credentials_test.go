package grpc_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/authn/devca"
)

func TestACredentialReachesTheServerAndNobodyElse(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	testbed.Must(t, os.WriteFile(path, []byte("hunter2-first\n"), 0o600))
	s := newShop(t).start(t, fleet.Settings{"headers": fleet.Settings{"x-api-key": fleet.Settings{"file": path}}})
	sent := func() string {
		s.does(echo)
		s.call(t, "Get", order(``), "x-api-key", "the caller's").is(t, order(``))
		return strings.Join(s.saw(t, 1)[0].headers["x-api-key"], ",")
	}
	if got := sent(); got != "hunter2-first" {
		t.Errorf("the server got %q", got)
	}
	testbed.Must(t, os.WriteFile(path, []byte("hunter2-second\n"), 0o600))
	testbed.Eventually(t, "the new key is sent", func() bool { return sent() == "hunter2-second" })

	s.does(says("hunter2-first hunter2-second", 2, codes.Unauthenticated))
	a := s.call(t, "Watch", order(``))
	everything := fmt.Sprint(a, s.agent.Log(), s.service.Log(), s.service.Records(audit.KindOutcome))
	if strings.Contains(everything, "hunter2") || len(a.responses) != 2 || !strings.Contains(a.err.Error(), "[REDACTED:credential]") {
		t.Errorf("got %s", everything)
	}
}

func TestTheServerSeesTheUserByAnExchangedToken(t *testing.T) {
	s := newShop(t)
	token := must(s.CA.Token(devca.Token{User: "ann", Roles: []string{"clerk"}}))
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("subject_token") != token {
			t.Error("the provider did not get the user's token")
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token":"for-ann-at-shop","expires_in":600}`)
	}))
	defer provider.Close()
	s.start(t, fleet.Settings{"headers": fleet.Settings{"authorization": fleet.Settings{"token_exchange": fleet.Settings{"url": provider.URL}}}})
	ctx := metadata.AppendToOutgoingContext(t.Context(), "postern-user-token", token)
	finish(open(ctx, s.Agent("portal").Conn, "Get"), order(`note: "for-ann-at-shop"`)).is(t, order(`note: "[REDACTED:credential]"`))
	s.call(t, "Get", order(``)).is(t, order(``))
	visits := s.saw(t, 2)
	if h := visits[0].headers; fmt.Sprint(h["authorization"], h["postern-user"]) != "[Bearer for-ann-at-shop] [ann]" || strings.Contains(fmt.Sprint(h), token) {
		t.Errorf("for a user, the server got %v", h)
	}
	if h := visits[1].headers; h["authorization"] != nil {
		t.Errorf("for no user, the server got %v", h)
	}
}
