// Package kube reads, watches and writes one ConfigMap through the Kubernetes API.
// That takes four kinds of request, so it uses net/http and not client-go.
package kube

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// ServiceAccountDir is where Kubernetes mounts a pod's token and ca.crt by default.
const ServiceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// maxObject bounds one answer or event. A ConfigMap holds 1 MiB, which JSON's escapes can make six.
const maxObject = 8 << 20

// Client talks to one API server. Its methods are safe for concurrent use.
type Client struct {
	// Server is the https URL of the API server.
	Server    string
	transport *http.Transport
	token     func() (string, error)
}

// InCluster returns a client of the API server that the pod's environment names, with the token and
// ca.crt in dir. The token is read again for each request, since the kubelet replaces it.
func InCluster(dir string) (*Client, error) {
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), cmp.Or(os.Getenv("KUBERNETES_SERVICE_PORT"), "443")
	if host == "" {
		return nil, errors.New("$KUBERNETES_SERVICE_HOST is not set; run in a pod, or set it and $KUBERNETES_SERVICE_PORT to the API server's address")
	}
	ca, err := os.ReadFile(filepath.Join(dir, "ca.crt"))
	if err != nil {
		return nil, fmt.Errorf("%w; mount the service account's token and ca.crt in %s", err, dir)
	}
	return newClient("https://"+net.JoinHostPort(host, port), ca, tokenIn(filepath.Join(dir, "token")))
}

func tokenIn(file string) func() (string, error) {
	return func() (string, error) {
		token, err := os.ReadFile(file)
		return strings.TrimSpace(string(token)), err
	}
}

// newClient trusts ca, or the system's roots if it is nil.
func newClient(server string, ca []byte, token func() (string, error)) (*Client, error) {
	settings := &tls.Config{MinVersion: tls.VersionTLS12}
	if ca != nil {
		if settings.RootCAs = x509.NewCertPool(); !settings.RootCAs.AppendCertsFromPEM(ca) {
			return nil, fmt.Errorf("the certificate authority of %s has no PEM certificate; restore it", server)
		}
	}
	return &Client{Server: strings.TrimSuffix(server, "/"), token: token, transport: &http.Transport{
		TLSClientConfig: settings, TLSHandshakeTimeout: 15 * time.Second, ForceAttemptHTTP2: true,
		DialContext:        (&net.Dialer{Timeout: 15 * time.Second}).DialContext,
		DisableCompression: true, // the API server would compress the policy again, for each sidecar
		IdleConnTimeout:    time.Minute,
		HTTP2:              &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 10 * time.Second},
	}}, nil
}

// Close drops the connections that no request is using.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// StatusError is a refusal by the API server.
type StatusError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	// RetryAfter is how long the server asked to be left alone, if it did.
	RetryAfter time.Duration `json:"-"`
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("the API server answered %d: %s", e.Code, cmp.Or(e.Message, http.StatusText(e.Code)))
}

// Code returns the HTTP status of a StatusError, and 0 for any other error.
func Code(err error) int {
	if refusal, ok := errors.AsType[*StatusError](err); ok {
		return refusal.Code
	}
	return 0
}

type request struct {
	method, path        string
	query               url.Values
	accept, contentType string
	body                []byte
}

// open returns the body of a successful answer. Redirects are not followed, so the token goes nowhere else.
func (c *Client) open(ctx context.Context, r request) (io.ReadCloser, error) {
	req, err := c.prepare(ctx, r)
	if err != nil {
		return nil, err
	}
	response, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("the API server %s does not answer: %w", c.Server, err)
	}
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		return nil, refusalIn(response)
	}
	return response.Body, nil
}

func (c *Client) prepare(ctx context.Context, r request) (*http.Request, error) {
	token, err := c.token()
	if err != nil {
		return nil, fmt.Errorf("there is no token for the API server: %w", err)
	}
	req, err := http.NewRequestWithContext(ctx, r.method, c.Server+r.path+"?"+r.query.Encode(), bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", "postern")
	req.Header.Set("Accept", cmp.Or(r.accept, "application/json"))
	if r.body != nil {
		req.Header.Set("Content-Type", r.contentType)
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	return req, nil
}

func refusalIn(response *http.Response) *StatusError {
	refusal := &StatusError{}
	_ = json.UnmarshalRead(io.LimitReader(response.Body, 64<<10), refusal) // a proxy's page has no message
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
	refusal.Code, refusal.RetryAfter = response.StatusCode, time.Duration(seconds)*time.Second
	return refusal
}

func (c *Client) do(ctx context.Context, r request, answer any) error {
	body, err := c.open(ctx, r)
	if err != nil {
		return err
	}
	defer body.Close()
	if err := json.UnmarshalRead(io.LimitReader(body, maxObject), answer); err != nil {
		return fmt.Errorf("the answer of the API server %s cannot be read: %w", c.Server, err)
	}
	return nil
}
