package a2a

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/a2awire"
	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
	"github.com/postern/postern/internal/wire"
)

// Path is where the door is served: JSON-RPC at Path + SERVICE, and the card below that.
const Path = "/a2a/"

// ServeHTTP serves JSON-RPC and cards.
func (d *Door) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	rest, wantsCard := strings.CutSuffix(strings.TrimPrefix(req.URL.EscapedPath(), Path), a2awire.CardPath)
	r := &request{Call: call.Call{Service: strings.TrimSuffix(rest, "/")}}
	r.interfaces = func() []*a2a.AgentInterface { return d.interfaces(req.Host, r.Service) }
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Type", mcpwire.TypeJSON)
	switch {
	case r.Service == "" || strings.ContainsAny(r.Service, "/%"):
		http.Error(w, "A2A is served at /a2a/SERVICE", http.StatusNotFound)
	case !wire.LocalRequest(req):
		http.Error(w, d.refuse(r, errors.New(wire.LocalRequirement)).Error(), http.StatusForbidden)
	case req.Method == http.MethodGet: // the Go SDK takes a URL with a path for that of the card itself
		d.getCard(w, req, r)
	case req.Method == http.MethodPost && !wantsCard:
		d.post(w, req, r)
	default:
		w.Header().Set("Allow", "GET, POST")
		http.Error(w, "GET the Agent Card, or POST a JSON-RPC request to /a2a/SERVICE", http.StatusMethodNotAllowed)
	}
}

func (d *Door) interfaces(host, service string) []*a2a.AgentInterface {
	all := []*a2a.AgentInterface{a2a.NewAgentInterface("http://"+host+Path+service, a2a.TransportProtocolJSONRPC)}
	if d.grpcAddress != "" {
		all = append(all, grpcInterface(d.grpcAddress, service))
	}
	return all
}

// cardStatuses holds the codes for which a card is not refused with 403.
var cardStatuses = map[codes.Code]int{
	codes.InvalidArgument: http.StatusBadRequest, codes.Unauthenticated: http.StatusUnauthorized, codes.NotFound: http.StatusNotFound,
	codes.Unavailable: http.StatusServiceUnavailable, codes.DeadlineExceeded: http.StatusGatewayTimeout, codes.Internal: http.StatusInternalServerError,
}

func (d *Door) getCard(w http.ResponseWriter, req *http.Request, r *request) {
	r.method = a2awire.GetCard
	card, err := d.serve(req.Context(), r, req.Header)
	if err != nil {
		s, _ := describe(err)
		http.Error(w, s.GetMessage(), cmp.Or(cardStatuses[codes.Code(s.GetCode())], http.StatusForbidden))
		return
	}
	_, _ = w.Write(card) // the caller has gone
}

func (d *Door) post(w http.ResponseWriter, req *http.Request, r *request) {
	out := &responder{w: w, id: jsontext.Value("null")}
	m, err := readRequest(req)
	if isID(m.ID) {
		out.id = m.ID
	}
	if err != nil {
		_ = r.ReadHeaders(req.Header) // for the record of the refusal
		_ = out.write(nil, d.refuse(r, err))
		return
	}
	r.method, r.params = m.Method, m.Params
	out.streams, r.send = a2awire.Streams(m.Method), func(event []byte) error { return out.write(event, nil) }
	result, err := d.serve(req.Context(), r, req.Header)
	out.tell(r.outcome)
	if result != nil || err != nil {
		_ = out.write(result, err)
	}
}

// envelope is a JSON-RPC request.
type envelope struct {
	JSONRPC string         `json:"jsonrpc"`
	ID      jsontext.Value `json:"id"`
	Method  string         `json:"method"`
	Params  jsontext.Value `json:"params"`
}

func isID(v jsontext.Value) bool { return (v.Kind() == '"' || v.Kind() == '0') && v.IsValid() }

// readRequest gives the ID, if it can, even of a request that it refuses.
func readRequest(req *http.Request) (m envelope, err error) {
	if mcpwire.MediaType(req.Header.Get("Content-Type")) != mcpwire.TypeJSON || req.Header["Content-Encoding"] != nil {
		return m, fmt.Errorf("%w: the body must be %s, not compressed", a2a.ErrInvalidRequest, mcpwire.TypeJSON)
	}
	text, err := mcpwire.ReadBody(req.Body, req.ContentLength)
	if err != nil {
		return m, fmt.Errorf("%w: %w", a2a.ErrInvalidRequest, err)
	}
	if err := a2awire.ParseParams(text, &m); err != nil {
		if _, syntax := errors.AsType[*jsontext.SyntacticError](json.Unmarshal(text, &m, mcpwire.Lenient)); syntax {
			return m, fmt.Errorf("%w: %w", a2a.ErrParseError, err)
		}
		return m, fmt.Errorf("%w: the body must be one request, not a batch, with unique keys: %w", a2a.ErrInvalidRequest, err)
	}
	if m.JSONRPC != "2.0" || !isID(m.ID) {
		return m, fmt.Errorf(`%w: a request needs "jsonrpc":"2.0" and an id`, a2a.ErrInvalidRequest)
	}
	return m, nil
}

// responder writes the response to one request, or its events.
type responder struct {
	w  http.ResponseWriter
	id jsontext.Value
	// streams says that the caller reads events, and started that it has had one.
	streams, started bool
}

// tell sets headers or, once the body has started, trailers.
func (o *responder) tell(headers call.Headers) {
	for name, values := range headers {
		if name = http.CanonicalHeaderKey(name); o.started {
			name = http.TrailerPrefix + name
		}
		o.w.Header()[name] = values
	}
}

func (o *responder) write(result jsontext.Value, failure error) error {
	response := mcpwire.Outgoing{ID: o.id, Result: result}
	if failure != nil {
		response = mcpwire.Outgoing{ID: o.id, Error: rpcError(failure)}
	}
	text, err := response.Encode()
	if err != nil {
		return err
	}
	if !o.streams {
		_, err = o.w.Write(text)
		return err
	}
	o.started = true
	o.w.Header().Set("Content-Type", mcpwire.TypeEvents)
	return mcpwire.WriteEvent(o.w, "data: %s\n", text)
}

// rpcError gives only the last detail, which is A2A's: each SDK reads just one.
func rpcError(err error) *mcpwire.Error {
	s, kind := describe(err)
	details := s.GetDetails()
	detail, _ := a2awire.FromProto(details[len(details)-1]) // an ErrorInfo
	return &mcpwire.Error{Code: kind.JSONRPC, Message: s.GetMessage(), Data: []jsontext.Value{detail}}
}
