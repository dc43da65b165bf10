package approval

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/store/storetest"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

func TestMain(m *testing.M) { os.Exit(storetest.Main(m)) }

const shopPolicy = `
version: 1
users: [{issuer: "https://id.example", audience: shop, claims: {roles: roles, scope: {shop: shops}}}]
registry:
  shop: {subject: "spiffe://t.org/shop", origin: "https://shop.example", grants: ["*"]}
  agent: {subject: "spiffe://t.org/agent", roles: [clerk, manager], scope: {shop: "*"}}
  other: {subject: "spiffe://t.org/other", roles: [clerk], scope: {shop: "*"}}
  helper: {subject: "spiffe://t.org/helper", roles: [clerk], scope: {shop: "*"}, acts_for: {}}
  lead: {subject: "spiffe://t.org/lead", roles: [manager], scope: {shop: "*"}}
  ann: {subject: "spiffe://t.org/ann", roles: [manager], scope: {shop: "*"}}
  bob: {subject: "spiffe://t.org/bob", roles: [manager], scope: {shop: [a]}}
  cfo: {subject: "spiffe://t.org/cfo", roles: [finance], scope: {shop: "*"}}
  console: {subject: "spiffe://t.org/console", relays_approvals: console}
roles:
  clerk: {can: ["shop/*"]}
  manager: {delegates: ["shop/*"]}
  finance: {}
tools:
  shop/refund: {scoped_args: {shop: [shop]}, facts: {order: {tool: order, args: {}}}, risk: "7"}
  shop/order: {read_only: true}
rules:
  - {id: notes, tools: [shop/note], effect: allow}
  - {id: check, tools: [shop/refund], effect: ask, approvers: [manager], ttl: 10m, remember: [amount]}
  - {id: large, tools: [shop/refund], when: "args.amount > 1000", effect: ask, approvers: [finance]}
  - {id: two, tools: [shop/close], effect: ask, approvers: [manager], quorum: 2}
  - {id: confirm, tools: [shop/move], effect: ask, approvers: [user]}
`

const small = `{"shop":"a","amount":5}`

var shopTools = policy.NewAnnouncement("shop", "https://shop.example",
	[]policy.Definition{{Name: "refund"}, {Name: "order"}, {Name: "note"}, {Name: "close"}, {Name: "move"}})

// rig is a ledger with a real policy and store. It stands in for the gate.
type rig struct {
	*Ledger
	t       testing.TB
	db      *storetest.Database
	api     *Service
	current atomic.Pointer[policy.Policy]
	// fact is what the order tool returns, and contract is that of every call.
	fact     string
	contract *policy.Contract
}

func onBoth(t *testing.T, test func(*testing.T, *rig)) {
	storetest.Run(t, func(t *testing.T, db *storetest.Database) { test(t, newRig(t, db, Options{})) })
}

func newRig(t testing.TB, db *storetest.Database, options Options) *rig {
	g := &rig{t: t, db: db, fact: `{"paid":true}`}
	g.edit("", "")
	options.Store, options.Policy, options.Log = db.Open(t, "shop", Schema), g.current.Load, zap.NewNop()
	g.Ledger = NewLedger(options)
	g.api = &Service{Ledger: g.Ledger, Gate: g, Draining: func() bool { return false }}
	return g
}

func (g *rig) restart() *rig {
	must(g.t, g.store.Close())
	return newRig(g.t, g.db, g.options)
}

func (g *rig) edit(old, replacement string) {
	p, err := policy.Compile(policy.File{Name: "policy.yaml", Data: []byte(strings.Replace(shopPolicy, old, replacement, 1))})
	must(g.t, err)
	g.current.Store(p)
}

// party reads "WORKLOAD" or "WORKLOAD:USER". Every user is a clerk and a manager.
func party(who string) Party {
	name, user, _ := strings.Cut(who, ":")
	p := Party{Name: name, Identity: policy.Identity{Subject: "spiffe://t.org/" + name}}
	if user != "" {
		p.User = &policy.User{Issuer: "https://id.example", ID: user, Roles: []string{"clerk", "manager"}, Scope: policy.Scope{"shop": {"a"}}}
		p.Relayed = name == "console"
	}
	return p
}

func (*rig) Identify(_ context.Context, who string) (Party, error) { return party(who), nil }
func (*rig) RefuseApprover(Party, string, *call.Denial)            {}
func (*rig) Name() string                                          { return "shop" }
func (*rig) Serves(tool string) bool                               { _, ok := shopTools.Tool(tool); return ok }

func newCall(who, tool, args string) *Call {
	return &Call{Caller: party(who), For: party(who), ID: "call", Service: "shop", Tool: tool, Args: []byte(args), Session: "s", Timeout: time.Minute}
}

func keyed(c *Call, key string) *Call { c.Key = key; return c }

func (g *rig) question(c *Call) *Question {
	request := &policy.Request{Caller: c.Caller.Identity, User: c.Caller.User, Service: "shop", Tool: c.Tool, Args: c.Args, Now: time.Now()}
	admitted, denial := g.current.Load().Admit(request, shopTools)
	if denial != nil {
		panic(denial)
	}
	facts := admitted.Facts()
	for i := range facts {
		facts[i].Result = []byte(g.fact)
	}
	decision := admitted.Decide(facts)
	if decision.Denial != nil {
		panic(decision.Denial)
	}
	c.Canonical = admitted.CanonicalArgs()
	return NewQuestion(c, admitted, decision, g.contract)
}

func (g *rig) begin(c *Call) Step {
	step, err := g.Begin(g.t.Context(), c, g.question(c))
	if err != nil {
		g.t.Error(err)
	}
	return step
}

func (g *rig) ask(who, tool, args string) string {
	g.t.Helper()
	return g.refused(g.begin(newCall(who, tool, args)), policy.ApprovalPending).ApprovalID
}

func (g *rig) resume(who, id string) Step {
	c, err := g.Stored(g.t.Context(), party(who), id)
	if err != nil {
		refusal, _ := errors.AsType[*call.Denial](err)
		return Step{Refusal: refusal}
	}
	c.Timeout = time.Minute
	return g.begin(c)
}

func (g *rig) refused(step Step, reason policy.Reason) call.Denial {
	g.t.Helper()
	if step.Refusal == nil || step.Refusal.Reason != reason {
		g.t.Fatalf("got %+v (%v), want %s", step, step.Refusal, reason)
	}
	return *step.Refusal
}

func (g *rig) runs(step Step) *Run {
	g.t.Helper()
	if step.Run == nil {
		g.t.Fatalf("got %+v (%v), want it to run", step, step.Refusal)
	}
	return step.Run
}

func (g *rig) replays(step Step, want string) {
	g.t.Helper()
	if step.Replay == nil || string(step.Replay.Result.Structured) != want {
		g.t.Fatalf("got %+v (%v), want a replay of %s", step, step.Refusal, want)
	}
}

func result(text string) (*call.Result, error) { return &call.Result{Structured: []byte(text)}, nil }

// say gives a verdict, by default approve, and returns the new state or the reason for refusing it.
func (g *rig) say(who, id string, m *pb.JudgeRequest) string {
	m = cmp.Or(m, &pb.JudgeRequest{})
	m.UserToken, m.Id, m.Kind = who, id, cmp.Or(m.Kind, approve)
	response, err := g.api.Judge(g.t.Context(), m)
	return stateOr(response.GetApproval(), err)
}

func (g *rig) get(who, id string) (*pb.Approval, error) {
	response, err := g.api.GetApproval(g.t.Context(), &pb.GetApprovalRequest{UserToken: who, Id: id})
	return response.GetApproval(), err
}

func (g *rig) reply(who, id string) string {
	response, err := g.api.Answer(g.t.Context(), &pb.AnswerRequest{UserToken: who, Id: id, Answer: "because"})
	return stateOr(response.GetApproval(), err)
}

func stateOr(m *pb.Approval, err error) string {
	if d, ok := errors.AsType[*call.Denial](wire.ParseStatus(err)); ok {
		return string(d.Reason)
	} else if err != nil {
		return err.Error()
	}
	return StateName(m.GetState())
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}
