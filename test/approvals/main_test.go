// Package approvals_test takes calls from ask to result through real sidecars, on each kind of store.
package approvals_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/store/storetest"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/authn/devca"
	"github.com/postern/postern/pkg/policy"
	"github.com/postern/postern/pkg/toolserver"
	pb "github.com/postern/postern/proto/postern/v1"
)

func TestMain(m *testing.M) { testbed.Main(withStores{m}) }

// withStores runs the tests, and then stops PostgreSQL.
type withStores struct{ m *testing.M }

func (w withStores) Run() int { return storetest.Main(w.m) }

const shopPolicy = `version: 1
users: [{issuer: "https://login.example", audience: postern, jwks: "https://login.example/keys", claims: {roles: roles}}]
registry:
  shop: {subject: "spiffe://example.org/shop", origin: "https://@shop@", grants: [pay, note, read, merge, test, move]}
  depot: {subject: "spiffe://example.org/depot", origin: "https://@depot@", grants: [pay], enabled: false}
  clerk: {subject: "spiffe://example.org/clerk", roles: [clerk, manager]}
  other: {subject: "spiffe://example.org/other", roles: [clerk]}
  boss: {subject: "spiffe://example.org/boss", roles: [manager]}
  helper: {subject: "spiffe://example.org/helper", roles: [clerk], acts_for: {}}
  console: {subject: "spiffe://example.org/console", relays_approvals: console}
roles:
  clerk: {can: ["shop/*", "depot/*"]}
  manager: {}
tools:
  shop/read: {read_only: true}
  shop/test: {read_only: true}
  shop/revision: {read_only: true}
  shop/merge: {facts: {head: {tool: revision, args: {}}}, risk: "10"}
rules:
  - {id: notes, tools: [shop/note], effect: allow}
  - {id: check, tools: [shop/pay, shop/merge, depot/pay], effect: ask, approvers: [manager], remember: [to]}
  - {id: confirm, tools: [shop/move], effect: ask, approvers: [user]}
`

// world is a shop with its sidecar, and a clerk and a boss who dial it themselves.
type world struct {
	*testbed.Bed
	t           *testing.T
	db          *storetest.Database
	served      []toolserver.Tool
	tools       *testbed.Tools
	shop        *testbed.Sidecar
	clerk, boss party
	revision    atomic.Int64
	// release lets calls whose arguments say "hang" answer.
	release chan struct{}
}

func onBoth(t *testing.T, test func(*world)) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T, db *storetest.Database) { test(newWorld(t, db)) })
}

func onSQLite(t *testing.T) *world {
	t.Parallel()
	return newWorld(t, storetest.SQLite(t))
}

func newWorld(t *testing.T, db *storetest.Database) *world {
	w := &world{Bed: testbed.New(t, shopPolicy), t: t, db: db, release: make(chan struct{})}
	revision := toolserver.Tool{Name: "revision", Run: func(context.Context, *toolserver.Call) (any, error) {
		return map[string]int64{"revision": w.revision.Load()}, nil
	}}
	tools := testbed.Echo("pay", "note", "read", "merge", "test", "move")
	for i, tool := range tools {
		tools[i].Run = func(ctx context.Context, c *toolserver.Call) (any, error) {
			if c.GetArgumentsJson() == hang {
				select {
				case <-w.release:
				case <-ctx.Done():
					return nil, ctx.Err()
				}
			}
			return tool.Run(ctx, c)
		}
	}
	w.served = append(tools, revision)
	w.tools = w.Tools(w.served...)
	w.shop = w.replica("shop")
	w.clerk, w.boss = w.as("clerk", w.shop), w.as("boss", w.shop)
	return w
}

const hang = `{"hang":true}`

func (w *world) replica(name string) *testbed.Sidecar {
	spec := fleet.Service(name, w.tools.Upstream())
	spec.Identity, spec.More = "shop", fleet.Settings{"store": w.db.Setting(), "jwks": fleet.Settings{devca.DefaultIssuer: w.CA.JWKSFile()}}
	return w.Start(spec)
}

// crash is kill -9, and a restart.
func (w *world) crash() {
	w.t.Helper()
	w.shop.Kill()
	testbed.Must(w.t, w.shop.Start())
	w.clerk, w.boss = w.as("clerk", w.shop), w.as("boss", w.shop)
}

// ran counts the calls of one tool that have reached the tool server.
func (w *world) ran(tool string) int {
	return len(slices.DeleteFunc(w.tools.Calls(), func(c *pb.CallToolRequest) bool { return c.GetTool() != tool }))
}

func (w *world) token(user, audience string, roles ...string) string {
	token, err := w.CA.Token(devca.Token{User: user, Audience: audience, Roles: roles})
	testbed.Must(w.t, err)
	return token
}

// party is a client of one sidecar's ToolService and ApprovalService.
type party struct {
	testbed.Client
	t         *testing.T
	approvals pb.ApprovalServiceClient
	options   call.Options
}

func (w *world) as(workload string, service *testbed.Sidecar) party {
	return w.through(w.Direct(workload, service))
}

func (w *world) through(c testbed.Client) party {
	return party{Client: c, t: w.t, approvals: pb.NewApprovalServiceClient(c.Conn)}
}

func (p party) with(options call.Options) party { p.options = options; return p }

// call and resume return the result's text.
func (p party) call(tool, args string) (string, error) {
	result, err := p.CallWith(p.t.Context(), tool, args, p.options)
	if err != nil {
		return "", err
	}
	return string(result.Structured), nil
}

func (p party) resume(id string) (string, error) {
	response, err := p.API().ResumeCall(p.t.Context(), &pb.ResumeCallRequest{ApprovalId: id, Options: wire.Options(p.options)}, grpc.WaitForReady(true))
	return response.GetResult().GetResultJson(), wire.ParseStatus(err)
}

func (p party) ask(tool, args string) string {
	p.t.Helper()
	_, err := p.call(tool, args)
	return testbed.Denied(p.t, err, policy.ApprovalPending).ApprovalID
}

func (p party) judge(m *pb.JudgeRequest) error {
	m.UserToken = p.options.UserToken
	_, err := p.approvals.Judge(p.t.Context(), m, grpc.WaitForReady(true))
	return wire.ParseStatus(err)
}

func (p party) tryApprove(id string) error {
	return p.judge(&pb.JudgeRequest{Id: id, Kind: pb.VerdictKind_VERDICT_KIND_APPROVE})
}

func (p party) approve(id string) {
	p.t.Helper()
	testbed.Must(p.t, p.tryApprove(id))
}

func (p party) get(id string) (*pb.Approval, error) {
	response, err := p.approvals.GetApproval(p.t.Context(), &pb.GetApprovalRequest{Id: id, UserToken: p.options.UserToken}, grpc.WaitForReady(true))
	return response.GetApproval(), wire.ParseStatus(err)
}

// nextPending waits for the one approval that is pending.
func (p party) nextPending() (id string) {
	p.t.Helper()
	testbed.Eventually(p.t, "a call is pending", func() bool {
		response, _ := p.approvals.ListApprovals(p.t.Context(), &pb.ListApprovalsRequest{})
		for _, m := range response.GetApprovals() {
			id = m.GetId()
		}
		return id != ""
	})
	return id
}

// outcome is a result's text, a denial's reason or another error's text.
func outcome(text string, err error) string {
	if reason := testbed.Reason(err); reason != "" {
		return string(reason)
	} else if err != nil {
		return fmt.Sprint("failed: ", err)
	}
	return text
}

// start runs f beside the test, and returns a function that waits for its outcome.
func start(f func() (string, error)) func() string {
	ended := make(chan string, 1)
	go func() { ended <- outcome(f()) }()
	return func() string { return <-ended }
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}
