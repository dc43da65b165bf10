// Package contracts_test hands tasks from agent to agent through real sidecars, on each kind of store.
package contracts_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/store/storetest"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/authn/devca"
	"github.com/postern/postern/pkg/policy"
	"github.com/postern/postern/pkg/toolserver"
	pb "github.com/postern/postern/proto/postern/v1"
)

func TestMain(m *testing.M) {
	if os.Getenv("POSTERN_TESTBED_SIDECAR") != "" {
		testbed.Main(m)
	}
	os.Exit(storetest.Main(m))
}

const repoPolicy = `version: 1
users: [{issuer: "https://login.example", audience: postern, jwks: certs/jwks.json, claims: {roles: roles, scope: {file: files}}}]
dimensions: {file: {kind: path, exclusive: true}}
registry:
  repo: {subject: "spiffe://example.org/repo", origin: "https://@repo@", grants: [read, edit, brief, test, merge, note], auditors: [auditor]}
  wiki: {subject: "spiffe://example.org/wiki", origin: "https://@wiki@", grants: [read]}
  lead: {subject: "spiffe://example.org/lead", roles: [lead], scope: {file: "*"}}
  chief: {subject: "spiffe://example.org/chief", roles: [chief], scope: {file: "*"}}
  assistant: {subject: "spiffe://example.org/assistant", roles: [chief], scope: {file: "*"}, acts_for: {}}
  worker: {subject: "spiffe://example.org/worker", roles: [worker], scope: {file: "*"}}
  helper: {subject: "spiffe://example.org/helper", roles: [worker], scope: {file: "*"}}
  editor: {subject: "spiffe://example.org/editor", roles: [editor], scope: {file: "*"}}
  reviewer: {subject: "spiffe://example.org/reviewer", roles: [reviewer], scope: {file: "*"}}
  auditor: {subject: "spiffe://example.org/auditor", roles: [auditor], scope: {file: [src/]}}
  console: {subject: "spiffe://example.org/console", relays_approvals: console}
roles:
  lead: {delegates: ["repo/*"]}
  chief: {delegates: ["repo/*", "wiki/*"]}
  worker: {by_contract: ["repo/*", "wiki/*"], delegates: ["repo/*"]}
  editor: {can: ["repo/*"]}
  reviewer: {}
  auditor: {}
tools:
  repo/read: {read_only: true, scoped_args: {file: [files]}}
  repo/edit: {scoped_args: {file: [files]}, timeout: 2m}
  repo/brief: {scoped_args: {file: [files]}, timeout: 6s}
  repo/merge: {scoped_args: {file: [files]}, facts: {edits: {tool: edits, args: {}}}}
  repo/test: {read_only: true, timeout: 2m}
  repo/edits: {read_only: true}
  wiki/read: {read_only: true}
rules:
  - {id: routine, tools: ["repo/*"], effect: allow}
  - {id: review, tools: [repo/merge], when: '"src/auth.go" in args.files', effect: ask, approvers: [reviewer]}
`

// world is the service repo, and parties who dial it themselves.
type world struct {
	*testbed.Bed
	t            *testing.T
	db           *storetest.Database
	tools        *testbed.Tools
	repo         *testbed.Sidecar
	lead, worker party
	// release lets one call answer whose arguments say "hang".
	release chan struct{}

	mu sync.Mutex
	// writing counts the writes that are running, and mostWriting is its peak.
	writing, mostWriting, edits int
}

func onBoth(t *testing.T, test func(*world)) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T, db *storetest.Database) { test(newWorld(t, db)) })
}

func newWorld(t *testing.T, db *storetest.Database) *world {
	w := &world{Bed: testbed.New(t, repoPolicy), t: t, db: db, release: make(chan struct{})}
	var tools []toolserver.Tool
	for _, name := range []string{"read", "edit", "brief", "test", "merge", "note", "edits"} {
		tools = append(tools, toolserver.Tool{Name: name, Run: w.serve})
	}
	w.tools = w.Tools(tools...)
	w.repo = w.replica("repo", "repo")
	w.lead, w.worker = w.as("lead", w.repo), w.as("worker", w.repo)
	return w
}

func (w *world) serve(ctx context.Context, c *toolserver.Call) (any, error) {
	if c.GetTool() == "edits" {
		return map[string]int{"edits": w.countWrite(0)}, nil
	}
	if c.GetTool() == "edit" {
		w.countWrite(+1)
		defer w.countWrite(-1)
	}
	if strings.Contains(c.GetArgumentsJson(), "progress") {
		_ = c.Progress(1, 2, "half done") // the caller checks that it came
	}
	if strings.Contains(c.GetArgumentsJson(), "hang") {
		select {
		case <-w.release:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if strings.Contains(c.GetArgumentsJson(), "fail") {
		return nil, status.Error(codes.FailedPrecondition, "the secret test is red")
	}
	return jsontext.Value(c.GetArgumentsJson()), nil
}

// countWrite returns how many edits have ended.
func (w *world) countWrite(change int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writing += change
	w.mostWriting, w.edits = max(w.mostWriting, w.writing), w.edits-min(change, 0)
	return w.edits
}

func (w *world) replica(name, service string) *testbed.Sidecar {
	spec := fleet.Service(name, w.tools.Upstream())
	spec.Identity, spec.More = service, fleet.Settings{"store": w.db.Setting()}
	return w.Start(spec)
}

// crash is kill -9, and a restart.
func (w *world) crash() {
	w.t.Helper()
	w.repo.Kill()
	testbed.Must(w.t, w.repo.Start())
	w.lead, w.worker = w.as("lead", w.repo), w.as("worker", w.repo)
}

// ran counts the calls of one tool that have reached the tool server.
func (w *world) ran(tool string) int {
	return len(slices.DeleteFunc(w.tools.Calls(), func(c *pb.CallToolRequest) bool { return c.GetTool() != tool }))
}

// hang starts a call that stays in the tool until it is released, and returns its error later.
func (w *world) hang(p party, tool, file string) <-chan error {
	before, done := w.ran(tool), make(chan error, 1)
	go func() { done <- p.send("repo/"+tool, fmt.Sprintf(`{"files":[%q],"hang":true}`, file)) }()
	testbed.Eventually(w.t, "the call is in the tool", func() bool { return w.ran(tool) > before })
	return done
}

func (w *world) finish(done <-chan error) {
	w.t.Helper()
	w.release <- struct{}{}
	testbed.Must(w.t, <-done)
}

func (w *world) token(user, audience string) string {
	token, err := w.CA.Token(devca.Token{User: user, Audience: audience, Roles: []string{"editor"}, Claims: map[string]any{"files": []string{"src/"}}})
	testbed.Must(w.t, err)
	return token
}

// party is a client of one sidecar's ToolService and ContractService.
type party struct {
	testbed.Client
	t         testing.TB
	contracts pb.ContractServiceClient
	options   call.Options
}

func (w *world) as(workload string, service *testbed.Sidecar) party {
	return through(w.t, w.Direct(workload, service))
}

func through(t testing.TB, c testbed.Client) party {
	return party{Client: c, t: t, contracts: pb.NewContractServiceClient(c.Conn)}
}

func (p party) on(task string) party       { p.options.Task = task; return p }
func (p party) forUser(token string) party { p.options.UserToken = token; return p }
func (p party) keyed(key string) party     { p.options.Key = key; return p }

func (p party) send(tool, args string) error {
	_, err := p.CallWith(p.t.Context(), tool, args, p.options)
	return err
}

// do calls a tool of repo on some files. It fails if one of them is named "fail".
func (p party) do(tool string, files ...string) error {
	return p.send("repo/"+tool, `{"files":["`+strings.Join(files, `","`)+`"]}`)
}

func (p party) must(tool string, files ...string) {
	p.t.Helper()
	testbed.Must(p.t, p.do(tool, files...))
}

func (p party) refused(reason policy.Reason, tool string, files ...string) call.Denial {
	p.t.Helper()
	return *testbed.Denied(p.t, p.do(tool, files...), reason)
}

var patiently = grpc.WaitForReady(true)

func parse(t testing.TB, yaml string) *pb.Terms {
	t.Helper()
	terms, err := contract.ParseFile("task.yaml", []byte("{"+yaml+"}"))
	testbed.Must(t, err)
	return terms
}

func (p party) tryIssue(yaml string) error {
	_, err := p.contracts.CreateContract(p.t.Context(), &pb.CreateContractRequest{Terms: parse(p.t, yaml), UserToken: p.options.UserToken}, patiently)
	return wire.ParseStatus(err)
}

func (p party) issue(yaml string) {
	p.t.Helper()
	testbed.Must(p.t, p.tryIssue(yaml))
}

func (p party) tryEnd(m *pb.EndContractRequest) (*pb.EndContractResponse, error) {
	m.UserToken = p.options.UserToken
	response, err := p.contracts.EndContract(p.t.Context(), m, patiently)
	return response, wire.ParseStatus(err)
}

func (p party) revoke(task string) *pb.EndContractResponse {
	p.t.Helper()
	response, err := p.tryEnd(&pb.EndContractRequest{Task: task})
	testbed.Must(p.t, err)
	return response
}

// list returns every contract of a task that p sees, or of all tasks.
func (p party) list(task string) []*pb.Contract {
	p.t.Helper()
	response, err := p.contracts.ListContracts(p.t.Context(), &pb.ListContractsRequest{Task: task, Ended: true, UserToken: p.options.UserToken}, patiently)
	testbed.Must(p.t, err)
	return response.GetContracts()
}

func (p party) get(task string) *pb.Contract {
	p.t.Helper()
	found := p.list(task)
	if len(found) == 0 {
		p.t.Fatalf("%s is not listed", task)
	}
	return found[0]
}

func (p party) state(task string) string { return contract.StateName(p.get(task).GetState()) }

// together runs f n times at once, and counts the errors by reason; "" is none.
func together(n int, f func(i int) error) map[policy.Reason]int {
	errs := make([]error, n)
	var running sync.WaitGroup
	for i := range n {
		running.Go(func() { errs[i] = f(i) })
	}
	running.Wait()
	counts := map[policy.Reason]int{}
	for _, err := range errs {
		if reason := testbed.Reason(err); reason != "" || err == nil {
			counts[reason]++
		} else {
			counts[policy.Reason(err.Error())]++
		}
	}
	return counts
}

// drain has 32 callers read until each is refused, and returns how many reads were answered.
func drain(t *testing.T, callers ...party) int {
	t.Helper()
	answered := make([]int, 32)
	ends := together(len(answered), func(i int) error {
		for ; ; answered[i]++ {
			if err := callers[i%len(callers)].do("read", "a"); err != nil {
				return err
			}
		}
	})
	equal(t, ends[policy.ContractInvalid], len(answered))
	total := 0
	for _, n := range answered {
		total += n
	}
	return total
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func contains(t testing.TB, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Fatalf("%q lacks %q", text, part)
	}
}
