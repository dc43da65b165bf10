package approvals_test

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

func TestTheAgentPortCoversEveryService(t *testing.T) {
	w := onSQLite(t)
	w.edit(", enabled: false", "")
	boss := w.through(w.Agent("boss").Client)
	stream, err := boss.approvals.WatchApprovals(t.Context(), &pb.WatchApprovalsRequest{})
	testbed.Must(t, err)
	down, watching := map[string]bool{}, map[string]bool{}
	states := map[string]pb.ApprovalState{}
	receiveUntil := func(enough func() bool) {
		for !enough() {
			event, err := stream.Recv()
			testbed.Must(t, err)
			down[event.GetProblem().GetService()], watching[event.GetWatching()] = true, true
			states[event.GetApproval().GetId()] = event.GetApproval().GetState()
		}
	}
	receiveUntil(func() bool { return watching["shop"] && down["depot"] })

	first := w.clerk.ask("shop/pay", `{}`)
	page, err := boss.approvals.ListApprovals(t.Context(), &pb.ListApprovalsRequest{})
	testbed.Must(t, err)
	equal(t, [2]int{len(page.GetApprovals()), len(page.GetProblems())}, [2]int{1, 1})
	equal(t, page.GetApprovals()[0].GetId(), first)
	equal(t, page.GetProblems()[0].GetService(), "depot")

	depot := w.Service("depot", w.tools)
	receiveUntil(func() bool { return watching["depot"] })
	second := w.as("clerk", depot).ask("depot/pay", `{}`)
	third := w.clerk.ask("shop/pay", `{"n":3}`)
	request := &pb.ListApprovalsRequest{PageSize: 1}
	for _, want := range []string{third, second, first} {
		page, err = boss.approvals.ListApprovals(t.Context(), request)
		testbed.Must(t, err)
		equal(t, page.GetApprovals()[0].GetId(), want)
		request.PageToken = page.GetNextPageToken()
	}
	boss.approve(second)
	receiveUntil(func() bool {
		return states[third] == pb.ApprovalState_APPROVAL_STATE_PENDING && states[second] == pb.ApprovalState_APPROVAL_STATE_APPROVED
	})
}

func TestAWatchEndsWithTheWatchersRegistration(t *testing.T) {
	w := onSQLite(t)
	stream, err := w.boss.approvals.WatchApprovals(t.Context(), &pb.WatchApprovalsRequest{})
	testbed.Must(t, err)
	_, err = stream.Recv()
	testbed.Must(t, err)
	w.edit(`/boss",`, `/boss", enabled: false,`)
	w.clerk.ask("shop/pay", `{}`)
	_, err = stream.Recv()
	_ = testbed.Denied(t, wire.ParseStatus(err), policy.CallerDisabled)
}

// cli runs a command directly as a workload, holds it to an exit code, and returns all that it printed.
func (w *world) cli(workload string, code int, args ...string) string {
	w.t.Helper()
	identity, err := w.Identity(workload)
	testbed.Must(w.t, err)
	out := w.CLI(append(args, "--identity", identity, "--policy", w.PolicyFile())...)
	if out.Code != code {
		w.t.Fatalf("%v: exit code %d, want %d\n%s%s", args, out.Code, code, out.Stdout, out.Stderr)
	}
	return out.Stdout + out.Stderr
}

func (w *world) contains(text string, parts ...string) {
	w.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func (w *world) parse(text string, into any) {
	w.t.Helper()
	testbed.Must(w.t, json.Unmarshal([]byte(text), into))
}

func TestAListIsNotEmptyJustBecauseItsServiceIsDown(t *testing.T) {
	w := onSQLite(t)
	w.clerk.ask("shop/pay", `{}`)
	testbed.Must(t, w.shop.Stop())
	for _, command := range []string{"list", "rules"} {
		w.contains(w.cli("boss", 1, "approvals", command), "may have some", "shop is not listed")
		w.contains(w.cli("boss", 1, "approvals", command, "--json"), `"shop":"unreachable`)
	}
}

func TestCommands(t *testing.T) {
	w := onSQLite(t)
	w.contains(w.cli("boss", 0, "approvals", "list"), "No approvals.")
	w.cli("clerk", 4, "call", "shop/merge", "{\"to\":\"ann\u202e\\u001b[2J\",\"order\":9007199254740993}", "--session", "s\x1b[2J\nstate  approved")
	var listed struct {
		Approvals []struct {
			ID        string         `json:"id"`
			Digest    string         `json:"digest"`
			Arguments jsontext.Value `json:"arguments"`
		} `json:"approvals"`
	}
	w.parse(w.cli("boss", 0, "approvals", "list", "--json"), &listed)
	equal(t, len(listed.Approvals), 1)
	id, digest := listed.Approvals[0].ID, listed.Approvals[0].Digest
	w.contains(string(listed.Approvals[0].Arguments), "9007199254740993")

	shown := w.cli("boss", 0, "approvals", "show", id)
	w.contains(shown, `"ann\u202e\u001b[2J"`, "9007199254740993", `"revision": 0`, "check 0/1, by manager", `"order", any argument`, digest)
	if strings.ContainsAny(shown, "\x1b\u202e") || strings.Contains(shown, "\nstate  approved") {
		t.Errorf("a caller's text reaches the terminal as it is:\n%q", shown)
	}

	w.contains(w.cli("clerk", 3, "approvals", "approve", id), "SELF_APPROVAL")
	w.cli("boss", 2, "approvals", "reject", id)
	w.cli("boss", 2, "approvals", "list", "--state", "open")
	w.contains(w.cli("boss", 0, "approvals", "need-info", id, "--need", "Do the tests pass?", "--tool", "test"), "needs-info")
	w.contains(w.cli("clerk", 4, "resume", id), "Do the tests pass?", "sidecar approvals answer "+id)
	w.contains(w.cli("clerk", 3, "approvals", "answer", id, "Yes"), "REQUIREMENT_UNMET")
	w.cli("clerk", 0, "call", "shop/test")
	w.contains(w.cli("clerk", 0, "approvals", "answer", id, "Yes", "--json"), `"state":"pending"`, `"kind":"need-info"`, `"answer":"Yes"`)
	w.contains(w.cli("boss", 3, "approvals", "approve", id, "--digest", digest), "APPROVAL_CHANGED")
	equal(t, w.ran("merge"), 0)
	w.contains(w.cli("boss", 0, "approvals", "approve", id, "--remember"), "approved")
	w.contains(w.cli("clerk", 0, "resume", id), "9007199254740993")
	w.contains(w.cli("boss", 0, "approvals", "list", "--state", "all"), id, "done")

	var remembered struct {
		Rules []struct {
			ID string `json:"id"`
		} `json:"rules"`
	}
	w.parse(w.cli("boss", 0, "approvals", "rules", "--json"), &remembered)
	equal(t, len(remembered.Rules), 1)
	w.cli("boss", 0, "approvals", "withdraw", remembered.Rules[0].ID)
	w.contains(w.cli("boss", 0, "approvals", "rules"), "No remembered rules.")

	id = w.clerk.ask("shop/pay", `{}`)
	w.cli("boss", 0, "approvals", "reject", id, "--rule-ref", "FIN-3", "--comment", "No invoice")
	w.contains(w.cli("clerk", 3, "resume", id), "REJECTED", "FIN-3", "No invoice")
	equal(t, w.ran("pay"), 0)
}
