package contracts_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/authn/devca"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

func TestAContractHoldsFromItsCreationToItsRevocation(t *testing.T) {
	onBoth(t, func(w *world) {
		t, worker := w.t, w.worker.on("T")
		never := worker.refused(policy.ContractInvalid, "read", "src/a")
		w.lead.issue(`task: T, goal: a private aim, holder: worker, tools: [repo/*], forbidden: [repo/merge, repo/brief, repo/note],
			scope: {file: [src/]}, read_scope: {file: [docs/]}`)
		worker.must("edit", "src/a")
		worker.must("read", "docs/a")
		visible, err := worker.Visible("repo", worker.options)
		testbed.Must(t, err)
		equal(t, fmt.Sprint(visible), "[repo/read repo/edit repo/test]")

		worker.refused(policy.OutOfScope, "edit", "src/a", "docs/a")
		worker.refused(policy.ToolNotFound, "merge", "src/a")
		w.worker.refused(policy.ToolNotFound, "read", "src/a")
		equal(t, w.as("helper", w.repo).on("T").refused(policy.ContractInvalid, "read", "src/a").Message, never.Message)
		testbed.Denied(t, w.lead.tryIssue(`task: T, holder: worker, tools: [repo/read]`), policy.ContractInvalid)
		equal(t, w.lead.get("T").GetCalls(), 2)

		w.crash()
		worker = w.worker.on("T")
		worker.must("read", "src/a")
		equal(t, w.lead.revoke("T").GetContracts()[0].GetReason(), "revoked by lead")
		equal(t, worker.refused(policy.ContractInvalid, "read", "src/a").Message, never.Message)
		w.crash()
		w.worker.on("T").refused(policy.ContractInvalid, "read", "src/a")
		equal(t, len(w.lead.revoke("T").GetContracts()), 1)
		w.tools.Saw(3)

		var events []string
		for _, r := range w.repo.Records(audit.KindContract) {
			if events = append(events, r.Event+" "+r.Task+" "+r.Caller); strings.Contains(string(r.Data), "private aim") {
				t.Errorf("the goal is in the log: %s", r.Data)
			}
		}
		equal(t, strings.Join(events, ", "), "created T lead, refused T lead, revoked T lead")
	})
}

func TestOnlyItsPartiesSeeOrEndAContract(t *testing.T) {
	onBoth(t, func(w *world) {
		t, assistant, console := w.t, w.as("assistant", w.repo), w.as("console", w.repo)
		ann, auditor := assistant.forUser(w.token("ann", "postern")), w.as("auditor", w.repo)
		testbed.Denied(t, assistant.tryIssue(`task: T, holder: worker, tools: [repo/read]`), policy.UserRequired)
		testbed.Denied(t, console.forUser(w.token("ann", "console")).tryIssue(`task: T, holder: worker, tools: [repo/read]`), call.NotPermitted)
		ann.issue(`task: T, holder: worker, tools: [repo/read]`)
		w.worker.on("T").refused(policy.OutOfScope, "read", "docs/a") // which is outside ann's own

		for _, stranger := range []party{
			w.lead, w.as("helper", w.repo), auditor, assistant, console,
			assistant.forUser(w.token("bob", "postern")), console.forUser(w.token("bob", "console")),
		} {
			equal(t, len(stranger.list("")), 0)
			equal(t, len(stranger.revoke("T").GetContracts()), 0)
		}
		_, err := w.worker.tryEnd(&pb.EndContractRequest{Task: "T"})
		testbed.Denied(t, err, call.NotPermitted)
		equal(t, w.worker.get("T").GetMayRevoke(), false)
		w.worker.on("T").must("read", "src/a")
		equal(t, w.tools.Calls()[0].GetVerified().GetUserId(), "ann")

		console.forUser(w.token("ann", "console")).revoke("T")
		equal(t, ann.get("T").GetReason(), "revoked by ann")
		w.lead.issue(`task: U, holder: worker, tools: [repo/read], scope: {file: [src/x]}`)
		auditor.revoke("U")
		equal(t, w.lead.state("U"), "revoked")
		w.lead.issue(`task: U, holder: worker, tools: [repo/read]`)
		_, err = w.worker.tryEnd(&pb.EndContractRequest{Task: "U", Close: true, Reason: "done"})
		testbed.Must(t, err)
		equal(t, w.lead.get("U").GetReason(), "closed by worker: done")
	})
}

func TestASubContractIsNarrowerAndEndsWithItsParent(t *testing.T) {
	onBoth(t, func(w *world) {
		t, helper := w.t, w.as("helper", w.repo)
		w.lead.issue(`task: T, holder: worker, tools: [repo/read, repo/edit], scope: {file: [src/]}, ttl: 30m, max_calls: 3`)
		for _, wider := range []string{`tools: [repo/merge]`, `tools: [repo/*]`, `tools: [repo/read], scope: {file: [docs/]}`, `tools: [repo/read], ttl: 1h`} {
			testbed.Denied(t, w.worker.tryIssue(`task: S, parent: T, holder: helper, `+wider), policy.ContractInvalid)
		}
		testbed.Denied(t, helper.tryIssue(`task: S, parent: T, holder: helper, tools: [repo/read]`), policy.ContractInvalid)
		w.worker.issue(`task: S, parent: T, holder: helper, tools: [repo/edit], scope: {file: [src/part/]}`)
		equal(t, w.lead.get("S").GetParentId(), w.lead.get("T").GetId())
		equal(t, w.lead.get("S").GetExpires().AsTime(), w.lead.get("T").GetExpires().AsTime())

		helper.on("S").must("edit", "src/part/a")
		w.worker.on("T").refused(policy.WriteConflict, "edit", "src/part/a")
		w.worker.on("T").must("edit", "src/other")
		helper.on("S").must("edit", "src/part/b")
		contains(t, helper.on("S").refused(policy.ContractInvalid, "edit", "src/part/c").Message, `"T" has used all of its 3 calls`)
		w.tools.Saw(3)
		w.lead.revoke("T")
		equal(t, helper.state("S"), "revoked")
	})
}

func TestEachCallIsJudgedByTodaysPolicyForTheIssuer(t *testing.T) {
	onBoth(t, func(w *world) {
		w.lead.issue(`task: T, holder: worker, tools: [repo/edit], scope: {file: [src/]}`)
		w.worker.on("T").must("edit", "src/a")
		w.SetPolicy(strings.Replace(repoPolicy, "roles: [lead],", "roles: [lead], enabled: false,", 1), w.repo)
		testbed.Eventually(w.t, "the policy is in force", func() bool { return testbed.Reason(w.worker.on("T").do("edit", "docs/a")) == policy.ContractInvalid })
		w.as("editor", w.repo).must("edit", "src/a") // nobody could revoke the reservation
		w.tools.Saw(2)
	})
}

func TestAContractEndsWithItsTimeOrItsUsersToken(t *testing.T) {
	onBoth(t, func(w *world) {
		token, err := w.CA.Token(devca.Token{User: "ann", Audience: "postern", TTL: 10 * time.Minute})
		testbed.Must(w.t, err)
		ann := w.as("assistant", w.repo).forUser(token)
		ann.issue(`task: U, holder: worker, tools: [repo/read], ttl: 1d`)
		equal(w.t, time.Until(ann.get("U").GetExpires().AsTime()) < 15*time.Minute, true)

		w.lead.issue(`task: T, holder: worker, tools: [repo/edit], scope: {file: [src/]}, ttl: 200ms`)
		testbed.Eventually(w.t, "the end is recorded", func() bool {
			records := w.repo.Records(audit.KindContract)
			return records[len(records)-1].Event == "expired"
		})
		w.worker.on("T").refused(policy.ContractInvalid, "edit", "src/a")
		w.lead.issue(`task: T, holder: worker, tools: [repo/edit], scope: {file: [src/]}`)
		w.tools.Saw(0)
	})
}

func TestTermsThatCouldNotWorkAreRefused(t *testing.T) {
	onBoth(t, func(w *world) {
		const task = `task: T, holder: worker, `
		for terms, cause := range map[string]string{
			task + `tools: []`:                                "needs a task, a holder and tools",
			task + `tools: [read]`:                            "not a tool pattern",
			task + `tools: [repo/raed]`:                       "in tools is no tool that repo grants",
			task + `tools: [wiki/read]`:                       "may not delegate",
			task + `tools: [repo/*], deliverable: repo/mrege`: `does not serve "mrege"`,
			task + `tools: [repo/*], requires: [repo/test]`:   "no deliverable",
			task + `tools: [repo/merge], deliverable: repo/merge, requires: repo/test`: "could never call",
			task + `tools: [repo/*], scope: {flie: [src/]}`:                            `"flie"`,
			task + `tools: [repo/*], scope: {file: [../src]}`:                          "..",
			task + `tools: [repo/*], forbidden: [repo/mrege]`:                          "no tool that repo grants",
			task + `tools: [repo/*], forbidden: [Repo/merge]`:                          "names no service",
			task + `tools: [repo/*], ttl: 31d`:                                         "at most 30 days",
			task + `tools: [repo/*], goal: ` + strings.Repeat("x", 40<<10):             "larger than 32 KiB",
			`task: "a\0b", holder: worker, tools: [repo/*]`:                            "control characters",
			`task: T, holder: nobody, tools: [repo/*]`:                                 "not an enabled entry",
		} {
			contains(w.t, testbed.Denied(w.t, w.lead.tryIssue(terms), policy.ContractInvalid).Message, cause)
		}
		equal(w.t, len(w.lead.list("")), 0)
	})
}
