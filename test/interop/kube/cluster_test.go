//go:build interop

// Package kube_test runs sidecars, `policy publish` and the manifests in deploy/ against a real
// kube-apiserver, etcd and StatefulSet controller on loopback. There is no kubelet, so no pod starts.
package kube_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

type cluster struct {
	t                testing.TB
	dir, host, port  string
	etcdURL, peerURL string
	etcd, api        *exec.Cmd
}

func newCluster(t testing.TB) *cluster {
	addresses := testbed.New(t, "")
	c := &cluster{t: t, dir: t.TempDir(), etcdURL: "http://" + addresses.Address("etcd"), peerURL: "http://" + addresses.Address("peer")}
	c.host, c.port, _ = net.SplitHostPort(addresses.Address("api"))
	c.writeAdmin()
	c.startEtcd()
	c.startAPI()
	return c
}

func (c *cluster) path(name string) string { return filepath.Join(c.dir, name) }
func (c *cluster) caFile() string          { return c.path("apiserver.crt") }
func (c *cluster) admin() string           { return c.path("admin.kubeconfig") }

func write(t testing.TB, path, text string) string {
	t.Helper()
	testbed.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	testbed.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testbed.Must(t, err)
	return string(text)
}

// writeAdmin makes a client certificate that is its own CA. Its key also signs service account tokens.
func (c *cluster) writeAdmin() {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testbed.Must(c.t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "admin", Organization: []string{"system:masters"}}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	testbed.Must(c.t, err)
	write(c.t, c.path("admin.crt"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})))
	write(c.t, c.path("admin.key"), string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	c.kubeconfig("admin", "client-certificate: admin.crt, client-key: admin.key")
}

func (c *cluster) kubeconfig(name, user string) string {
	return write(c.t, c.path(name+".kubeconfig"), fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: "https://%s:%s", certificate-authority: apiserver.crt}}]
users: [{name: test, user: {%s}}]
`, c.host, c.port, user))
}

func (c *cluster) launch(program string, args ...string) *exec.Cmd {
	log, err := os.Create(c.path(program + ".log"))
	testbed.Must(c.t, err)
	defer log.Close()
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	testbed.Must(c.t, cmd.Start())
	c.t.Cleanup(func() {
		kill(cmd)
		if text := read(c.t, log.Name()); c.t.Failed() {
			c.t.Logf("the end of %s's log:\n%s", program, text[max(0, len(text)-1500):])
		}
	})
	return cmd
}

func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}

func (c *cluster) startEtcd() {
	c.etcd = c.launch("etcd", "--data-dir", c.path("etcd"), "--listen-client-urls", c.etcdURL, "--advertise-client-urls", c.etcdURL,
		"--listen-peer-urls", c.peerURL, "--initial-advertise-peer-urls", c.peerURL, "--initial-cluster", "default="+c.peerURL)
}

func (c *cluster) startAPI() {
	c.api = c.launch("kube-apiserver", "--etcd-servers", c.etcdURL, "--cert-dir", c.dir, "--secure-port", c.port,
		"--bind-address", c.host, "--advertise-address", c.host, "--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "10.96.0.0/24",
		"--authorization-mode", "RBAC", "--client-ca-file", c.path("admin.crt"), "--service-account-issuer", "https://cluster.example",
		"--service-account-key-file", c.path("admin.key"), "--service-account-signing-key-file", c.path("admin.key"))
	for limit := time.Now().Add(5 * time.Minute); ; time.Sleep(time.Second) {
		output, err := c.try("", "kubectl", "get", "--raw", "/readyz")
		if err == nil {
			return
		} else if time.Now().After(limit) {
			c.t.Fatalf("the API server is not ready: %v: %s", err, output)
		}
	}
}

// try runs a program whose only cluster is this one.
func (c *cluster) try(input, program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Stdin, cmd.Env = strings.NewReader(input), append(os.Environ(), "KUBECONFIG="+c.admin(), "HOME="+c.dir)
	output, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func (c *cluster) run(input, program string, args ...string) string {
	c.t.Helper()
	output, err := c.try(input, program, args...)
	if err != nil {
		c.t.Fatalf("%s %s: %v\n%s", program, args, err, output)
	}
	return output
}

func (c *cluster) kubectl(words string) string {
	c.t.Helper()
	return c.run("", "kubectl", strings.Fields(words)...)
}

// apply fails on an unknown field, and on a warning such as Pod Security's.
func (c *cluster) apply(manifests string) {
	c.t.Helper()
	c.run(manifests, "kubectl", "apply", "--server-side", "--validate=strict", "--warnings-as-errors", "-f", "-")
}

func (c *cluster) namespace(name string) {
	c.apply(fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {
  pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/warn: restricted}}}`, name))
}

// bed returns a bed whose sidecars have a pod's view of this cluster.
func (c *cluster) bed(policy string) *testbed.Bed {
	b := testbed.New(c.t, policy)
	b.Env = append(b.Env, "KUBERNETES_SERVICE_HOST="+c.host, "KUBERNETES_SERVICE_PORT="+c.port, "KUBECONFIG="+c.admin())
	return b
}

// mountToken fills dir as a projected service account volume is filled.
func (c *cluster) mountToken(dir, namespace, account string) string {
	write(c.t, filepath.Join(dir, "ca.crt"), read(c.t, c.caFile()))
	write(c.t, filepath.Join(dir, "token"), c.kubectl("create token "+account+" -n "+namespace))
	return dir
}

const deploy = "../../../deploy/"

// grantAccess applies deploy/kustomize/policy-access, and returns the token's folder of the reader that it names.
func (c *cluster) grantAccess() string {
	c.namespace("postern")
	c.namespace("tools")
	c.apply(c.run("", "kustomize", "build", deploy+"kustomize/policy-access"))
	c.kubectl("create serviceaccount shop -n tools")
	return c.mountToken(c.path("reader"), "tools", "shop")
}

// publish runs `policy publish` on the bed's policy file.
func publish(b *testbed.Bed, args ...string) testbed.Output {
	return b.CLI(append([]string{"policy", "publish", "--configmap", "postern/policy", b.PolicyFile()}, args...)...)
}

func expect(t testing.TB, out testbed.Output, code int, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if out.Code != code || !strings.Contains(out.Stdout+out.Stderr, part) {
			t.Fatalf("got %+v, want exit code %d and %q", out, code, part)
		}
	}
}
