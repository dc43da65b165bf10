package contract

import (
	"context"
	"os"
	"testing"

	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/store/storetest"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

func TestMain(m *testing.M) { os.Exit(storetest.Main(m)) }

const repoPolicy = `version: 1
dimensions: {file: {kind: path, exclusive: true}}
registry:
  repo: {subject: "spiffe://example.org/repo", origin: "https://repo.example", grants: ["*"]}
  lead: {subject: "spiffe://example.org/lead", roles: [lead], scope: {file: "*"}}
  assistant: {subject: "spiffe://example.org/assistant", roles: [lead], scope: {file: "*"}, acts_for: {}}
  worker: {subject: "spiffe://example.org/worker", roles: [lead], scope: {file: "*"}}
  helper: {subject: "spiffe://example.org/helper"}
roles:
  lead: {delegates: ["repo/*"]}
`

// rig is the ledger of the service repo.
type rig struct {
	*Ledger
	t *testing.T
}

func newRig(t *testing.T, db *storetest.Database) rig {
	p, err := policy.Compile(policy.File{Name: "policy.yaml", Data: []byte(repoPolicy)})
	must(t, err)
	return rig{NewLedger(db.Open(t, "repo", Schema, ErrandSchema), func() *policy.Policy { return p }), t}
}

func (g rig) as(name string, user *policy.User) *viewer {
	return newViewer(Party{Name: name, Identity: policy.Identity{Subject: "spiffe://example.org/" + name}, User: user}, "repo", g.policy())
}

func (g rig) try(by *viewer, yaml, prepareID string) error {
	terms, err := ParseFile("task.yaml", []byte("{"+yaml+"}"))
	if err != nil {
		return err
	}
	d, err := newDraft(by, &pb.CreateContractRequest{Terms: terms, PrepareId: prepareID}, func(string) bool { return true })
	if err != nil {
		return err
	}
	return g.create(g.t.Context(), d)
}

func (g rig) issue(by, yaml string) { g.t.Helper(); must(g.t, g.try(g.as(by, nil), yaml, "")) }

func (g rig) find(holder, task string) *Held {
	g.t.Helper()
	held, err := g.Find(g.t.Context(), holder, task)
	must(g.t, err)
	return held
}

// call spends one call of a tool and ends it. Only repo/test reads.
func (g rig) call(held *Held, tool string, outcome Outcome) error {
	pass, err := g.Spend(g.t.Context(), Use{Held: held, Tool: tool, ReadOnly: tool == "repo/test"})
	pass.End(outcome)
	return err
}

// all follows the pages of a list.
func (g rig) all(by *viewer, m *pb.ListContractsRequest) (all []*pb.Contract) {
	g.t.Helper()
	for more := true; more; more = m.GetPageToken() != "" {
		p, err := g.list(g.t.Context(), by, m)
		must(g.t, err)
		all, m.PageToken = append(all, p.Items...), p.NextToken()
	}
	return all
}

func (g rig) rows(table string) (n int) {
	g.t.Helper()
	must(g.t, g.store.View(context.Background(), func(tx *store.Tx) error {
		_, err := tx.Get(`SELECT count(*) FROM `+table, nil, &n)
		return err
	}))
	return n
}

func reason(err error) policy.Reason {
	if d := Refusal(err); d != nil {
		return d.Reason
	}
	if err != nil {
		return policy.Reason(err.Error())
	}
	return ""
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
