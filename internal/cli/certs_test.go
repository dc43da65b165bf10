package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/authn/authntest"
)

func tryCerts(args ...string) (string, error) {
	var out strings.Builder
	cmd := certsCommand()
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.PersistentFlags().Bool("json", false, "")
	cmd.SetOut(&out)
	cmd.SetArgs(args)
	err := cmd.Execute()
	return strings.TrimSpace(out.String()), err
}

func runCerts(t *testing.T, args ...string) string {
	t.Helper()
	out, err := tryCerts(args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func TestCertsShowsTheKeyHashThatPeersSee(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "certs")
	runCerts(t, "init", "--trust-domain", "shop.example", "--dir", dir)
	var issued certificateInfo
	if err := json.Unmarshal([]byte(runCerts(t, "issue", "team/agent", "--dir", dir, "--json")), &issued); err != nil {
		t.Fatal(err)
	}
	for _, step := range []string{"add", "switch", "retire"} {
		runCerts(t, "rotate-ca", step, "--dir", dir)
	}
	source, err := authn.OpenDir(filepath.Join(dir, "team", "agent"), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer source.Close()
	hash, shown := source.Self().KeyHash(), runCerts(t, "show", filepath.Join(dir, "team", "agent"))
	if issued.Subject != "spiffe://shop.example/team/agent" || issued.KeyHash != hash || !strings.Contains(shown, hash) {
		t.Errorf("the key hash is %s, but issue gave %+v and show gave\n%s", hash, issued, shown)
	}
}

func TestCertsTokenVerifies(t *testing.T) {
	ca := authntest.NewCA(t, "example.org")
	token := runCerts(t, "token", "u-2", "--dir", ca.Dir(), "--issuer", "https://id.example", "--audience", "app", "--role", "a", "--role", "b",
		"--portal", "api", "--claim", "regions=east-1", "--claim", "regions=x=y", "--claim", `org:={"id": 9007199254740993}`)
	users, err := authn.NewUsers([]authn.Issuer{{
		Issuer: "https://id.example", Audience: "app", JWKS: ca.JWKSFile(),
		RolesClaim: "roles", PortalClaim: "portal", ScopeClaims: map[string]string{"region": "regions", "org": "org.id"},
	}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	user, err := users.Verify(t.Context(), token, "")
	got := fmt.Sprintf("%s %s %s %s", user.ID, user.Roles, user.Portal, user.Scope)
	if want := "u-2 [a b] api map[org:[9007199254740993] region:[east-1 x=y]]"; got != want {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
}

func TestCertsUsageErrors(t *testing.T) {
	dir := authntest.NewCA(t, "example.org").Dir()
	for _, line := range []string{"issue a --ttl 0s", "token u --ttl -1h", "token u --claim x", "token u --claim x:=[", `token u --claim x=["a"]`} {
		if _, err := tryCerts(append(strings.Fields(line), "--dir", dir)...); !errors.As(err, new(usageError)) {
			t.Errorf("%s: got %v", line, err)
		}
	}
}
