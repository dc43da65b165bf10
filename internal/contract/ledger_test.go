package contract

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/store/storetest"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

var success = Outcome{Succeeded: true}

func onBoth(t *testing.T, test func(rig, *storetest.Database)) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T, db *storetest.Database) { test(newRig(t, db), db) })
}

func TestTheIndexFindsExactlyTheClaimsThatOverlap(t *testing.T) {
	value := rapid.Custom(func(t *rapid.T) string {
		segments := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a", "a", "ab", ".", ""}), 1, 12).Draw(t, "segments")
		return rapid.SampledFrom([]string{strings.Join(segments, "/"), strings.Repeat("a/", 7) + strings.Join(segments, "/"), "*", "/"}).Draw(t, "value")
	})
	undo := errors.New("undo")
	onBoth(t, func(g rig, _ *storetest.Database) {
		rapid.Check(g.t, func(t *rapid.T) {
			d := policy.Dimension{Name: "file", IsPath: rapid.Bool().Draw(t, "path")}
			taken, wanted := rapid.SliceOfN(value, 1, 5).Draw(t, "taken"), rapid.SliceOfN(value, 1, 2).Draw(t, "wanted")
			var rivals []claim
			err := g.store.Update(g.t.Context(), func(tx *store.Tx) (err error) {
				for i := range taken {
					err = errors.Join(err, claimSet{d, taken[i : i+1]}.insert(tx, fmt.Sprint(i), false, tx.Now().Add(time.Hour)))
				}
				rivals, _ = claimSet{d, wanted}.rivals(tx) // a failure fails the transaction
				return errors.Join(err, undo)
			})
			for i, other := range taken {
				overlaps := slices.ContainsFunc(wanted, func(own string) bool { return d.Overlap(own, other) })
				if found := slices.ContainsFunc(rivals, func(c claim) bool { return c.owner == fmt.Sprint(i) }); found != overlaps || !errors.Is(err, undo) {
					t.Fatalf("%q was found: %v (%v)", other, found, err)
				}
			}
		})
	})
}

func TestAPreparedContractAllowsNothingAndLapses(t *testing.T) {
	onBoth(t, func(g rig, db *storetest.Database) {
		const terms = `task: T, holder: worker, tools: [repo/*], scope: {file: [src]}`
		lead, first, second := g.as("lead", nil), strings.Repeat("A", 26), strings.Repeat("B", 26)
		must(g.t, g.try(lead, terms, first))
		equal(g.t, g.find("worker", "T"), nil)
		_, err := g.activate(g.t.Context(), g.as("worker", nil), first)
		equal(g.t, reason(err), policy.ContractInvalid)
		equal(g.t, reason(g.try(lead, terms, second)), policy.ContractInvalid)

		db.Advance(preparedFor)
		_, err = g.activate(g.t.Context(), lead, first)
		equal(g.t, reason(err), policy.ContractInvalid)
		must(g.t, g.try(lead, terms, second))
		_, err = g.activate(g.t.Context(), lead, second)
		must(g.t, err)
		db.Advance(preparedFor)
		equal(g.t, g.find("worker", "T").id(), second)
	})
}

func TestADeferredRevocationSparesNewerContracts(t *testing.T) {
	onBoth(t, func(g rig, db *storetest.Database) {
		g.issue("lead", `task: T, holder: worker, tools: [repo/*]`)
		db.Advance(20 * time.Minute)
		g.issue("lead", `task: T, holder: helper, tools: [repo/*]`)
		_, err := g.end(g.t.Context(), g.as("lead", nil), &pb.EndContractRequest{Task: "T", Deferral: &pb.Deferral{Age: durationpb.New(10 * time.Minute)}})
		must(g.t, err)
		equal(g.t, g.find("worker", "T"), nil)
		equal(g.t, g.find("helper", "T") != nil, true)
	})
}

func TestRequiredWritesSpareEachOtherAndNotTests(t *testing.T) {
	onBoth(t, func(g rig, _ *storetest.Database) {
		g.issue("lead", `task: T, holder: worker, tools: [repo/*], deliverable: repo/merge, requires: [repo/test, repo/format, repo/build]`)
		held := g.find("worker", "T")
		for _, tool := range []string{"repo/test", "repo/format", "repo/build"} {
			must(g.t, g.call(held, tool, success))
		}
		equal(g.t, reason(g.call(held, "repo/merge", success)), policy.RequirementUnmet)
		must(g.t, g.call(held, "repo/test", success))
		must(g.t, g.call(held, "repo/merge", success))
	})
}

func TestAnIssuerIsCappedListedInPagesAndCleanedUp(t *testing.T) {
	onBoth(t, func(g rig, db *storetest.Database) {
		lead := g.as("lead", nil)
		errs := make([]error, maxOpenForUser+5)
		var issuing sync.WaitGroup
		for i := range errs {
			issuing.Go(func() {
				errs[i] = g.try(lead, fmt.Sprintf(`task: T%d, holder: worker, tools: [repo/*], scope: {file: [f%[1]d]}`, i), "")
			})
		}
		issuing.Wait()
		errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
		equal(g.t, len(errs), 5)
		equal(g.t, reason(errs[0]), policy.RateLimited)
		g.issue("worker", `task: other, holder: helper, tools: [repo/*]`)
		equal(g.t, len(g.all(lead, &pb.ListContractsRequest{PageSize: 170})), maxOpenForUser)
		equal(g.t, len(g.all(g.as("helper", nil), &pb.ListContractsRequest{})), 1)

		db.Advance(defaultTTL)
		equal(g.t, len(g.all(lead, &pb.ListContractsRequest{})), 0)
		must(g.t, g.sweep(g.t.Context()))
		equal(g.t, g.rows("claims"), 0)
		db.Advance(keepEnded)
		must(g.t, g.store.Purge(g.t.Context()))
		equal(g.t, g.rows("contracts"), 0)
	})
}

func TestATurnIsRenewedWhileItsWriteRuns(t *testing.T) {
	onBoth(t, func(g rig, db *storetest.Database) {
		turn, err := g.TakeTurn(g.t.Context(), g.policy(), Use{Timeout: time.Hour}, policy.Scope{"file": {"src"}})
		must(g.t, err)
		db.Advance(30 * time.Minute)
		storetest.Eventually(g.t, "it is renewed", func() (renewed bool) {
			must(g.t, g.store.View(g.t.Context(), func(tx *store.Tx) (err error) {
				renewed, err = tx.Get(`SELECT 1 FROM claims WHERE purge_at > $1`, store.Args(tx.Now().Add(45*time.Minute)), new(int))
				return err
			}))
			return renewed
		})
		turn.End(false)
		equal(g.t, g.rows("claims"), 0)

		_, err = g.TakeTurn(g.t.Context(), g.policy(), Use{}, policy.Scope{"file": make([]string, maxWriteValues+1)})
		equal(g.t, reason(err), policy.InvalidArguments)
	})
}

func TestAnUnansweredWriteHasAllItsTimeAfterSlowFacts(t *testing.T) {
	onBoth(t, func(g rig, _ *storetest.Database) {
		turn, err := g.TakeTurn(g.t.Context(), g.policy(), Use{Timeout: time.Hour}, policy.Scope{"file": {"src"}})
		must(g.t, err)
		turn.hold.sent = turn.hold.sent.Add(-50 * time.Minute) // as if the turn had begun then
		turn.Send()
		turn.End(true)
		must(g.t, g.store.View(g.t.Context(), func(tx *store.Tx) error {
			held, err := tx.Get(`SELECT 1 FROM claims WHERE purge_at > $1`, store.Args(tx.Now().Add(45*time.Minute)), new(int))
			equal(g.t, held, true)
			return err
		}))
	})
}

func TestNobodyGivesItselfATask(t *testing.T) {
	onBoth(t, func(g rig, _ *storetest.Database) {
		equal(g.t, reason(g.try(g.as("worker", nil), `task: T, holder: worker, tools: [repo/*]`, "")), policy.ContractInvalid)
		g.issue("lead", `task: T, holder: worker, tools: [repo/*]`)
		g.issue("worker", `task: U, parent: T, holder: worker, tools: [repo/test]`)
	})
}

func TestNoWriteSlipsInWhileTheDeliverableRuns(t *testing.T) {
	onBoth(t, func(g rig, _ *storetest.Database) {
		g.issue("lead", `task: T, holder: worker, tools: [repo/*], deliverable: repo/merge, requires: [repo/test]`)
		g.issue("worker", `task: U, parent: T, holder: helper, tools: [repo/edit]`)
		held := g.find("worker", "T")
		must(g.t, g.call(held, "repo/test", success))
		merge, err := g.Spend(g.t.Context(), Use{Held: held, Tool: "repo/merge", Timeout: time.Hour})
		must(g.t, err)
		equal(g.t, reason(g.call(held, "repo/edit", success)), policy.WriteConflict)
		equal(g.t, reason(g.call(g.find("helper", "U"), "repo/edit", success)), policy.WriteConflict)
		merge.End(success)
		must(g.t, g.call(held, "repo/edit", success))
	})
}
