package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"
)

// kubeconfig is the part of kubectl's file that is used. Other programs add keys, so unknown ones are ignored.
type kubeconfig struct {
	CurrentContext            string `yaml:"current-context"`
	Contexts, Clusters, Users []entry
}

type entry struct {
	Name    string
	Context struct{ Cluster, User string }
	Cluster cluster
	User    user
	dir     string // that of its file, where relative paths start
}

type cluster struct {
	Server     string
	CAFile     string `yaml:"certificate-authority"`
	CAData     string `yaml:"certificate-authority-data"`
	ServerName string `yaml:"tls-server-name"`
	ProxyURL   string `yaml:"proxy-url"`
	Insecure   bool   `yaml:"insecure-skip-tls-verify"`
}

type user struct {
	Token     string
	TokenFile string `yaml:"tokenFile"`
	CertFile  string `yaml:"client-certificate"`
	CertData  string `yaml:"client-certificate-data"`
	KeyFile   string `yaml:"client-key"`
	KeyData   string `yaml:"client-key-data"`
	Exec      *plugin
	// These are refused: to ignore them would be to act as somebody else.
	As, Username string
	AuthProvider any `yaml:"auth-provider"`
}

// credentials holds a bearer token, a PEM certificate with its key, both or neither.
type credentials struct {
	token     string
	cert, key []byte
}

// FromKubeconfig finds the cluster as kubectl does: in file, or else the files of $KUBECONFIG, or
// else ~/.kube/config, or else the pod's service account. An empty contextName is the current context.
func FromKubeconfig(ctx context.Context, file, contextName string) (*Client, error) {
	config, err := readKubeconfigs(file)
	switch {
	case err != nil:
		return nil, err
	case len(config.Contexts) > 0 || file != "" || contextName != "":
		return config.client(ctx, cmp.Or(contextName, config.CurrentContext))
	case os.Getenv("KUBERNETES_SERVICE_HOST") != "" && os.Getenv("KUBECONFIG") == "":
		return InCluster(ServiceAccountDir)
	}
	return nil, errors.New("no kubeconfig names a cluster; give --kubeconfig, or set $KUBECONFIG")
}

func readKubeconfigs(file string) (*kubeconfig, error) {
	merged := &kubeconfig{}
	if file != "" {
		return merged, merged.add(file)
	}
	home, _ := os.UserHomeDir() // without one, there is no such file
	for _, file := range filepath.SplitList(cmp.Or(os.Getenv("KUBECONFIG"), filepath.Join(home, ".kube", "config"))) {
		if err := merged.add(file); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return merged, nil
}

// add merges a file in. What came earlier wins.
func (k *kubeconfig) add(file string) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return fmt.Errorf("%w; give the path of a kubeconfig", err)
	}
	var more kubeconfig
	if err := yaml.Unmarshal(text, &more); err != nil {
		return fmt.Errorf("%s is not a kubeconfig: %w", file, err)
	}
	dir, err := filepath.Abs(filepath.Dir(file))
	for _, entries := range [][]entry{more.Clusters, more.Users} {
		for i := range entries {
			entries[i].dir = dir
		}
	}
	k.CurrentContext = cmp.Or(k.CurrentContext, more.CurrentContext)
	k.Contexts, k.Clusters, k.Users = append(k.Contexts, more.Contexts...), append(k.Clusters, more.Clusters...), append(k.Users, more.Users...)
	return err
}

func find(entries []entry, kind, name string) (entry, error) {
	for _, e := range entries {
		if e.Name == name {
			return e, nil
		}
	}
	return entry{}, fmt.Errorf("the kubeconfig has no %s %q; see `kubectl config get-contexts`, and give --context", kind, name)
}

func (k *kubeconfig) client(ctx context.Context, contextName string) (*Client, error) {
	chosen, err := find(k.Contexts, "context", contextName)
	if err != nil {
		return nil, err
	}
	where, noCluster := find(k.Clusters, "cluster", chosen.Context.Cluster)
	who, noUser := find(k.Users, "user", chosen.Context.User)
	if err := cmp.Or(noCluster, noUser); err != nil {
		return nil, err
	}
	client, err := connect(ctx, where, who)
	if err != nil {
		return nil, fmt.Errorf("context %s: %w", contextName, err)
	}
	return client, nil
}

func connect(ctx context.Context, where, who entry) (*Client, error) {
	c := where.Cluster
	if c.Insecure || !strings.HasPrefix(c.Server, "https://") {
		return nil, errors.New("the API server would not be verified; give it an https URL and a certificate-authority, and remove insecure-skip-tls-verify")
	}
	ca, err := where.content(c.CAData, c.CAFile)
	if err != nil {
		return nil, err
	}
	proof, err := who.credentials(ctx, c, ca)
	if err != nil {
		return nil, err
	}
	client, err := newClient(c.Server, ca, func() (string, error) { return proof.token, nil })
	if err != nil {
		return nil, err
	}
	return client, cmp.Or(c.route(client.transport), proof.present(client.transport.TLSClientConfig))
}

func (c cluster) route(transport *http.Transport) error {
	transport.TLSClientConfig.ServerName, transport.Proxy = c.ServerName, http.ProxyFromEnvironment
	if c.ProxyURL == "" {
		return nil
	}
	proxy, err := url.Parse(c.ProxyURL)
	if err != nil {
		return errors.New("proxy-url is not a URL") // err would quote its password
	}
	transport.Proxy = http.ProxyURL(proxy)
	return nil
}

func (c credentials) present(settings *tls.Config) error {
	if len(c.cert)+len(c.key) == 0 {
		return nil
	}
	pair, err := tls.X509KeyPair(c.cert, c.key)
	if err != nil {
		return fmt.Errorf("the client certificate cannot be used: %w", err)
	}
	settings.Certificates = []tls.Certificate{pair}
	return nil
}

func (e entry) credentials(ctx context.Context, c cluster, ca []byte) (credentials, error) {
	u := e.User
	if u.As != "" || u.Username != "" || u.AuthProvider != nil {
		return credentials{}, errors.New("as, username and auth-provider are not supported; use a token, a client certificate or an exec plugin")
	}
	token, tokenErr := e.content("", u.TokenFile)
	cert, certErr := e.content(u.CertData, u.CertFile)
	key, keyErr := e.content(u.KeyData, u.KeyFile)
	given := credentials{cmp.Or(strings.TrimSpace(string(token)), u.Token), cert, key}
	if err := cmp.Or(tokenErr, certErr, keyErr); err != nil || u.Exec == nil || given.token != "" || cert != nil {
		return given, err
	}
	return u.Exec.run(ctx, e.dir, c, ca)
}

// content returns what is given in base64 or else in a file, or nil if neither is.
func (e entry) content(encoded, file string) ([]byte, error) {
	switch {
	case encoded != "":
		data, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil {
			return nil, fmt.Errorf("a -data key of %s is not base64: %w", e.Name, err)
		}
		return data, nil
	case file == "":
		return nil, nil
	}
	return os.ReadFile(from(e.dir, file))
}

func from(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
