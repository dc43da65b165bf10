package tune

import "testing"

func TestThreadsFollowTheLoad(t *testing.T) {
	state := threads{now: 1, most: 6}
	for _, step := range []struct {
		cores           float64
		intervals, want int
	}{
		{0.4, 20, 1}, {0.5, 1, 2}, {0.8, 20, 2}, {1.0, 1, 4}, {3.9, 5, 6},
		{0.1, calmFor - 1, 6}, {0.1, 1, 3}, {0.5, 50, 2}, {0.1, 50, 1},
	} {
		for range step.intervals {
			state.adjust(step.cores)
		}
		if state.now != step.want {
			t.Fatalf("after %+v there are %d threads", step, state.now)
		}
	}
}

func TestOnlyASmallHeapGetsExtraRoom(t *testing.T) {
	for live, want := range map[uint64]int{0: 300, 5 << 20: 300, 8 << 20: 200, 16 << 20: 100, 1 << 30: 100} {
		if got := gcPercent(live); got != want {
			t.Errorf("with %d bytes live it is %d, want %d", live, got, want)
		}
	}
}
