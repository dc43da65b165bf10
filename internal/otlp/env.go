package otlp

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"
)

// Signal is a kind of telemetry, as the variables spell it.
type Signal string

// The signals that a sidecar sends.
const (
	Traces Signal = "TRACES"
	Logs   Signal = "LOGS"
)

const (
	prefix         = "OTEL_EXPORTER_OTLP_"
	defaultTimeout = 10 * time.Second
)

// HasEndpoint reports whether the environment says where the signal goes.
func (s Signal) HasEndpoint() bool { return s.setting("ENDPOINT").value != "" }

// Client returns a client as the environment describes it. It does not connect.
func (s Signal) Client() (*Client, error) {
	endpoint, endpointErr := s.endpoint()
	headers, headersErr := s.headers()
	timeout, timeoutErr := s.timeout()
	roots, rootsErr := s.roots()
	certificates, certificatesErr := s.certificates()
	if err := errors.Join(s.checkProtocol(), endpointErr, headersErr, timeoutErr, rootsErr, certificatesErr); err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{RootCAs: roots, Certificates: certificates}
	// A redirect can turn the POST into a GET, whose success would pass for a delivery.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{endpoint, headers, &http.Client{Transport: transport, Timeout: timeout, CheckRedirect: stay}}, nil
}

type variable struct{ name, value string }

func lookUp(name string) variable { return variable{name, strings.TrimSpace(os.Getenv(name))} }

// setting prefers the signal's own variable to the one for all signals.
func (s Signal) setting(key string) variable {
	if own := lookUp(prefix + string(s) + "_" + key); own.value != "" {
		return own
	}
	return lookUp(prefix + key)
}

func (s Signal) checkProtocol() error {
	if v := s.setting("PROTOCOL"); v.value != "" && !strings.EqualFold(v.value, "http/protobuf") {
		return fmt.Errorf("$%s is %q, but the sidecar speaks only http/protobuf; set that, and use the collector's HTTP port, usually 4318", v.name, v.value)
	}
	return nil
}

func (s Signal) endpoint() (string, error) {
	v := s.setting("ENDPOINT")
	u, err := url.Parse(v.value)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", fmt.Errorf("$%s is not an http or https URL; set one such as http://collector:4318", v.name)
	}
	if v.name == prefix+"ENDPOINT" {
		u = u.JoinPath("v1", strings.ToLower(string(s)))
	}
	return u.String(), nil
}

func (s Signal) headers() (http.Header, error) {
	pairs, err := s.setting("HEADERS").pairs(nil)
	headers := http.Header{}
	for name, value := range pairs {
		headers.Set(name, value)
	}
	headers.Set("Content-Type", "application/x-protobuf")
	return headers, err
}

func (s Signal) timeout() (time.Duration, error) {
	v := s.setting("TIMEOUT")
	milliseconds, err := strconv.ParseUint(cmp.Or(v.value, "0"), 10, 31)
	if err != nil {
		return 0, fmt.Errorf("$%s is %q; write a number of milliseconds, such as 10000", v.name, v.value)
	}
	return cmp.Or(time.Duration(milliseconds)*time.Millisecond, defaultTimeout), nil
}

// roots returns nil for the system's.
func (s Signal) roots() (*x509.CertPool, error) {
	v, roots := s.setting("CERTIFICATE"), x509.NewCertPool()
	if v.value == "" {
		return nil, nil
	}
	text, err := os.ReadFile(v.value)
	if err != nil {
		return nil, fmt.Errorf("$%s: %w", v.name, err)
	}
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("$%s: %s holds no PEM certificate", v.name, v.value)
	}
	return roots, nil
}

func (s Signal) certificates() ([]tls.Certificate, error) {
	cert, key := s.setting("CLIENT_CERTIFICATE"), s.setting("CLIENT_KEY")
	if cert.value == "" && key.value == "" {
		return nil, nil
	}
	pair, err := tls.LoadX509KeyPair(cert.value, key.value)
	if err != nil {
		return nil, fmt.Errorf("$%s and $%s: %w", cert.name, key.name, err)
	}
	return []tls.Certificate{pair}, nil
}
