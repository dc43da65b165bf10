//go:build interop && unix

package contracts_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/store/storetest"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

// replicated is repo with three replicas.
type replicated struct {
	*world
	replicas []*testbed.Sidecar
}

func newReplicated(t *testing.T) replicated {
	t.Parallel()
	w := newWorld(t, storetest.Postgres(t))
	return replicated{w, []*testbed.Sidecar{w.repo, w.replica("second", "repo"), w.replica("third", "repo")}}
}

func (w replicated) onEach(workload, task string) (parties []party) {
	for _, replica := range w.replicas {
		parties = append(parties, w.as(workload, replica).on(task))
	}
	return parties
}

func TestReplicasShareOneBudget(t *testing.T) {
	w := newReplicated(t)
	w.lead.issue(`task: T, holder: worker, tools: [repo/read], max_calls: 2000`)
	equal(t, drain(t, w.onEach("worker", "T")...), 2000)

	w.lead.issue(`task: U, holder: worker, tools: [repo/read], max_calls: 200`)
	workers := w.onEach("worker", "U")
	equal(t, together(100, func(int) error { return workers[1].do("read", "a") })[""], 100)
	equal(t, drain(t, workers[2]), 100) // with what the other had borrowed and not used
	w.tools.Saw(2200)
}

func TestNoReplicaLetsACallInOnceARevocationHasAnswered(t *testing.T) {
	w := newReplicated(t)
	for round := range 5 {
		task := fmt.Sprint("T", round)
		w.lead.issue(`holder: worker, tools: [repo/read], task: ` + task)
		workers := w.onEach("worker", task)
		var revoked atomic.Bool
		for _, worker := range workers {
			worker.must("read", "a")
		}
		counts := together(7, func(i int) error {
			if i == 6 {
				_, err := w.lead.tryEnd(&pb.EndContractRequest{Task: task})
				revoked.Store(true)
				return err
			}
			for !revoked.Load() {
				_ = workers[i%3].do("read", "a") // keeps the replica's lease new
			}
			return workers[i%3].do("read", "a")
		})
		equal(t, counts[policy.ContractInvalid], 6)
	}
}

func TestAFailureOnOneReplicaEndsTheContractOnAll(t *testing.T) {
	w := newReplicated(t)
	w.lead.issue(guarded + `, max_failures: 1`)
	workers := w.onEach("worker", "T")
	workers[0].must("test")
	workers[1].must("edit", "a")
	workers[2].refused(policy.RequirementUnmet, "merge", "a")
	contains(t, workers[1].do("test", "fail").Error(), "red")
	workers[2].refused(policy.ContractInvalid, "read", "a")
}

func TestReplicasWriteOneAtATimeAndOutliveACrashedWriter(t *testing.T) {
	w := newReplicated(t)
	editors := w.onEach("editor", "")
	w.writeAtOnce(editors...)
	first := w.hang(editors[0], "edit", "src/a")
	editors[1].waits("edit", "src/a")
	w.finish(first)

	lost := w.hang(editors[0], "brief", "src/a")
	w.repo.Kill()
	equal(t, <-lost != nil, true)
	editors[2].must("edit", "src/a")
}

func TestWhileTheStoreIsDownOnlyCallsThatNeedItFail(t *testing.T) {
	t.Parallel()
	server := storetest.NewServer(t)
	w := newWorld(t, server.Database(t))
	w.lead.issue(`task: T, holder: worker, tools: [repo/read]`)
	w.worker.on("T").must("read", "a")
	server.Stop()
	testbed.Eventually(t, "the lease is over", func() bool { return testbed.Reason(w.worker.on("T").do("read", "a")) == call.StoreUnavailable })
	editor := w.as("editor", w.repo)
	editor.refused(call.StoreUnavailable, "edit", "a")
	equal(t, w.ran("edit"), 0)
	editor.must("read", "a")
	editor.must("note")
	testbed.Must(t, server.Start())
	testbed.Eventually(t, "the contract holds again", func() bool { return w.worker.on("T").do("read", "a") == nil })
}
