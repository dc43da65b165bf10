package authn

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
)

func (i Issuer) keysInFile() bool { return i.JWKS != "" && !strings.Contains(i.JWKS, "://") }

// keysAt returns where the search for the keys starts.
func (i Issuer) keysAt() string { return cmp.Or(i.JWKS, i.Issuer) }

func (i Issuer) loadKeys(ctx context.Context) (signingKeys, error) {
	if i.keysInFile() {
		return parseFile(readFile(i.JWKS), parseJWKS)
	}
	client := &http.Client{Transport: providerTransport{plainLoopback: strings.HasPrefix(strings.ToLower(i.keysAt()), "http:")}}
	address := i.JWKS
	if address == "" {
		var err error
		if address, err = discoverJWKS(ctx, client, i.Issuer); err != nil {
			return nil, fmt.Errorf("OIDC discovery at %s: %.400s; check the issuer, or set jwks", i.Issuer, err.Error())
		}
	}
	text, err := download(ctx, client, address)
	return parseFile(file{address, text, err}, parseJWKS)
}

func discoverJWKS(ctx context.Context, client *http.Client, issuer string) (string, error) {
	provider, err := oidc.NewProvider(oidc.ClientContext(ctx, client), issuer)
	if err != nil {
		return "", err
	}
	var document struct {
		JWKS string `json:"jwks_uri"`
	}
	if err := provider.Claims(&document); err != nil {
		return "", err
	}
	return document.JWKS, checkProviderURL(document.JWKS)
}

func download(ctx context.Context, client *http.Client, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: HTTP status %d", address, response.StatusCode)
	}
	return readText(address, response.Body)
}

func checkProviderURL(address string) error {
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Hostname() == "":
		return fmt.Errorf("%q is not a URL; keys need an https address, or a file as jwks", address)
	case u.User != nil:
		return fmt.Errorf("%s has user info; remove it", u.Redacted())
	case u.Scheme != "https" && (u.Scheme != "http" || !isLoopback(u.Hostname())):
		return fmt.Errorf("%s is not https; plain http is allowed only on loopback", address)
	}
	return nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// providerTransport holds every request to the rules for provider URLs, those
// that a redirect or a discovery document leads to included, and bounds replies.
type providerTransport struct {
	plainLoopback bool // the configured address is itself plain http
}

func (t providerTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := checkProviderURL(request.URL.String()); err != nil {
		return nil, err
	}
	if request.URL.Scheme != "https" && !t.plainLoopback {
		return nil, fmt.Errorf("an https provider led to the plain address %s", request.URL)
	}
	request = request.Clone(request.Context())
	request.Close = true // fetches are too far apart to keep a connection for
	response, err := http.DefaultTransport.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxDocumentBytes+1)
	}
	return response, err
}
