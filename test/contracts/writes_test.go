package contracts_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/store/storetest"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

func TestAnOpenContractReservesItsScope(t *testing.T) {
	onBoth(t, func(w *world) {
		editor := w.as("editor", w.repo)
		w.lead.issue(`task: T, holder: worker, tools: [repo/edit], scope: {file: [./src//parse/]}, read_scope: {file: [docs/]}`)
		for _, overlapping := range []string{"src/parse", "src/parse/a/b", "src", "."} {
			editor.refused(policy.WriteConflict, "edit", "elsewhere", overlapping)
			testbed.Denied(w.t, w.lead.tryIssue(`task: U, holder: helper, tools: [repo/edit], scope: {file: [`+overlapping+`]}`), policy.WriteConflict)
		}
		w.tools.Saw(0)
		editor.must("read", "src/parse/a")
		editor.must("edit", "src/parser", "docs/a")
		w.worker.on("T").must("edit", "src/parse/a")
		w.lead.revoke("T")
		editor.must("edit", "src/parse/a")
	})
}

// waits checks that a write does not start within a while.
func (p party) waits(tool, file string) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), 300*time.Millisecond)
	defer cancel()
	_, err := p.CallWith(ctx, "repo/"+tool, fmt.Sprintf(`{"files":[%q]}`, file), p.options)
	if err == nil || call.AsFailure(err).Code != codes.DeadlineExceeded {
		p.t.Fatalf("got %v, want the write to wait", err)
	}
}

// writeAtOnce sends 60 overlapping writes, and checks that they ran one at a time.
func (w *world) writeAtOnce(editors ...party) {
	w.t.Helper()
	files := []string{"src", "src/a", "src/a/b"}
	equal(w.t, together(60, func(i int) error { return editors[i/3%len(editors)].do("edit", files[i%3]) })[""], 60)
	w.mu.Lock()
	defer w.mu.Unlock()
	equal(w.t, w.mostWriting, 1)
}

func TestOverlappingWritesRunOneAtATime(t *testing.T) {
	onBoth(t, func(w *world) {
		editor := w.as("editor", w.repo)
		w.writeAtOnce(editor)
		first := w.hang(editor, "edit", "src/a")
		editor.waits("edit", "src")
		editor.must("edit", "src/b")
		editor.must("read", "src/a")
		w.finish(first)
		editor.must("edit", "src")
		equal(w.t, w.ran("edit"), 63)
	})
}

// inLine starts a write that has to wait, and gives it a moment to arrive.
func inLine(write func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- write() }()
	time.Sleep(200 * time.Millisecond) // if it is later than that, the answer must be the same
	return done
}

func TestAWriteThatWaitedIsJudgedAnew(t *testing.T) {
	onBoth(t, func(w *world) {
		editor := w.as("editor", w.repo)
		id := editor.refused(policy.ApprovalPending, "merge", "src/auth.go").ApprovalID
		w.approve(id)
		edit := w.hang(editor, "edit", "src/auth.go")
		merge := inLine(func() error { return editor.resume(w.t.Context(), id) })
		w.finish(edit)
		testbed.Denied(w.t, <-merge, policy.ApprovalPending) // its facts have the edit

		w.lead.issue(`task: T, holder: worker, tools: [repo/*]`)
		edit = w.hang(editor, "edit", "src/a")
		merge = inLine(func() error { return w.worker.on("T").do("merge", "src/a") })
		w.lead.revoke("T")
		w.finish(edit)
		testbed.Denied(w.t, <-merge, policy.ContractInvalid)
		equal(w.t, w.ran("merge"), 0)
	})
}

func TestWaitingForApprovalHoldsUpNoWrite(t *testing.T) {
	onBoth(t, func(w *world) {
		editor := w.as("editor", w.repo)
		id := editor.refused(policy.ApprovalPending, "merge", "src/auth.go").ApprovalID
		patient := editor
		patient.options.Wait = time.Minute
		merge := inLine(func() error { return patient.do("merge", "src/auth.go") })
		editor.must("brief", "src/auth.go")
		w.approve(id)
		testbed.Must(w.t, <-merge)
	})
}

func TestACrashedWriteHoldsItsValuesForItsTimeoutAndNoLonger(t *testing.T) {
	onBoth(t, func(w *world) {
		began := time.Now()
		lost := w.hang(w.as("editor", w.repo), "brief", "src/a")
		w.crash()
		equal(w.t, <-lost != nil, true)
		w.as("editor", w.repo).must("edit", "src/a")
		equal(w.t, time.Since(began) >= 6*time.Second, true)
	})
}

func TestAWriteThatIsCutOffKeepsItsTurn(t *testing.T) {
	onBoth(t, func(w *world) {
		w.lead.issue(`task: T, holder: worker, tools: [repo/edit]`)
		stream, err := w.worker.API().StreamCall(w.t.Context(), &pb.StreamCallRequest{Call: &pb.CallToolRequest{
			Tool: "repo/edit", ArgumentsJson: `{"files":["src/a"],"progress":true,"hang":true}`, Options: wire.Options(call.Options{Task: "T"}),
		}})
		testbed.Must(w.t, err)
		_, err = stream.Recv()
		testbed.Must(w.t, err)
		w.lead.revoke("T")
		_, err = stream.Recv()
		testbed.Denied(w.t, wire.ParseStatus(err), policy.ContractInvalid)
		w.as("editor", w.repo).waits("edit", "src/a")
		equal(w.t, w.ran("edit"), 1)
	})
}

func TestCallsWithNoTaskAndNoExclusiveValueLeaveTheStoreAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, storetest.SQLite(t))
	exists := func() bool { _, err := os.Stat(filepath.Join(w.repo.Dir, "data", "store")); return err == nil }
	editor := w.as("editor", w.repo)
	editor.must("read", "src/a")
	editor.must("note")
	equal(t, exists(), false)
	editor.must("edit", "src/a")
	equal(t, exists(), true)
}
