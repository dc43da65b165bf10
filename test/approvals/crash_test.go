package approvals_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
)

// resumeAtOnce resumes 20 times, spread over the parties, and holds each to the same answer.
func resumeAtOnce(t *testing.T, id, want string, parties ...party) {
	t.Helper()
	var ends []func() string
	for i := range 20 {
		ends = append(ends, start(func() (string, error) { return parties[i%len(parties)].resume(id) }))
	}
	for _, end := range ends {
		equal(t, end(), want)
	}
}

func TestKilledBetweenSteps(t *testing.T) {
	onBoth(t, func(w *world) {
		id := w.clerk.ask("shop/pay", `{"n":1}`)
		w.crash()
		equal(w.t, w.clerk.ask("shop/pay", `{"n":1}`), id)
		w.boss.approve(id)
		w.crash()
		w.tools.Saw(0)
		resumeAtOnce(w.t, id, `{"n":1}`, w.clerk)
		w.crash()
		resumeAtOnce(w.t, id, `{"n":1}`, w.clerk)
		w.tools.Saw(1)
	})
}

func TestKilledWhileTheToolRuns(t *testing.T) {
	onBoth(t, func(w *world) {
		id, keyed := w.clerk.ask("shop/pay", hang), call.Options{Key: "k"}
		w.boss.approve(id)
		ctx, cancel := context.WithCancel(w.t.Context())
		defer cancel()
		clerk := w.clerk
		go clerk.API().ResumeCall(ctx, &pb.ResumeCallRequest{ApprovalId: id}) //nolint:errcheck // its sidecar is killed
		go clerk.CallWith(ctx, "shop/note", hang, keyed)                      //nolint:errcheck // likewise
		testbed.Eventually(w.t, "both calls reach the tool", func() bool { return len(w.tools.Calls()) == 2 })
		w.crash()
		close(w.release)
		resumeAtOnce(w.t, id, "OUTCOME_UNKNOWN", w.clerk)
		equal(w.t, outcome(w.clerk.with(keyed).call("shop/note", hang)), "OUTCOME_UNKNOWN")
		w.tools.Saw(2)
	})
}

// journey is what one client has been told about one call.
type journey struct {
	args, id, end string
	keyed         bool
}

// retry repeats a request for as long as it fails without an answer from the gate.
func retry(t *testing.T, request func() (string, error)) (text string, err error) {
	for text, err = request(); err != nil && testbed.Reason(err) == "" && t.Context().Err() == nil; text, err = request() {
		time.Sleep(5 * time.Millisecond)
	}
	return text, err
}

func (j *journey) finish(clerk party) string {
	return outcome(retry(clerk.t, func() (string, error) {
		if j.keyed {
			return clerk.with(call.Options{Key: j.args}).call("shop/note", j.args)
		}
		return clerk.resume(j.id)
	}))
}

func (j *journey) travel(clerk, boss party) {
	if !j.keyed {
		_, err := retry(clerk.t, func() (string, error) { return clerk.call("shop/pay", j.args) })
		pending, ok := err.(*call.Denial) //nolint:errorlint // never wrapped
		if !ok || pending.Reason != policy.ApprovalPending {
			clerk.t.Errorf("asking about %s: %v", j.args, err)
			return
		}
		j.id = pending.ApprovalID
		if _, err := retry(boss.t, func() (string, error) { return "", boss.tryApprove(j.id) }); err != nil {
			boss.t.Errorf("an acknowledged approval was lost: %v", err)
		}
	}
	j.end = j.finish(clerk)
}

// With clients at every stage at once, kills also land inside the steps:
// between a commit and its answer, or between a tool's answer and its record.
func TestKilledAtRandomUnderLoad(t *testing.T) {
	onBoth(t, func(w *world) {
		var stop atomic.Bool
		var finished atomic.Int64
		var clients sync.WaitGroup
		journeys, clerk, boss := make([][]*journey, 12), w.clerk, w.boss
		for c := range journeys {
			clients.Go(func() {
				for n := 0; !stop.Load() && w.t.Context().Err() == nil; n++ {
					j := &journey{args: fmt.Sprintf(`{"client":%d,"n":%d}`, c, n), keyed: c%4 == 0}
					j.travel(clerk, boss)
					journeys[c] = append(journeys[c], j)
					finished.Add(1)
				}
			})
		}
		random := rand.New(rand.NewPCG(1, 2))
		for range 6 {
			goal := finished.Load() + 12 + random.Int64N(12)
			testbed.Eventually(w.t, "calls finish", func() bool { return finished.Load() >= goal })
			w.crash()
		}
		stop.Store(true)
		clients.Wait()
		w.checkJourneys(journeys)
	})
}

func (w *world) checkJourneys(journeys [][]*journey) {
	var verdicts []string
	unknown, runs := 0, map[string]int{}
	for _, list := range journeys {
		for _, j := range list {
			equal(w.t, j.finish(w.clerk), j.end)
			if !j.keyed {
				verdicts = append(verdicts, j.id)
			}
		}
	}
	for _, c := range w.tools.Calls() {
		runs[c.GetArgumentsJson()]++
	}
	for _, list := range journeys {
		for _, j := range list {
			if j.end == "OUTCOME_UNKNOWN" && runs[j.args] <= 1 {
				unknown++
			} else if j.end != j.args || runs[j.args] != 1 {
				w.t.Errorf("%s ran %d times and ended in %s", j.args, runs[j.args], j.end)
			}
		}
	}
	w.t.Logf("%d calls ran, and %d have an unknown outcome", len(runs), unknown)
	testbed.Eventually(w.t, "every acknowledged verdict is in the audit log", func() bool {
		logged := map[string]bool{}
		for _, r := range w.shop.Records(audit.KindVerdict) {
			logged[r.ApprovalID] = true
		}
		return len(logged) == len(verdicts)
	})
}
