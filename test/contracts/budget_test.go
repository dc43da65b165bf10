package contracts_test

import (
	"context"
	"strings"
	"testing"

	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

func TestABudgetIsExactUnderConcurrency(t *testing.T) {
	onBoth(t, func(w *world) {
		w.lead.issue(`task: T, holder: worker, tools: [repo/*], max_calls: 700`)
		w.worker.issue(`task: S, parent: T, holder: helper, tools: [repo/read]`)
		equal(w.t, drain(w.t, w.worker.on("T"), w.as("helper", w.repo).on("S")), 700)
		equal(w.t, w.lead.get("T").GetCalls(), 700)

		w.lead.issue(`task: U, holder: worker, tools: [repo/note], max_calls: 7`)
		counts := together(40, func(int) error { return w.worker.on("U").do("note") })
		equal(w.t, counts[""], 7)
		equal(w.t, counts[policy.ContractInvalid], 33)
		w.tools.Saw(707)
	})
}

func TestACrashNeverOverspends(t *testing.T) {
	onBoth(t, func(w *world) {
		w.lead.issue(`task: slow, holder: worker, tools: [repo/read], max_calls: 3`)
		w.lead.issue(`task: busy, holder: worker, tools: [repo/read], max_calls: 400`)
		w.worker.on("slow").must("read", "a")
		equal(w.t, together(200, func(int) error { return w.worker.on("busy").do("read", "a") })[""], 200)
		w.crash()
		equal(w.t, drain(w.t, w.worker.on("slow")), 2)
		if left := drain(w.t, w.worker.on("busy")); left > 200 || left < 100 {
			w.t.Fatalf("%d calls were left of 200, of which a loan is at most a quarter of 400", left)
		}
	})
}

func TestAContractFailsAndItsIssuerSeesWhy(t *testing.T) {
	onBoth(t, func(w *world) {
		t := w.t
		w.lead.issue(`task: T, holder: worker, tools: [repo/*], scope: {file: [src/]}, max_failures: 2`)
		w.worker.issue(`task: S, parent: T, holder: helper, tools: [repo/*]`)
		w.worker.on("T").refused(policy.OutOfScope, "edit", "docs/a") // a denial is no failure
		contains(t, w.worker.on("T").do("test", "fail").Error(), "red")
		w.crash()
		equal(t, w.lead.state("T"), "open")
		helper := w.as("helper", w.repo)
		contains(t, helper.on("S").do("test", "fail").Error(), "red")
		w.worker.on("T").refused(policy.ContractInvalid, "read", "src/a")
		helper.on("S").refused(policy.ContractInvalid, "read", "src/a")
		w.tools.Saw(2)

		failed := w.lead.get("T")
		equal(t, w.lead.state("T"), "failed")
		equal(t, failed.GetReason(), "it reached max_failures (2): repo/test failed with FailedPrecondition")
		equal(t, strings.Contains(failed.String(), "secret"), false)
		w.lead.issue(`task: T, holder: helper, tools: [repo/*], scope: {file: [src/]}`)
		helper.on("T").must("edit", "src/a")
	})
}

const guarded = `task: T, holder: worker, tools: [repo/*], deliverable: repo/merge, requires: [repo/test]`

func TestTheDeliverableWaitsForWhatItRequires(t *testing.T) {
	onBoth(t, func(w *world) {
		w.lead.issue(guarded)
		worker := w.worker.on("T")
		unmet := func() { w.t.Helper(); worker.refused(policy.RequirementUnmet, "merge", "src/a") }
		unmet()
		worker.refused(policy.RequirementUnmet, "merge", "src/auth.go") // no reviewer is troubled
		worker.must("test")
		worker.must("note")
		unmet()
		worker.must("test")
		contains(w.t, worker.do("test", "fail").Error(), "red")
		unmet()

		tests := w.hang(worker, "test", "a") // which began before the edit
		worker.must("edit", "src/a")
		w.finish(tests)
		unmet()
		edit := w.hang(worker, "edit", "src/b") // which was still running
		worker.must("test")
		w.finish(edit)
		unmet()
		equal(w.t, w.lead.get("T").GetUnmet()[0], "repo/test")
		equal(w.t, w.ran("merge"), 0)

		worker.must("test")
		worker.must("read", "src/a")
		w.crash()
		for range 2 { // the second is a replay, though the merge was a write
			w.worker.on("T").keyed("k").must("merge", "src/a")
		}
		equal(w.t, w.ran("merge"), 1)
		equal(w.t, w.lead.get("T").GetDelivered() != nil, true)
	})
}

func TestHandingATaskOnDoesNotShedItsRequirements(t *testing.T) {
	onBoth(t, func(w *world) {
		w.lead.issue(guarded)
		w.worker.issue(`task: S, parent: T, holder: helper, tools: [repo/*]`)
		helper := w.as("helper", w.repo).on("S")
		helper.refused(policy.RequirementUnmet, "merge", "src/a")
		w.worker.on("T").must("test")
		helper.must("edit", "src/a")
		w.worker.on("T").refused(policy.RequirementUnmet, "merge", "src/a")
		helper.must("test")
		w.worker.on("T").must("merge", "src/a")
	})
}

func (w *world) approve(id string) {
	w.t.Helper()
	reviewer := pb.NewApprovalServiceClient(w.Direct("reviewer", w.repo).Conn)
	_, err := reviewer.Judge(w.t.Context(), &pb.JudgeRequest{Id: id, Kind: pb.VerdictKind_VERDICT_KIND_APPROVE}, patiently)
	testbed.Must(w.t, err)
}

func (p party) resume(ctx context.Context, id string) error {
	_, err := p.API().ResumeCall(ctx, &pb.ResumeCallRequest{ApprovalId: id}, patiently)
	return wire.ParseStatus(err)
}

func TestAnApprovedDeliverableRunsOnceAndIsPaidForOnce(t *testing.T) {
	onBoth(t, func(w *world) {
		w.lead.issue(guarded + `, max_calls: 2`)
		w.worker.on("T").must("test")
		id := w.worker.on("T").refused(policy.ApprovalPending, "merge", "src/auth.go").ApprovalID
		w.approve(id)
		equal(w.t, together(10, func(int) error { return w.worker.resume(w.t.Context(), id) })[""], 10)
		equal(w.t, w.ran("merge"), 1)
		equal(w.t, w.lead.get("T").GetCalls(), 2)
		w.lead.revoke("T")
		testbed.Denied(w.t, w.worker.resume(w.t.Context(), id), policy.ContractInvalid)
	})
}
