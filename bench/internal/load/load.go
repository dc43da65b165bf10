// Package load makes calls for a time, and measures them and the processes that carry them.
package load

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// patience is how long the last calls of a run may take.
const patience = 60 * time.Second

// Caller makes calls from many goroutines.
type Caller struct {
	// Call makes one call, and returns nil only if the answer was right.
	Call func() error
	// Close releases the connections.
	Close func()
}

// Shape says how calls arrive.
type Shape struct {
	// InFlight is the most calls that are open at once.
	InFlight int
	// Rate, if set, is the calls due a second. Latency then counts from when a
	// call was due, so a stall is charged to every call that it held up.
	Rate int
}

// Result describes one run.
type Result struct {
	PerSecond float64
	P50, P99  time.Duration
	// CPU is the user and system time that the watched processes took for a call.
	CPU time.Duration
}

// Run calls for the given time, and watches the processes pids. One failed call fails the run.
func Run(ctx context.Context, call func() error, shape Shape, length time.Duration, pids []int) (Result, error) {
	began, cpu := time.Now(), CPU(pids)
	latencies, err := drive(ctx, call, shape, length)
	elapsed, cpu := time.Since(began), CPU(pids)-cpu
	if err != nil {
		return Result{}, err
	}
	slices.Sort(latencies)
	n := len(latencies)
	return Result{
		PerSecond: float64(n) / elapsed.Seconds(), CPU: cpu / time.Duration(n),
		P50: latencies[n/2], P99: latencies[n*99/100],
	}, nil
}

func drive(parent context.Context, call func() error, shape Shape, length time.Duration) ([]time.Duration, error) {
	callers, ctx := errgroup.WithContext(parent)
	next := arrivals(ctx, shape.Rate, length)
	var mu sync.Mutex
	var latencies []time.Duration
	for range shape.InFlight {
		callers.Go(func() error {
			for due, ok := next(); ok && ctx.Err() == nil; due, ok = next() {
				if err := call(); err != nil {
					return err
				}
				mu.Lock()
				latencies = append(latencies, time.Since(due))
				mu.Unlock()
			}
			return parent.Err()
		})
	}
	done := make(chan error, 1)
	go func() { done <- callers.Wait() }()
	select {
	case err := <-done:
		return latencies, err
	case <-time.After(length + patience):
		return nil, fmt.Errorf("calls were still open %s after the end of the run", patience)
	}
}

// arrivals returns a function that waits for the next call and says when it was due.
func arrivals(ctx context.Context, rate int, length time.Duration) func() (time.Time, bool) {
	start := time.Now()
	if rate == 0 {
		var begun atomic.Bool // however late, a run makes one call
		return func() (time.Time, bool) { now := time.Now(); return now, !begun.Swap(true) || now.Sub(start) < length }
	}
	gap := time.Second / time.Duration(rate)
	queue := make(chan time.Time, length/gap+1)
	go func() {
		defer close(queue)
		for due := start; due.Sub(start) < length && ctx.Err() == nil; due = due.Add(gap) {
			sleepUntil(due)
			queue <- due
		}
	}()
	return func() (time.Time, bool) { due, ok := <-queue; return due, ok }
}

// Median returns the median of each measure. There must be a result.
func Median(results []Result) Result {
	return Result{
		PerSecond: median(results, func(r Result) float64 { return r.PerSecond }),
		P50:       median(results, func(r Result) time.Duration { return r.P50 }),
		P99:       median(results, func(r Result) time.Duration { return r.P99 }),
		CPU:       median(results, func(r Result) time.Duration { return r.CPU }),
	}
}

func median[T float64 | time.Duration](results []Result, measure func(Result) T) T {
	values := make([]T, len(results))
	for i, r := range results {
		values[i] = measure(r)
	}
	return Middle(values)
}

// Middle sorts values, of which there must be one, and returns their median.
func Middle[T float64 | time.Duration](values []T) T {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
