package tune

import (
	"runtime"
	"time"
)

const (
	// A sidecar that keeps this share of its threads busy gets more. It gives
	// them back once fewer would have been no busier than calm for calmFor intervals.
	busy, calm = 0.45, 0.3
	calmFor    = 8
)

// followLoad returns a step that keeps the number of threads that run Go code no
// higher than the load needs. Waking a second thread for each message costs more
// than most messages do; a busy sidecar still gets all the cores that its pod has.
func followLoad() func() {
	t, last := threads{now: 1, most: runtime.GOMAXPROCS(1)}, time.Now()
	used, _ := cpuTime()
	return func() {
		now := time.Now()
		total, _ := cpuTime()
		if t.adjust(float64(total-used) / float64(now.Sub(last))) {
			runtime.GOMAXPROCS(t.now)
		}
		last, used = now, total
	}
}

type threads struct{ now, most, calmed int }

// adjust takes how many cores were in use over the last interval, and reports whether t.now changed.
func (t *threads) adjust(cores float64) bool {
	before, fewer := t.now, (t.now+1)/2
	if t.calmed++; cores >= calm*float64(fewer) {
		t.calmed = 0
	}
	if cores >= busy*float64(t.now) {
		t.now = min(2*t.now, t.most)
	} else if t.calmed >= calmFor {
		t.now, t.calmed = fewer, 0
	}
	return t.now != before
}
