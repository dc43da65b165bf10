//go:build interop && unix

package approval

import (
	"testing"

	"github.com/postern/postern/internal/store/storetest"
	"github.com/postern/postern/pkg/policy"
)

func TestReplicasShareAKey(t *testing.T) {
	db := storetest.Postgres(t)
	first, second := newRig(t, db, Options{}), newRig(t, db, Options{})
	note := func(g *rig, key string) Step { return g.begin(keyed(newCall("agent", "note", `{}`), key)) }
	repeat := func(key string) chan Step {
		steps := make(chan Step, 1)
		go func() { steps <- note(second, key) }()
		return steps
	}

	run, steps := first.runs(note(first, "finished")), repeat("finished")
	run.Finish(result("1"))
	second.replays(<-steps, "1")

	run, steps = first.runs(note(first, "released")), repeat("released")
	run.Release()
	second.runs(<-steps)

	first.runs(note(first, "lost"))
	steps = repeat("lost")
	must(t, first.store.Close())
	second.refused(<-steps, policy.OutcomeUnknown)
}
