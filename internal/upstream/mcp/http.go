package mcp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
	"github.com/postern/postern/internal/upstream/web"
	"github.com/postern/postern/internal/wait"
)

const (
	// trustFor is how long after its last answer a server is taken to have a session.
	trustFor = time.Second
	// courtesy bounds a message whose fate does not matter.
	courtesy = 2 * time.Second
)

// httpLink is a session over Streamable HTTP.
type httpLink struct {
	*endpoint
	changed func()
	// sessionID and opener, the request that got it, are set by the handshake.
	sessionID []string
	opener    request

	heard atomic.Pointer[time.Time] // nil after a failure
	lost  atomic.Bool
}

func (l *httpLink) stateful() bool { return l.sessionID != nil }

func (l *httpLink) health() health {
	switch heard := l.heard.Load(); {
	case l.lost.Load():
		return gone
	case heard == nil || l.stateful() && time.Since(*heard) > trustFor:
		return doubtful
	}
	return alive
}

// send makes one HTTP request in the session, and notes what its status says of the session.
func (l *httpLink) send(ctx context.Context, method string, r *request, header http.Header, body []byte) (*http.Response, error) {
	if l.stateful() {
		header[mcpwire.HeaderSession] = l.sessionID
	}
	doubted := l.health() == doubtful
	resp, err := l.Do(ctx, method, l.url, header, body)
	switch {
	case err == nil && resp.StatusCode < 300:
		l.heard.Store(new(time.Now()))
		l.lost.Store(false)
	case err == nil && doubted && (r.method == "ping" || r.method == "server/discover"):
		l.lost.Store(resp.StatusCode == http.StatusBadRequest || resp.StatusCode == http.StatusNotFound)
	case ctx.Err() == nil:
		l.heard.Store(nil)
	}
	return resp, err
}

func (l *httpLink) exchange(ctx context.Context, r *request) (jsontext.Value, error) {
	r.params.Meta.Headers = metaHeaders(r, r.headers.Only(mcpwire.TraceKeys))
	body, err := r.encode()
	if err != nil {
		return nil, err
	}
	result, err := l.post(ctx, r, body)
	// In the stateless revision, hanging up is the cancellation.
	if err != nil && r.id != nil && r.revision != mcpwire.Stateless && r.revision != "" {
		if f := failure(err); !f.NotSent && !f.Answered {
			notice, _ := r.cancellation().encode() // it has only an ID
			go l.tell(http.MethodPost, r, notice)
		}
	}
	return result, err
}

func (l *httpLink) post(ctx context.Context, r *request, body []byte) (jsontext.Value, error) {
	resp, err := l.send(ctx, http.MethodPost, r, r.httpHeader(), body)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if id := resp.Header[mcpwire.HeaderSession]; r.method == "initialize" && id != nil {
		l.sessionID, l.opener = id[:1], request{headers: r.headers}
	}
	switch mediaType := mcpwire.MediaType(resp.Header.Get("Content-Type")); {
	case resp.StatusCode >= 300:
		return nil, l.statusError(resp, r)
	case r.id == nil:
		return nil, nil
	case mediaType == mcpwire.TypeEvents:
		return l.await(ctx, resp.Body, r)
	case mediaType != mcpwire.TypeJSON:
		return nil, call.Failf(codes.Internal, "the MCP server answered %d with %.64q, not JSON or an event stream", resp.StatusCode, mediaType)
	}
	text, err := mcpwire.ReadBody(resp.Body, resp.ContentLength)
	if err != nil {
		return nil, l.Broken(ctx, err)
	}
	if m, ok := parse(text); ok && r.answeredBy(m) {
		return m.outcome()
	}
	return nil, call.Failf(codes.Internal, "the MCP server's answer is not a JSON-RPC response to the request")
}

func (r *request) answeredBy(m *incoming) bool {
	return m.Method == "" && r.id != nil && bytes.Equal(m.ID, r.id)
}

// errSessionEnded says that the server turned a request away for its session alone.
var errSessionEnded = errors.New("the MCP server has ended the session; the call did not run, and can be made again")

// statusError tells a server's refusal from the report of a gateway that does not know what happened.
func (l *httpLink) statusError(resp *http.Response, r *request) error {
	no := &refusal{status: resp.StatusCode}
	text, _ := mcpwire.ReadBody(resp.Body, resp.ContentLength) // the status may be all there is
	m, ok := parse(text)
	if ok {
		no.rpc = m.Error
	}
	switch status := resp.StatusCode; {
	case no.rpc != nil && r.answeredBy(m): // whatever the status, it has read the request and may have acted
	case status == http.StatusNotFound && l.stateful() && !noSuchMethod(no):
		l.lost.Store(true)
		return errSessionEnded
	case status >= 500, status == http.StatusRequestTimeout, status == http.StatusFound, status == http.StatusSeeOther:
		return call.Failf(codes.Unavailable, "%s; the call may have run", (&refusal{status: status}).Error())
	}
	return no
}

// await reads a request's event stream up to its response. Earlier revisions
// may break the stream off and have it resumed, which repeats no request.
func (l *httpLink) await(ctx context.Context, body io.ReadCloser, r *request) (jsontext.Value, error) {
	stream := &web.Events{Retry: time.Second}
	for {
		m, err := l.read(stream, body, r)
		if err == nil {
			drain(body)
			return m.outcome()
		}
		body.Close()
		if errors.Is(err, context.Canceled) {
			return nil, err
		}
		if stream.LastID == "" || r.revision == mcpwire.Stateless || errors.Is(err, mcpwire.ErrTooLarge) {
			return nil, l.Broken(ctx, err)
		}
		wait.For(ctx, stream.Retry)
		if body, err = l.get(ctx, r, stream.LastID); err != nil {
			return nil, l.Broken(ctx, err)
		}
	}
}

// read acts on a stream's messages until one answers r.
func (l *httpLink) read(stream *web.Events, body io.Reader, r *request) (*incoming, error) {
	defer stream.Attach(body)()
	for {
		data, err := stream.Next()
		if err != nil {
			return nil, err
		}
		m, ok := parse(data)
		if !ok {
			continue
		}
		if r.answeredBy(m) {
			return m, nil
		}
		if token, progress := m.progress(); progress != nil && r.emit != nil && token == string(r.id) {
			if r.emit(call.Event{Progress: progress}) != nil {
				return nil, context.Canceled
			}
		} else if reply := m.reply(); reply != nil {
			l.tell(http.MethodPost, r, reply)
		} else if m.saysListChanged() {
			l.changed()
		}
	}
}

// drain gives a stream a moment to end, so that its connection can be used again.
func drain(body io.ReadCloser) {
	timer := time.AfterFunc(20*time.Millisecond, func() { body.Close() })
	_, _ = io.Copy(io.Discard, body)
	timer.Stop()
	body.Close()
}

// get opens the session's stream of notices, or resumes a stream after an event.
func (l *httpLink) get(ctx context.Context, r *request, after string) (io.ReadCloser, error) {
	header := r.httpHeader()
	if after != "" {
		header.Set("Last-Event-ID", after)
	}
	resp, err := l.send(ctx, http.MethodGet, r, header, nil)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK || mcpwire.MediaType(resp.Header.Get("Content-Type")) != mcpwire.TypeEvents {
		resp.Body.Close()
		return nil, errNoStream
	}
	return resp.Body, nil
}

func (l *httpLink) listen(ctx context.Context, r *request) error {
	body, err := l.get(ctx, r, "")
	if err != nil {
		return err
	}
	defer body.Close()
	l.changed() // for what happened before the stream was open
	_, err = l.read(&web.Events{}, body, r)
	l.heard.Store(nil)
	return err
}

// tell sends something on behalf of r that needs no answer.
func (l *httpLink) tell(method string, r *request, body []byte) {
	ctx, cancel := context.WithTimeout(context.Background(), courtesy)
	defer cancel()
	if resp, err := l.send(ctx, method, r, r.httpHeader(), body); err == nil {
		resp.Body.Close()
	}
}

func (l *httpLink) close() {
	if l.stateful() && !l.lost.Load() {
		l.tell(http.MethodDelete, &l.opener, nil)
	}
}
