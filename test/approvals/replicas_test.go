//go:build interop && unix

package approvals_test

import (
	"testing"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/store/storetest"
	"github.com/postern/postern/internal/testbed"
	pb "github.com/postern/postern/proto/postern/v1"
)

func TestThreeReplicasRunACallOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, storetest.Postgres(t))
	second, third := w.replica("second"), w.replica("third")
	clerks, boss := []party{w.clerk, w.as("clerk", second), w.as("clerk", third)}, w.as("boss", second)

	id := w.clerk.ask("shop/pay", `{"n":1}`)
	equal(t, clerks[2].ask("shop/pay", `{"n":1}`), id)
	boss.approve(id)
	resumeAtOnce(t, id, `{"n":1}`, clerks...)
	w.tools.Saw(1)

	waiting := start(func() (string, error) {
		return clerks[2].with(call.Options{Wait: time.Minute}).call("shop/pay", `{"n":2}`)
	})
	boss.approve(boss.nextPending())
	equal(t, waiting(), `{"n":2}`)

	id = w.clerk.ask("shop/pay", hang)
	testbed.Must(t, boss.judge(&pb.JudgeRequest{Id: id, Kind: pb.VerdictKind_VERDICT_KIND_NEED_INFO, NeedsTools: []string{"test"}}))
	equal(t, outcome(clerks[2].call("shop/test", `{}`)), `{}`)
	testbed.Eventually(t, "the answer is taken", func() bool {
		_, err := w.clerk.approvals.Answer(t.Context(), &pb.AnswerRequest{Id: id, Answer: "they pass"})
		return err == nil
	})
	boss.approve(id)
	running := start(func() (string, error) { return w.clerk.resume(id) })
	testbed.Eventually(t, "the call reaches the tool", func() bool { return w.ran("pay") == 3 })
	w.shop.Kill()
	running()
	resumeAtOnce(t, id, "OUTCOME_UNKNOWN", clerks[1:]...)
	equal(t, w.ran("pay"), 3)
}

func TestCallsThatNeedNoStoreGoOnWhileItIsDown(t *testing.T) {
	t.Parallel()
	server := storetest.NewServer(t)
	db := server.Database(t)
	server.Stop()
	w := newWorld(t, db)
	keyed := w.clerk.with(call.Options{Key: "k"})
	equal(t, outcome(w.clerk.call("shop/read", `{}`)), `{}`)
	equal(t, outcome(w.clerk.call("shop/pay", `{}`)), "STORE_UNAVAILABLE")
	equal(t, outcome(keyed.call("shop/note", hang)), "STORE_UNAVAILABLE")
	w.tools.Saw(1)

	testbed.Must(t, server.Start())
	id := w.clerk.ask("shop/pay", `{}`)
	w.boss.approve(id)
	running := start(func() (string, error) { return keyed.call("shop/note", hang) })
	testbed.Eventually(t, "the call reaches the tool", func() bool { return w.ran("note") == 1 })
	server.Stop()
	close(w.release)
	equal(t, running(), hang)

	testbed.Must(t, server.Start())
	testbed.Eventually(t, "the result is stored after all", func() bool { return outcome(keyed.call("shop/note", hang)) == hang })
	equal(t, outcome(w.clerk.resume(id)), `{}`)
	w.tools.Saw(3)
}
