package mcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
)

// endpoint sends HTTP requests to one URL. It uses a bare transport, which
// follows no redirect, keeps no cookie and has no proxy.
type endpoint struct {
	url       *url.URL
	transport *http.Transport
	log       *zap.Logger
	// down says that the last request could not connect, which has been logged.
	down atomic.Bool
}

func newEndpoint(address string, log *zap.Logger) (*endpoint, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("an MCP server's URL must be http or https, with a host and no user name")
	}
	return &endpoint{url: u, log: log, transport: &http.Transport{
		DialContext:            (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout:    10 * time.Second,
		ForceAttemptHTTP2:      true,
		DisableCompression:     true,
		MaxIdleConnsPerHost:    256,
		MaxResponseHeaderBytes: 64 << 10,
		// Node and uvicorn hang up after five seconds, and a call that crossed
		// with that would have an unknown outcome.
		IdleConnTimeout: 4 * time.Second,
	}}, nil
}

var (
	acceptBoth  = []string{mcpwire.TypeJSON + ", " + mcpwire.TypeEvents}
	contentJSON = []string{mcpwire.TypeJSON}
	userAgent   = []string{"postern"}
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

// do sends one request. Its error is NotSent if no connection carried any of it.
func (e *endpoint) do(ctx context.Context, method string, header http.Header, body []byte) (*http.Response, error) {
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{
		GetConn: func(string) { connected.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	}
	req := &http.Request{Method: method, URL: e.url, Header: header}
	if body != nil {
		setBody(req, body)
	}
	resp, err := e.transport.RoundTrip(req.WithContext(httptrace.WithClientTrace(ctx, trace)))
	switch {
	case err == nil:
		e.down.Store(false)
		return resp, nil
	case connected.Load():
		return nil, e.broken(ctx, err)
	case ctx.Err() != nil:
		return nil, unsent(ctx.Err())
	case !e.down.Swap(true):
		e.log.Warn("cannot reach an MCP server", zap.String("host", e.url.Host), zap.Error(err))
	}
	return nil, call.Unsentf("the MCP server cannot be reached")
}

// setBody lets the transport turn to another connection if it wrote nothing to
// the first. With an idempotency key it would also repeat what it had written.
func setBody(req *http.Request, body []byte) {
	req.Header["Content-Type"] = contentJSON
	req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	_, keyed := req.Header["Idempotency-Key"]
	if _, xKeyed := req.Header["X-Idempotency-Key"]; !keyed && !xKeyed {
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	}
}

// broken is the error of a request that was sent and not answered.
func (e *endpoint) broken(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, mcpwire.ErrTooLarge):
		return tooLarge()
	}
	e.log.Warn("lost the connection to an MCP server", zap.String("host", e.url.Host), zap.Error(err))
	return call.Failf(codes.Unavailable, "the connection to the MCP server was lost before it answered; the call may have run")
}
