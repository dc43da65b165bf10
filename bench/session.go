package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/bench/internal/report"
	"github.com/postern/postern/bench/internal/rig"
)

// session is one run of the program, and what it has found so far.
type session struct {
	ctx    context.Context
	root   string
	paths  rig.Paths
	cell   time.Duration
	rounds int

	targets report.Table
	notes   []string
	tables  []string
	plot    []report.Panel
}

func newSession(ctx context.Context) (*session, error) {
	dir, err := filepath.Abs(*root)
	if err != nil {
		return nil, err
	}
	s := &session{
		ctx: ctx, root: dir, cell: *cell, rounds: *rounds,
		paths:   rig.Paths{Sidecar: filepath.Join(dir, "bin", "sidecar"), Tools: filepath.Join(dir, ".tools", "bench")},
		targets: report.Table{Title: "Targets", Headings: []string{"", "Target", "Measured", "Met"}},
	}
	s.note(fmt.Sprintf("Measured on %s: %d cores of %s, %s. Flags: `-rounds %d -cell %s`.",
		time.Now().Format(time.DateOnly), runtime.NumCPU(), processor(), runtime.Version(), s.rounds, s.cell))
	return s, os.MkdirAll(s.paths.Tools, 0o750)
}

func processor() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // the name is optional
	if m := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); m != nil {
		return string(m[1])
	}
	return runtime.GOARCH
}

func (s *session) show(t *report.Table) {
	s.tables = append(s.tables, t.String())
	fmt.Println(t)
}

func (s *session) note(text string) {
	if !slices.Contains(s.notes, text) {
		s.notes = append(s.notes, text)
	}
}

// leftOut reports whether err only says that a peer is not installed, and notes that.
func (s *session) leftOut(err error) bool {
	missing := errors.Is(err, rig.ErrMissing)
	if missing {
		s.note(fmt.Sprintf("Left out, with the targets that need it: %v.", err))
	}
	return missing
}

func (s *session) atLeast(what string, measured, goal float64, unit string) {
	s.target(what, "≥", measured, goal, unit, measured >= goal)
}

func (s *session) atMost(what string, measured, goal float64, unit string) {
	s.target(what, "≤", measured, goal, unit, measured <= goal)
}

func (s *session) target(what, sign string, measured, goal float64, unit string, met bool) {
	verdict := "**no**"
	if met {
		verdict = "yes"
	}
	s.targets.Add(what, sign+" "+report.Number(goal)+unit, report.Number(measured)+unit, verdict)
}

func (s *session) summary() string {
	notes := strings.Join(s.notes, "\n") + "\n"
	if len(s.targets.Rows) == 0 {
		return notes
	}
	return s.targets.String() + "\n" + notes
}

func (s *session) publish(docs string) error {
	if err := os.WriteFile(filepath.Join(docs, "performance.svg"), []byte(report.Plot(s.plot)), 0o644); err != nil {
		return err
	}
	sections := append([]string{"![Calls a second and added latency, by contestant](performance.svg)\n", s.summary()}, s.tables...)
	return report.Splice(filepath.Join(docs, "performance.md"), strings.Join(sections, "\n"))
}
