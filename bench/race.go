package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/postern/postern/bench/internal/load"
	"github.com/postern/postern/bench/internal/report"
	"github.com/postern/postern/bench/internal/rig"
	"github.com/postern/postern/bench/internal/tool"
)

// small is the size of a usual call.
const small = 256

var (
	busy   = load.Shape{InFlight: 64}
	single = load.Shape{InFlight: 1}
)

// entry is one row of a table: a kind of call under a shape of load.
type entry struct {
	name  string
	pids  []int
	shape load.Shape
	dial  func() (load.Caller, error)
}

// score is what an entry measured.
type score struct {
	load.Result
	name string
	peak int
}

type starter = func(*rig.Rig) (rig.Contestant, error)

// withRig starts a tool server and the contestants that are installed, proves each, and stops them after use.
func (s *session) withRig(upstream *tool.Protocol, starters []starter, use func(*rig.Rig, []rig.Contestant) error) (err error) {
	r, err := rig.New(s.paths, upstream)
	defer func() { err = errors.Join(err, r.Close()) }()
	if err != nil {
		return err
	}
	var contestants []rig.Contestant
	for _, start := range starters {
		c, err := start(r)
		if s.leftOut(err) {
			continue
		}
		if err != nil {
			return err
		}
		if err := c.Prove(); err != nil {
			return err
		}
		contestants = append(contestants, c)
	}
	return use(r, contestants)
}

// withPostern is withRig for Postern alone.
func (s *session) withPostern(upstream *tool.Protocol, use func(*rig.Rig, rig.Contestant) error) error {
	return s.withRig(upstream, []starter{rig.Postern}, func(r *rig.Rig, c []rig.Contestant) error { return use(r, c[0]) })
}

func sending(name string, c rig.Contestant, size int, shape load.Shape) entry {
	return entry{name: name, pids: c.PIDs, shape: shape, dial: func() (load.Caller, error) { return c.Caller(size) }}
}

func entries(contestants []rig.Contestant, size int, shape load.Shape) (all []entry) {
	for _, c := range contestants {
		all = append(all, sending(c.Name, c, size, shape))
	}
	return all
}

// race runs every entry once a round, forwards and backwards in turn, and returns the medians.
func (s *session) race(entries []entry, length time.Duration) ([]score, error) {
	scores, results := make([]score, len(entries)), make([][]load.Result, len(entries))
	for round := range s.rounds {
		order := slices.All(entries)
		if round%2 == 1 {
			order = slices.Backward(entries)
		}
		for i, e := range order {
			result, err := s.runOnce(e, length)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", e.name, err)
			}
			results[i] = append(results[i], result)
			scores[i] = score{Result: load.Median(results[i]), name: e.name, peak: max(scores[i].peak, load.Peak(e.pids))}
		}
	}
	return scores, nil
}

// runOnce connects, warms up for a fifth of the length, and measures.
func (s *session) runOnce(e entry, length time.Duration) (load.Result, error) {
	caller, err := e.dial()
	if err != nil {
		return load.Result{}, err
	}
	defer caller.Close()
	if err := load.ResetPeak(e.pids); err != nil {
		return load.Result{}, err
	}
	if _, err := load.Run(s.ctx, caller.Call, e.shape, length/5, nil); err != nil {
		return load.Result{}, err
	}
	return load.Run(s.ctx, caller.Call, e.shape, length, e.pids)
}

// column works out one more cell from each score.
type column struct {
	heading string
	cell    func(score) string
}

func scoreTable(title string, scores []score, more ...column) *report.Table {
	t := &report.Table{Title: title, Headings: []string{"", "Calls/s", "p50 µs", "p99 µs", "CPU µs", "Peak MB"}}
	for _, c := range more {
		t.Headings = append(t.Headings, c.heading)
	}
	for _, s := range scores {
		row := []string{s.name, report.Number(s.PerSecond), report.Micros(s.P50), report.Micros(s.P99), report.Micros(s.CPU), report.Megabytes(s.peak)}
		for _, c := range more {
			row = append(row, c.cell(s))
		}
		t.Add(row...)
	}
	return t
}

func find(scores []score, name string) (score, bool) {
	for _, s := range scores {
		if s.name == name {
			return s, true
		}
	}
	return score{}, false
}
