package kube_test

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/kube"
)

func TestMain(m *testing.M) {
	if token := os.Getenv("PLUGIN_TOKEN"); token != "" && strings.Contains(os.Getenv("KUBERNETES_EXEC_INFO"), "ExecCredential") {
		fmt.Printf(`{"kind":"ExecCredential","status":{"token":%q}}`, token)
		return
	}
	os.Exit(m.Run())
}

func TestKubeconfigsAreReadAsKubectlReadsThem(t *testing.T) {
	// The server gives the credential that it saw as the cursor.
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer redirected" {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
			return
		}
		fmt.Fprintf(w, `{"metadata":{"resourceVersion":%q}}`, r.Header.Get("Authorization"))
	}))
	defer server.Close()
	dir, ca := t.TempDir(), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	write := func(name, text string) string {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	write("ca.crt", string(ca))
	write("token", "filed\r\n")
	self, _ := os.Executable()
	later := write("later", "current-context: other\ncontexts: [{name: c, context: {cluster: k, user: u}}]\nusers: [{name: u, user: {token: shadowed}}]")
	const trusting = "certificate-authority: ca.crt"
	for _, c := range [][3]string{
		{trusting, "token: plain", "Bearer plain"},
		{"certificate-authority-data: " + base64.StdEncoding.EncodeToString(ca), "tokenFile: token", "Bearer filed"},
		{trusting, fmt.Sprintf("exec: {command: %q, env: [{name: PLUGIN_TOKEN, value: minted}]}", self), "Bearer minted"},
		{trusting, "exec: {command: ./absent, installHint: Install it.}", "Install it."},
		{trusting, "token: redirected", "answered 307"},
		{trusting, "token: t, as: admin", "not supported"},
		{trusting, "client-certificate: ca.crt", "client certificate cannot be used"},
		{trusting + ", tls-server-name: wrong.test", "token: t", "not wrong.test"},
		{"insecure-skip-tls-verify: true", "token: t", "would not be verified"},
		{"certificate-authority: token", "token: t", "no PEM certificate"},
		{"", "token: t", "failed to verify certificate"},
	} {
		first := write("first", fmt.Sprintf("\ufeffcurrent-context: c\r\nclusters: [{name: k, cluster: {server: %q, %s}}]\r\nusers: [{name: u, user: {%s}}]\r\n", server.URL, c[0], c[1]))
		t.Setenv("KUBECONFIG", strings.Join([]string{filepath.Join(dir, "absent"), first, later}, string(os.PathListSeparator)))
		if got := credentialSeen(t, ""); !strings.Contains(got, c[2]) {
			t.Errorf("%s; %s: got %q, want %q", c[0], c[1], got, c[2])
		}
	}
	if got := credentialSeen(t, "typo"); !strings.Contains(got, `no context "typo"`) {
		t.Errorf("got %q for an unknown context", got)
	}
}

func credentialSeen(t *testing.T, context string) string {
	client, err := kube.FromKubeconfig(t.Context(), "", context)
	if err != nil {
		return err.Error()
	}
	defer client.Close()
	snapshot, err := client.Peek(t.Context(), kube.Ref{})
	if err != nil {
		return err.Error()
	}
	return snapshot.Cursor
}
