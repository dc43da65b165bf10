package mcp

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
	"github.com/postern/postern/internal/wire"
)

// ServeHTTP serves Streamable HTTP. The door keeps no sessions: a session ID
// only tells whose request a cancellation means, so clients outlive a restart.
func (d *Door) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	out := &reply{w: w}
	service, ok := endpoint(req.URL.EscapedPath())
	switch {
	case !ok:
		http.Error(w, "MCP is served at /mcp and /mcp/SERVICE", http.StatusNotFound)
	case !wire.LocalRequest(req):
		why := mcpwire.Errorf(mcpwire.CodeInvalidRequest, wire.LocalRequirement)
		out.finish(http.StatusForbidden, d.refuse(&request{call: call.Call{Service: service}}, why))
	case req.Method == http.MethodPost:
		d.post(out, req, service)
	case req.Method == http.MethodGet && req.Header.Get(mcpwire.HeaderSession) != "" && acceptsEvents(req):
		d.get(out, req, service)
	case req.Method == http.MethodDelete:
		w.WriteHeader(http.StatusNoContent)
	default:
		w.Header().Set("Allow", "POST, DELETE")
		http.Error(w, "this is an MCP endpoint for Streamable HTTP: POST a request", http.StatusMethodNotAllowed)
	}
}

// endpoint returns the service that a path is for, or "" for all.
func endpoint(path string) (service string, ok bool) {
	if path = strings.TrimSuffix(path, "/"); path == "/mcp" {
		return "", true
	}
	service, ok = strings.CutPrefix(path, "/mcp/")
	return service, ok && service != "" && !strings.ContainsAny(service, "/%")
}

func acceptsEvents(req *http.Request) bool {
	return slices.ContainsFunc(req.Header["Accept"], func(v string) bool {
		return strings.Contains(v, mcpwire.TypeEvents) || strings.Contains(v, "*/*")
	})
}

func (d *Door) post(out *reply, req *http.Request, service string) {
	r, status, why := readPost(req, service)
	if why != nil {
		out.finish(status, d.refuse(r, why))
		return
	}
	ctx, session := req.Context(), req.Header.Get(mcpwire.HeaderSession)
	switch {
	case !r.wantsAnswer():
		d.running.notice(session, r)
		out.w.WriteHeader(http.StatusAccepted)
		return
	case r.Method == "initialize":
		out.w.Header().Set(mcpwire.HeaderSession, rand.Text())
	case session != "":
		var done func()
		ctx, done = d.running.start(ctx, session, r.ID)
		defer done()
	}
	var send sender
	if acceptsEvents(req) {
		send = out.send
	}
	answer := d.answer(ctx, r, send)
	out.finish(r.status(answer.Error), answer)
}

// readPost decodes a request, or gives the status and the reason of its refusal.
func readPost(req *http.Request, service string) (*request, int, *mcpwire.Error) {
	unread := func(status int, why string) (*request, int, *mcpwire.Error) {
		return &request{call: call.Call{Service: service}}, status, mcpwire.Errorf(mcpwire.CodeInvalidRequest, "%s", why)
	}
	if mcpwire.MediaType(req.Header.Get("Content-Type")) != mcpwire.TypeJSON || req.Header["Content-Encoding"] != nil {
		return unread(http.StatusUnsupportedMediaType, "the body must be "+mcpwire.TypeJSON+", not compressed")
	}
	text, err := mcpwire.ReadBody(req.Body, req.ContentLength)
	if errors.Is(err, mcpwire.ErrTooLarge) {
		return unread(http.StatusRequestEntityTooLarge, err.Error())
	} else if err != nil {
		return unread(http.StatusBadRequest, "the body was cut short")
	}
	r, why := decode(text, service, req.Header)
	if why == nil {
		why = cmp.Or(r.checkRevisionHeader(req.Header), r.checkMirrors(req.Header))
	}
	return r, http.StatusBadRequest, why
}

func (r *request) checkRevisionHeader(h http.Header) *mcpwire.Error {
	switch revision := h.Get(mcpwire.HeaderRevision); {
	case r.Method == "initialize" || !r.wantsAnswer():
	case r.stateless && revision != mcpwire.Stateless:
		return mcpwire.Errorf(mcpwire.CodeHeaderMismatch, "the %s header must be the revision in _meta", mcpwire.HeaderRevision)
	case !r.stateless && revision == mcpwire.Stateless:
		return mcpwire.Errorf(mcpwire.CodeInvalidParams, "_meta needs %s, as in the header", mcpwire.MetaRevision)
	case revision != "" && !slices.Contains(mcpwire.Revisions, revision):
		return badRevision(revision)
	}
	return nil
}

// checkMirrors compares the headers that repeat the body with it. The stateless
// revision requires them; in no revision may they say something else.
func (r *request) checkMirrors(h http.Header) *mcpwire.Error {
	check := func(header, want string) *mcpwire.Error {
		got := h[header]
		if len(got) == 1 && mcpwire.HeaderSays(got[0], want) || got == nil && (!r.stateless || !r.wantsAnswer()) {
			return nil
		}
		return mcpwire.Errorf(mcpwire.CodeHeaderMismatch, "the %s header is missing or differs from the body", header)
	}
	err := check(mcpwire.HeaderMethod, r.Method)
	switch r.Method {
	case "tools/call", "prompts/get":
		return cmp.Or(err, check(mcpwire.HeaderName, r.params.Name))
	case "resources/read":
		return cmp.Or(err, check(mcpwire.HeaderName, r.params.URI))
	}
	return err
}

// status is that of an answer. Clients of earlier revisions take any but 200 for a broken connection.
func (r *request) status(err *mcpwire.Error) int {
	switch {
	case err == nil || !r.stateless:
	case err.Code == mcpwire.CodeNoMethod:
		return http.StatusNotFound
	case err.Code == mcpwire.CodeInvalidParams:
		return http.StatusBadRequest
	}
	return http.StatusOK
}

// get serves the stream on which earlier revisions expect change notices.
func (d *Door) get(out *reply, req *http.Request, service string) {
	r := &request{call: call.Call{Service: service}}
	if err := r.readOptions(req.Header); err != nil {
		out.finish(http.StatusBadRequest, d.refuse(r, mcpwire.Errorf(mcpwire.CodeInvalidParams, "%v", err)))
		return
	}
	s, err := d.subscribe(req.Context(), r)
	if err != nil {
		http.Error(out.w, err.Message, http.StatusTooManyRequests)
		return
	}
	_ = out.event(": open\n\n") // a client that is gone ends the context
	s.follow(req.Context(), topics, nil, out.send)
}

// reply is plain JSON, unless a notification has turned it into an event stream.
type reply struct {
	w         http.ResponseWriter
	streaming bool
}

func (r *reply) send(m mcpwire.Outgoing) error {
	text, err := m.Encode()
	if err != nil {
		return err
	}
	return r.event(messageEvent, text)
}

const messageEvent = "event: message\ndata: %s\n"

func (r *reply) event(format string, args ...any) error {
	if !r.streaming {
		r.streaming = true
		r.start(http.StatusOK, mcpwire.TypeEvents)
	}
	return mcpwire.WriteEvent(r.w, format, args...)
}

func (r *reply) finish(status int, m mcpwire.Outgoing) {
	text := encodeAnswer(m)
	if r.streaming {
		_, _ = fmt.Fprintf(r.w, messageEvent, text)
		return
	}
	r.w.Header()["Content-Length"] = []string{strconv.Itoa(len(text))}
	r.start(status, mcpwire.TypeJSON)
	_, _ = r.w.Write(text)
}

func (r *reply) start(status int, mediaType string) {
	h := r.w.Header()
	h["Content-Type"], h["Cache-Control"] = []string{mediaType}, []string{"private, no-store"}
	r.w.WriteHeader(status)
}
