package approval

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/postern/postern/internal/store/storetest"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

var writeSample = flag.Bool("write-sample", false, "add testdata/vN, a database of the current version")

var sampleTime = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func order(n int) string { return fmt.Sprintf(`{"shop":"a","amount":%d}`, n) }

func sampleRig(t *testing.T, dir string, now time.Time) *rig {
	db := &storetest.Database{Dir: dir}
	db.Advance(time.Until(now))
	return newRig(t, db, Options{})
}

func fillSample(g *rig) {
	g.ask("helper:uma", "refund", order(1))
	g.say("console:vic", g.ask("agent", "refund", order(2)), nil)
	g.say("ann", g.ask("agent", "refund", order(3)), &pb.JudgeRequest{Kind: reject, RuleRef: "R-1"})
	g.say("ann", g.ask("agent", "refund", order(4)), &pb.JudgeRequest{Kind: needInfo, NeedsTools: []string{"order"}})
	g.remember("bob")
	g.runs(g.begin(keyed(newCall("agent", "note", `{}`), "done"))).Finish(result("9007199254740993"))
	g.runs(g.begin(keyed(newCall("agent", "note", `{}`), "running")))
	must(g.t, g.store.Close())
}

// Each sample was written by the version that it is named for, and must never be written again.
func TestOpensTheDatabaseOfEveryVersion(t *testing.T) {
	newest := fmt.Sprintf("testdata/v%d", len(Schema.Migrations))
	if *writeSample {
		must(t, os.Mkdir(newest, 0o755))
		fillSample(sampleRig(t, newest, sampleTime))
		must(t, os.Remove(filepath.Join(newest, "store", "shop.db.lock")))
	}
	for version := range len(Schema.Migrations) {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(fmt.Sprintf("testdata/v%d", version+1))))
		checkSample(t, sampleRig(t, dir, sampleTime.Add(time.Minute)))
	}
}

func checkSample(t *testing.T, g *rig) {
	stored := g.listAll(&pb.ListApprovalsRequest{UserToken: "ann", States: []State{pending, needsInfo, approved, rejected, done}})
	equal(t, len(stored), 5)
	g.replays(g.resume("agent", stored[0].GetId()), "1")
	equal(t, g.reply("agent", stored[1].GetId()), "REQUIREMENT_UNMET")
	g.refused(g.resume("agent", stored[2].GetId()), policy.Rejected)
	equal(t, string(g.runs(g.resume("agent", stored[3].GetId())).Args), order(2))
	equal(t, g.ask("helper:uma", "refund", order(1)), stored[4].GetId())
	equal(t, g.say("console:uma", stored[4].GetId(), nil), "SELF_APPROVAL")
	g.runs(g.begin(newCall("agent", "refund", small)))
	g.replays(g.begin(keyed(newCall("agent", "note", `{}`), "done")), "9007199254740993")
	g.refused(g.begin(keyed(newCall("agent", "note", `{}`), "running")), policy.OutcomeUnknown)
}
