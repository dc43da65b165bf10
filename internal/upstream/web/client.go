// Package web is what the upstreams that speak HTTP have in common.
package web

import (
	"bytes"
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

// Client sends requests to a tool server. It uses a bare transport, which
// follows no redirect, keeps no cookie and has no proxy.
type Client struct {
	server    string
	transport *http.Transport
	log       *zap.Logger
	// down says that the last request could not connect, which has been logged.
	down atomic.Bool
}

// NewClient returns a client whose errors call the server by name, such as "the MCP server".
func NewClient(name string, log *zap.Logger) *Client {
	return &Client{server: name, log: log, transport: &http.Transport{
		DialContext:            (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout:    10 * time.Second,
		ForceAttemptHTTP2:      true,
		DisableCompression:     true,
		MaxIdleConnsPerHost:    256,
		MaxResponseHeaderBytes: 64 << 10,
		// Node and uvicorn hang up after five seconds, and a call that crossed
		// with that would have an unknown outcome.
		IdleConnTimeout: 4 * time.Second,
	}}
}

// Do sends one request, with a JSON body or none. Its error is NotSent if no
// connection carried any of it.
func (c *Client) Do(ctx context.Context, method string, to *url.URL, header http.Header, body []byte) (*http.Response, error) {
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{
		GetConn: func(string) { connected.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	}
	req := &http.Request{Method: method, URL: to, Header: header}
	if body != nil {
		setBody(req, body)
	}
	resp, err := c.transport.RoundTrip(req.WithContext(httptrace.WithClientTrace(ctx, trace)))
	switch {
	case err == nil:
		c.down.Store(false)
		return resp, nil
	case connected.Load():
		return nil, c.Broken(ctx, err)
	case ctx.Err() != nil:
		return nil, Unsent(ctx.Err())
	case !c.down.Swap(true):
		c.log.Warn("cannot reach "+c.server, zap.String("host", to.Host), zap.Error(err))
	}
	return nil, call.Unsentf("%s cannot be reached", c.server)
}

var contentJSON = []string{mcpwire.TypeJSON}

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

// Broken is the error of a request that was sent and whose answer could not be read.
func (c *Client) Broken(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, mcpwire.ErrTooLarge):
		return call.Failf(codes.ResourceExhausted, "%s sent a message of over %d MiB", c.server, call.MaxMessage>>20)
	}
	c.log.Warn("lost the connection to "+c.server, zap.Error(err))
	return call.Failf(codes.Unavailable, "the connection to %s was lost before it answered; the call may have run", c.server)
}

// Close drops the connections that are not in use.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Unsent is the failure of a call that err stopped before it was sent.
func Unsent(err error) *call.Failure {
	f := *call.AsFailure(err)
	f.NotSent, f.Answered = true, false
	return &f
}
