// Package a2a is the door for callers that speak A2A 1.0, over JSON-RPC or gRPC.
package a2a

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/go-json-experiment/json"

	"github.com/postern/postern/internal/a2awire"
	"github.com/postern/postern/internal/call"
)

// Door decodes A2A requests into calls.
type Door struct {
	gate call.Gate
	// grpcAddress is where the same door takes gRPC, for the cards that it serves over HTTP.
	grpcAddress string
}

// New returns a door to gate. If grpcAddress is not empty, cards offer it as a second interface.
func New(gate call.Gate, grpcAddress string) *Door { return &Door{gate, grpcAddress} }

// request is one request in either binding.
type request struct {
	call.Call
	method string
	params []byte
	// interfaces returns those that a card lists for the service.
	interfaces func() []*a2a.AgentInterface
	// send takes the events of a method that streams.
	send func([]byte) error
	// streamed says that it has taken one.
	streamed bool
	// outcome has the headers that name the receipt.
	outcome call.Headers
}

// serve returns the result of r. For a method that streams, that is nil.
func (d *Door) serve(ctx context.Context, r *request, headers map[string][]string) ([]byte, error) {
	if err := r.route(headers); err != nil {
		return nil, d.refuse(r, err)
	}
	result, err := d.answer(ctx, r)
	switch {
	case err != nil:
		return nil, err
	case !a2awire.Streams(r.method):
		return a2awire.Encode(result), nil
	case r.streamed:
		return nil, nil
	}
	return nil, r.send(a2awire.Encode(result))
}

func (d *Door) answer(ctx context.Context, r *request) (any, error) {
	switch i := slices.IndexFunc(a2awire.Operations, func(o a2awire.Operation) bool { return o.Method == r.method }); {
	case i >= 0:
		r.Tool, r.Args = a2awire.Operations[i].Tool, r.params
		return d.operate(ctx, r)
	case r.method == a2awire.SendMessage, r.method == a2awire.SendStreamingMessage:
		return d.message(ctx, r)
	case r.method == a2awire.GetCard:
		return d.card(ctx, r)
	}
	return nil, d.refuse(r, fmt.Errorf("%w: A2A 1.0 has no method %.64q", a2a.ErrMethodNotFound, r.method))
}

// route reads the options and the service, which may be given in several ways if they agree.
func (r *request) route(headers map[string][]string) error {
	inPath := r.Service
	if err := r.ReadHeaders(headers); err != nil {
		return err
	}
	if versions := r.Headers[strings.ToLower(a2a.SvcParamVersion)]; len(versions) > 0 && !a2awire.Version1(versions[0]) {
		return fmt.Errorf("%w: this is an interface for A2A 1.0", a2a.ErrVersionNotSupported)
	}
	tenant, err := r.takeTenant()
	if err != nil {
		return err
	}
	named := slices.Compact(slices.DeleteFunc([]string{inPath, r.Service, tenant}, func(s string) bool { return s == "" }))
	if len(named) != 1 {
		return errors.New("name one service: in the URL, in the header postern-service, or as the tenant")
	}
	r.Service = named[0]
	return nil
}

func (r *request) takeTenant() (tenant string, err error) {
	var params a2awire.Object
	if err := a2awire.ParseParams(r.params, &params); err != nil {
		return "", err
	}
	if value := params["tenant"]; value != nil && json.Unmarshal(value, &tenant) != nil {
		return "", errors.New("tenant must be the name of a service")
	}
	delete(params, "tenant")
	r.params = a2awire.Encode(params)
	return tenant, nil
}

// run passes r through the gate.
func (d *Door) run(ctx context.Context, r *request) (*call.Result, error) {
	if a2awire.Streams(r.method) {
		r.Emit = r.emit
	}
	result, err := d.gate.Call(ctx, &r.Call)
	if err != nil {
		return nil, err
	}
	r.outcome = call.Headers{call.HeaderReceipt: {result.Receipt.String()}}
	if result.Degraded {
		r.outcome[call.HeaderDegraded] = []string{"true"}
	}
	return result, nil
}

func (r *request) emit(e call.Event) error {
	if e.Message == nil {
		return nil
	}
	var event a2awire.Event
	if json.Unmarshal(e.Message, &event) != nil || !event.Valid() {
		return errNotA2A
	}
	r.streamed = true
	return r.send(a2awire.Encode(event))
}

var errNotA2A = a2awire.KindOf(a2a.ErrInvalidAgentResponse).Failf("the call ran, but its result, as the policy lets it out, does not have the form that A2A needs")

// operate runs a method on tasks, whose tool takes its parameters and gives its result.
func (d *Door) operate(ctx context.Context, r *request) (any, error) {
	result, err := d.run(ctx, r)
	if err != nil {
		return nil, err
	}
	var value any = &a2awire.Object{}
	task := &a2awire.Task{}
	switch r.method {
	case a2awire.ListTasks:
		value = &a2awire.TaskList{}
	case a2awire.GetTask, a2awire.CancelTask, a2awire.SubscribeToTask:
		value = task
	}
	switch {
	case json.Unmarshal(result.Structured, value) != nil:
		return nil, errNotA2A
	case r.method == a2awire.SubscribeToTask:
		return a2awire.Event{Task: task}, nil
	}
	return value, nil
}
