package tune

import (
	"runtime/debug"
	"runtime/metrics"
)

// headroom is the garbage that a small heap may gather between collections.
const headroom = 16 << 20

// gcPercent collects a small heap up to a third as often as Go would. A large
// one, as with big messages or a big policy, only doubles, as it would anyway.
func gcPercent(liveBytes uint64) int {
	return int(min(max(100*headroom/max(liveBytes, 1), 100), 300)) / 50 * 50
}

// paceCollector returns a step that applies gcPercent. Setting it stops the world, so only changes are set.
func paceCollector() func() {
	live, current := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, 0
	step := func() {
		metrics.Read(live)
		if percent := gcPercent(live[0].Value.Uint64()); percent != current {
			debug.SetGCPercent(percent)
			current = percent
		}
	}
	step()
	return step
}
