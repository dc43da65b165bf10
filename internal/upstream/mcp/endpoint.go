package mcp

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"

	"go.uber.org/zap"

	"github.com/postern/postern/internal/mcpwire"
	"github.com/postern/postern/internal/upstream/web"
)

// endpoint is a server's URL with the client that all its sessions use.
type endpoint struct {
	*web.Client
	url *url.URL
}

func newEndpoint(address string, log *zap.Logger) (*endpoint, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("an MCP server's URL must be http or https, with a host and no user name")
	}
	return &endpoint{web.NewClient("the MCP server", log), u}, nil
}

var (
	acceptBoth = []string{mcpwire.TypeJSON + ", " + mcpwire.TypeEvents}
	userAgent  = []string{"postern"}
)

func (r *request) httpHeader() http.Header {
	h := make(http.Header, len(r.headers)+8)
	for name, values := range r.headers {
		h[http.CanonicalHeaderKey(name)] = values
	}
	if h["Accept"] = acceptBoth; h["User-Agent"] == nil {
		h["User-Agent"] = userAgent
	}
	if r.revision != "" {
		h[mcpwire.HeaderRevision] = []string{r.revision}
	}
	if r.revision != mcpwire.Stateless {
		return h
	}
	h[mcpwire.HeaderMethod] = []string{r.method}
	if name := cmp.Or(r.params.Name, r.params.URI); name != "" {
		h[mcpwire.HeaderName] = []string{mcpwire.EncodeHeader(name)}
	}
	for name, value := range r.mirrors {
		h.Set(name, mcpwire.EncodeHeader(value))
	}
	return h
}
