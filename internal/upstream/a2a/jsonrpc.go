package a2a

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/a2awire"
	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
	"github.com/postern/postern/internal/upstream/web"
)

// jsonRPC is the binding over HTTP.
type jsonRPC struct {
	*web.Client
	address *url.URL
}

// requestID serves for every request, since each has an HTTP exchange to itself.
var requestID = jsontext.Value(`"1"`)

func (b *jsonRPC) close() {}

func (b *jsonRPC) exchange(ctx context.Context, r request, each func([]byte) error) error {
	body, err := mcpwire.Outgoing{ID: requestID, Method: r.method, Params: jsontext.Value(a2awire.Encode(r.params))}.Encode()
	if err != nil {
		return web.Unsent(err)
	}
	header := httpHeader(r.headers)
	if a2awire.Streams(r.method) {
		header.Set("Accept", mcpwire.TypeEvents)
	}
	resp, err := b.Do(ctx, http.MethodPost, b.endpoint(r.path), header, body)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK && mcpwire.MediaType(resp.Header.Get("Content-Type")) == mcpwire.TypeEvents && a2awire.Streams(r.method) {
		return b.follow(ctx, resp.Body, each)
	}
	text, err := mcpwire.ReadBody(resp.Body, resp.ContentLength)
	if err != nil {
		return b.Broken(ctx, err)
	}
	return deliver(resp.StatusCode, text, each)
}

// endpoint is the configured URL or, if that has no path, the card's path on it.
func (b *jsonRPC) endpoint(path string) *url.URL {
	if b.address.Path != "" && b.address.Path != "/" {
		return b.address
	}
	to := at(b.address, path)
	to.RawQuery = b.address.RawQuery
	return to
}

func httpHeader(headers call.Headers) http.Header {
	h := http.Header{"Accept": {mcpwire.TypeJSON}, "User-Agent": {"postern"}}
	for name, values := range headers {
		h[http.CanonicalHeaderKey(name)] = values
	}
	return h
}

func (b *jsonRPC) follow(ctx context.Context, body io.Reader, each func([]byte) error) error {
	var events web.Events
	defer events.Attach(body)()
	for {
		text, err := events.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return b.Broken(ctx, err)
		}
		if err := deliver(http.StatusOK, text, each); err != nil {
			return err
		}
	}
}

// deliver passes on the result in a response, or returns its error.
func deliver(status int, text []byte, each func([]byte) error) error {
	var m mcpwire.Message
	switch valid := json.Unmarshal(text, &m) == nil && m.JSONRPC == "2.0"; {
	case valid && m.Error != nil:
		f := a2awire.KindOfJSONRPC(m.Error.Code).Failf("%s", m.Error.Message)
		f.Answered = true
		return f
	case status != http.StatusOK:
		return statusFailure(status)
	case !valid:
		return malformed("is not JSON-RPC with unique keys")
	case m.Result == nil: // as the Go SDK answers a deletion
		return each([]byte("null"))
	}
	return each(m.Result)
}

// statusFailure tells a server's refusal from a redirect or a gateway's report,
// which leave open what happened.
func statusFailure(status int) *call.Failure {
	if status < 400 || status >= 500 || status == http.StatusRequestTimeout {
		return call.Failf(codes.Unavailable, "the A2A agent answered HTTP %d; the call may have run", status)
	}
	f := call.Failf(codes.FailedPrecondition, "the A2A agent refused the request with HTTP %d", status)
	f.Answered = true
	return f
}
