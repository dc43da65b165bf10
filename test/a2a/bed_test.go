// Package a2a_test drives real sidecars with the official SDK's client and server.
package a2a_test

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	a2agrpc "github.com/a2aproject/a2a-go/v2/a2agrpc/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/postern/postern/internal/a2atest"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/policy"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const basePolicy = `
version: 1
registry:
  helper:
    subject: spiffe://example.org/helper
    origin: https://@helper@
    grants: [echo, lookup, refund, work, ask, hold, fail, secret, message, tasks.*, tool.*]
    # more
  ann: {subject: spiffe://example.org/ann, roles: [clerk, talker], scope: {shop: [a]}}
  bob: {subject: spiffe://example.org/bob, roles: [clerk]}
  boss: {subject: spiffe://example.org/boss, roles: [boss], scope: {shop: "*"}}
roles:
  clerk: {can: [helper/echo, helper/lookup, helper/refund, helper/work, helper/ask, helper/hold, helper/fail, helper/tasks.*, helper/tool.*]}
  talker: {can: [helper/message]}
  boss: {}
rules:
  - {id: open, tools: [helper/*], effect: allow}
  - {id: no-drop, tools: [helper/echo], effect: deny, when: "has(args.text) && args.text.contains('drop')"}
  - {id: refunds, tools: [helper/refund], effect: ask, approvers: [boss]}
tools:
  helper/lookup: {scoped_args: {shop: [shop]}}
  helper/tool.lookup: {scoped_args: {shop: [shop]}}
`

var (
	skills   = []string{"echo", "lookup", "refund", "secret", a2atest.Work, a2atest.Ask, a2atest.Hold, a2atest.Fail}
	bindings = []string{"jsonrpc", "grpc"}
)

// world is an agent and a plain tool server behind one sidecar, and Ann's sidecar.
type world struct {
	*testbed.Bed
	t           *testing.T
	agent       *a2atest.Agent
	tools       *testbed.Tools
	helper, ann *testbed.Sidecar
}

func prepare(t *testing.T, policy string) *world {
	t.Parallel()
	w := &world{Bed: testbed.New(t, policy), t: t, agent: a2atest.Start(t, skills...)}
	w.tools = w.Tools(testbed.Echo("tool.lookup")...)
	return w
}

func (w *world) start(upstream fleet.Settings) *world {
	w.helper = w.Start(fleet.Service("helper", upstream, w.tools.Upstream()))
	w.ann = w.caller("ann")
	return w
}

func (w *world) caller(name string) *testbed.Sidecar {
	return w.Start(fleet.Spec{Name: name, Agent: fleet.Settings{"mcp": "@" + name + "/http@"}})
}

// eachPairing runs test with each binding of the upstream, and for each with both of the door.
func eachPairing(t *testing.T, policy string, test func(t *testing.T, w *world, door string)) {
	t.Parallel()
	for _, binding := range bindings {
		t.Run("to "+binding, func(t *testing.T) {
			w := prepare(t, policy)
			w.start(w.agent.Upstream(binding))
			for _, door := range bindings {
				t.Run("from "+door, func(t *testing.T) { test(t, w, door) })
			}
		})
	}
}

func (w *world) url(caller string) string {
	return "http://" + w.Address(caller+"/http") + "/a2a/helper"
}

func (w *world) card(t *testing.T, caller string) *a2a.AgentCard {
	card, err := agentcard.DefaultResolver.Resolve(t.Context(), w.url(caller))
	testbed.Must(t, err)
	return card
}

// client is the SDK's, made from the card that the caller's sidecar serves.
func (w *world) client(t *testing.T, caller, binding string) client {
	c, err := a2aclient.NewFromCard(t.Context(), w.card(t, caller), a2agrpc.WithGRPCTransport(grpc.WithTransportCredentials(insecure.NewCredentials())),
		a2aclient.WithConfig(a2aclient.Config{PreferredTransports: []a2a.TransportProtocol{a2a.TransportProtocol(strings.ToUpper(binding))}}))
	testbed.Must(t, err)
	t.Cleanup(func() { _ = c.Destroy() })
	return client{c, t}
}

// direct is the SDK's client on the service's mTLS port.
func (w *world) direct(t *testing.T, caller string) client {
	transport := a2agrpc.NewGRPCTransport(w.Direct(caller, w.helper).Conn)
	use := func(context.Context, *a2a.AgentCard, *a2a.AgentInterface) (a2aclient.Transport, error) {
		return transport, nil
	}
	port := &a2a.AgentInterface{URL: w.helper.ServeAddr, ProtocolBinding: a2a.TransportProtocolGRPC, ProtocolVersion: a2a.Version, Tenant: "helper"}
	c, err := a2aclient.NewFromEndpoints(t.Context(), []*a2a.AgentInterface{port}, a2aclient.WithTransport(port.ProtocolBinding, a2aclient.TransportFactoryFn(use)))
	testbed.Must(t, err)
	return client{c, t}
}

type client struct {
	*a2aclient.Client
	t *testing.T
}

func request(skill string, parts ...*a2a.Part) *a2a.SendMessageRequest {
	m := a2a.NewMessage(a2a.MessageRoleUser, parts...)
	if skill != "" {
		m.SetMeta("skill", skill)
	}
	return &a2a.SendMessageRequest{Message: m}
}

func say(skill, text string) *a2a.SendMessageRequest { return request(skill, a2a.NewTextPart(text)) }

func (c client) try(r *a2a.SendMessageRequest) error {
	_, err := c.SendMessage(c.t.Context(), r)
	return err
}

func (c client) send(r *a2a.SendMessageRequest) a2a.SendMessageResult {
	c.t.Helper()
	answer, err := c.SendMessage(c.t.Context(), r)
	testbed.Must(c.t, err)
	return answer
}

func (c client) task(r *a2a.SendMessageRequest) *a2a.Task {
	c.t.Helper()
	return c.send(r).(*a2a.Task)
}

func (c client) get(id a2a.TaskID) (*a2a.Task, error) {
	return c.GetTask(c.t.Context(), &a2a.GetTaskRequest{ID: id})
}

func collect(events iter.Seq2[a2a.Event, error]) (all []a2a.Event, err error) {
	for event, err := range events {
		if err != nil {
			return all, err
		}
		all = append(all, event)
	}
	return all, nil
}

func asJSON(v any) string {
	text, _ := json.Marshal(v)
	return string(text)
}

// denied returns what an application learns of a denial, and fails the test if err is another error.
func denied(t *testing.T, err error, reason policy.Reason) map[string]string {
	t.Helper()
	if e, ok := errors.AsType[*a2a.Error](err); ok {
		if metadata, _ := e.ErrorInfo().Value["metadata"].(map[string]string); metadata["reason"] == string(reason) {
			return metadata
		}
	}
	t.Fatalf("got %v, want a denial with %s", err, reason)
	return nil
}

// unseen fails the test if f makes a request reach the agent or the tool server.
func (w *world) unseen(t *testing.T, f func()) {
	t.Helper()
	requests, calls := len(w.agent.Requests()), len(w.tools.Calls())
	if f(); len(w.agent.Requests()) != requests || len(w.tools.Calls()) != calls {
		t.Fatalf("something got through: %s %v", asJSON(w.agent.Requests()[requests:]), w.tools.Calls()[calls:])
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}
