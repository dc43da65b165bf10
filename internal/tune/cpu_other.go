//go:build !unix

package tune

import "time"

// cpuTime is not known here, so the runtime keeps its own number of threads.
func cpuTime() (time.Duration, bool) { return 0, false }
