package operations_test

import (
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/store/storetest"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/policy"
)

func TestMain(m *testing.M) { testbed.Main(withStores{m}) }

type withStores struct{ m *testing.M }

func (w withStores) Run() int { return storetest.Main(w.m) }

// afterRestore is the SQL in the guide.
func afterRestore(t *testing.T) string {
	guide, err := os.ReadFile("../../docs/operations.md")
	testbed.Must(t, err)
	_, script, _ := strings.Cut(string(guide), "```sql\n")
	script, _, _ = strings.Cut(script, "```")
	return script
}

func (w *world) exec(command ...string) {
	if out, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
		w.t.Fatalf("%v: %v: %s", command, err, out)
	}
}

// backUp copies the running shop's store, and returns how to put the copy back and run a script on it.
func (w *world) backUp(url string) (restore func(script string)) {
	backup := filepath.Join(w.Dir, "backup")
	if url != "" {
		w.exec("pg_dump", "--format=custom", "--schema=postern_shop", "--file="+backup, url)
		return func(script string) {
			w.exec("pg_restore", "--clean", "--single-transaction", "--dbname="+url, backup)
			w.exec("psql", "-v", "ON_ERROR_STOP=1", "-c", "SET search_path = postern_shop", "-c", script, url)
		}
	}
	file := filepath.Join(w.shop.Dir, "data", "store", "shop.db")
	run := func(script string, args ...any) {
		db, err := sql.Open("sqlite", file)
		testbed.Must(w.t, err)
		defer db.Close()
		_, err = db.Exec(script, args...)
		testbed.Must(w.t, err)
	}
	run("VACUUM INTO ?", backup)
	return func(script string) {
		testbed.Must(w.t, os.RemoveAll(filepath.Dir(file)))
		testbed.Must(w.t, os.Mkdir(filepath.Dir(file), 0o700))
		testbed.Must(w.t, os.Rename(backup, file))
		run(script)
	}
}

func (w *world) asBoss(args ...string) {
	w.t.Helper()
	dir, err := w.Identity("boss")
	testbed.Must(w.t, err)
	if out := w.CLI(append(args, "--identity", dir, "--policy", w.PolicyFile())...); out.Code != 0 {
		w.t.Fatalf("%v: %+v", args, out)
	}
}

func TestNothingRunsAgainAfterRestoringSQLite(t *testing.T) {
	wantNothingToRunAgain(t, storetest.SQLite(t))
}

func wantNothingToRunAgain(t *testing.T, db *storetest.Database) {
	t.Parallel()
	w := newWorld(t, db.Setting())
	try := func(tool, args string, options call.Options) error {
		_, err := w.Direct("clerk", w.shop).CallWith(t.Context(), tool, args, options)
		return err
	}
	keyed, session, task := call.Options{Key: "k"}, call.Options{Session: "s"}, call.Options{Task: "T-1"}
	approved := testbed.Denied(t, try("shop/pay", `{"to":"a"}`, session), policy.ApprovalPending).ApprovalID
	pending := testbed.Denied(t, try("shop/pay", `{"to":"b"}`, keyed), policy.ApprovalPending).ApprovalID
	w.asBoss("approvals", "approve", approved, "--remember")
	testbed.Must(t, os.WriteFile(filepath.Join(w.Dir, "task.yaml"), []byte("{task: T-1, goal: Read, holder: clerk, tools: [shop/read], ttl: 1h}"), 0o600))
	w.asBoss("contracts", "create", "task.yaml")
	restore := w.backUp(db.URL)

	w.asBoss("approvals", "approve", pending)
	testbed.Must(t, try("shop/pay", `{"to":"a"}`, session))
	testbed.Must(t, try("shop/pay", `{"to":"b"}`, keyed))
	testbed.Must(t, try("shop/read", `{}`, task))
	w.asBoss("contracts", "revoke", "T-1")

	testbed.Must(t, w.shop.Stop())
	restore(afterRestore(t))
	testbed.Must(t, w.shop.Start())
	for _, id := range []string{approved, pending} {
		if out := w.CLI("resume", id, "--addr", w.clerk.Addr, "--json"); !strings.Contains(out.Stdout, string(policy.OutcomeUnknown)) {
			t.Errorf("resuming %s: %+v", id, out)
		}
	}
	testbed.Denied(t, try("shop/pay", `{"to":"b"}`, keyed), policy.OutcomeUnknown)
	testbed.Denied(t, try("shop/pay", `{"to":"a"}`, session), policy.ApprovalPending)
	testbed.Denied(t, try("shop/read", `{}`, task), policy.ContractInvalid)
	w.tools.Saw(3)
}
