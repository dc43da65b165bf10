package contract

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/store/storetest"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

var writeSample = flag.Bool("write-sample", false, "add testdata/vN, a database of the current version")

var sampleTime = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func sampleRig(t *testing.T, dir string, now time.Time) rig {
	db := &storetest.Database{Dir: dir}
	db.Advance(time.Until(now))
	return newRig(t, db)
}

func fillSample(g rig) {
	ann := &policy.User{ID: "ann", Scope: policy.Scope{"file": {"*"}}, Claims: map[string]any{"n": json.Number("9007199254740993")}}
	must(g.t, g.try(g.as("assistant", ann), `task: T, holder: worker, tools: [repo/*], scope: {file: [src/]},
		deliverable: repo/merge, requires: [repo/test], max_calls: 2`, ""))
	g.issue("worker", `task: S, parent: T, holder: helper, tools: [repo/merge]`)
	must(g.t, g.call(g.find("worker", "T"), "repo/test", success))
	g.issue("lead", `task: F, holder: worker, tools: [repo/*], max_failures: 1`)
	must(g.t, g.call(g.find("worker", "F"), "repo/test", Outcome{Failure: "ran out of time"}))
	must(g.t, g.store.Update(g.t.Context(), func(tx *store.Tx) error {
		return insertErrands(tx, &pb.EndContractRequest{Task: "W"}, []string{"wiki"}, 0, tx.Now())
	}))
	must(g.t, g.store.Close())
}

// Each sample was written by the version that it is named for, and must never be written again.
func TestOpensTheDatabaseOfEveryVersion(t *testing.T) {
	versions := len(Schema.Migrations) + len(ErrandSchema.Migrations) - 1
	if newest := fmt.Sprintf("testdata/v%d", versions); *writeSample {
		must(t, os.Mkdir(newest, 0o755))
		fillSample(sampleRig(t, newest, sampleTime))
		must(t, os.Remove(filepath.Join(newest, "store", "repo.db.lock")))
	}
	for version := range versions {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(fmt.Sprintf("testdata/v%d", version+1))))
		checkSample(t, sampleRig(t, dir, sampleTime.Add(time.Minute)))
	}
}

func checkSample(t *testing.T, g rig) {
	_, err := g.TakeTurn(t.Context(), g.policy(), Use{}, policy.Scope{"file": {"src/a"}})
	equal(t, reason(err), policy.WriteConflict)
	sub := g.find("helper", "S")
	equal[any](t, sub.Contract.Parent.User.Claims["n"], json.Number("9007199254740993"))
	must(t, g.call(sub, "repo/merge", success))
	equal(t, reason(g.call(sub, "repo/merge", success)), policy.ContractInvalid)
	equal(t, g.all(g.as("lead", nil), &pb.ListContractsRequest{Ended: true})[0].GetReason(), "it reached max_failures (1): repo/test ran out of time")
	_, errand, err := (&Errands{store: g.store}).oldest(t.Context(), "wiki")
	must(t, err)
	equal(t, errand.GetTask(), "W")
}
