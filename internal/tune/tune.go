// Package tune sets the Go runtime up for a process that mostly passes messages on.
// GOGC and GOMAXPROCS in the environment take precedence.
package tune

import (
	"context"
	"os"
	"time"
)

const (
	// settled is when start-up is over.
	settled  = time.Second
	interval = 250 * time.Millisecond
)

// Runtime fits the collector's pace and the number of threads to the load, until ctx ends.
func Runtime(ctx context.Context) {
	defer time.AfterFunc(settled, releaseStartUpPages).Stop()
	var steps []func()
	if os.Getenv("GOGC") == "" {
		steps = append(steps, paceCollector())
	}
	if _, known := cpuTime(); known && os.Getenv("GOMAXPROCS") == "" {
		steps = append(steps, followLoad())
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		<-ticker.C
		for _, step := range steps {
			step()
		}
	}
}
