package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/postern/postern/bench/internal/load"
	"github.com/postern/postern/bench/internal/report"
	"github.com/postern/postern/bench/internal/rig"
)

func decision(s *session) error {
	t := &report.Table{Title: "One decision, by agents and rules", Headings: []string{"", "Postern µs", "OPA µs", "Postern's speed"}}
	measured, err := s.goBenchmarks("./pkg/policy", "^BenchmarkDecision$", s.rounds)
	if err != nil {
		return err
	}
	few, many := measured.median("Decision/10", "ns/op")/1000, measured.median("Decision/10000", "ns/op")/1000
	s.atMost("One decision", few, 3, " µs")
	s.atMost("One decision, 10,000 agents and rules against 10", many/few, 1.5, "x")
	if err := errors.Join(measured.missing, s.decisionRow(t, 10, few), s.decisionRow(t, manyAgents, many)); err != nil {
		return err
	}
	s.show(t)
	return nil
}

func (s *session) decisionRow(t *report.Table, agents int, postern float64) error {
	name := report.Number(float64(agents))
	opa, err := s.opaMicros(agents)
	if err == nil {
		t.Add(name, report.Number(postern), report.Number(opa), report.Ratio(opa, postern))
		s.atLeast("One decision among "+name+", against OPA", opa/postern, 5, "x")
	} else if s.leftOut(err) {
		t.Add(name, report.Number(postern), "", "")
		return nil
	}
	return err
}

func (s *session) opaMicros(agents int) (float64, error) {
	if _, err := os.Stat(s.paths.OPA()); err != nil {
		return 0, fmt.Errorf("opa is %w", rig.ErrMissing)
	}
	text, err := s.output(s.paths.OPA(), "time", strconv.Itoa(agents), s.cell.String())
	if err != nil {
		return 0, err
	}
	nanoseconds, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	return nanoseconds / 1000, err
}

func parts(s *session) error {
	detect, noDetect := s.goBenchmarks("./pkg/policy/detect", "^BenchmarkRedact$", 1)
	audit, noAudit := s.goBenchmarks("./pkg/audit", "^BenchmarkMillion$/^verify$", 1)
	approval, noApproval := s.goBenchmarks("./internal/approval", "^BenchmarkList$", 1)
	if err := errors.Join(noDetect, noAudit, noApproval); err != nil {
		return err
	}
	for _, text := range []string{"english", "chinese", "with_findings"} {
		s.atLeast("Redaction: "+strings.ReplaceAll(text, "_", " "), detect.median("Redact/"+text, "MB/s"), 100, " MB/s")
	}
	s.atLeast("`audit verify`, records a second", audit.median("Million/verify", "records/s"), 500_000, "")
	for _, query := range []string{"pending", "largest_page", "none_visible", "a_rare_state"} {
		s.atMost("Listing among 100,000 approvals: "+strings.ReplaceAll(query, "_", " "), approval.median("List/sqlite/"+query, "ns/op")/1e6, 50, " ms")
	}
	return errors.Join(detect.missing, audit.missing, approval.missing)
}

// benchmarks holds Go benchmarks' values by name and unit. Asking for one that it lacks sets missing.
type benchmarks struct {
	values  map[[2]string][]float64
	missing error
}

func (b *benchmarks) median(name, unit string) float64 {
	values := b.values[[2]string{name, unit}]
	if len(values) == 0 {
		b.missing = errors.Join(b.missing, fmt.Errorf("no Benchmark%s reported %s", name, unit))
		return math.NaN()
	}
	return load.Middle(values)
}

func (s *session) goBenchmarks(pkg, pattern string, count int) (*benchmarks, error) {
	text, err := s.output("go", "test", pkg, "-run", "^$", "-bench", pattern, "-benchtime", s.cell.String(), "-count", strconv.Itoa(count))
	return parseBenchmarks(text), err
}

var benchmarkName = regexp.MustCompile(`^Benchmark(\S+?)(-\d+)?\s`)

// parseBenchmarks reads lines of a name, a count, and pairs of a value and its unit.
func parseBenchmarks(text string) *benchmarks {
	b := &benchmarks{values: map[[2]string][]float64{}}
	for line := range strings.Lines(text) {
		name, fields := benchmarkName.FindStringSubmatch(line), strings.Fields(line)
		for i := 2; name != nil && i+1 < len(fields); i += 2 {
			if value, err := strconv.ParseFloat(fields[i], 64); err == nil {
				key := [2]string{name[1], fields[i+1]}
				b.values[key] = append(b.values[key], value)
			}
		}
	}
	return b
}

func (s *session) output(program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(s.ctx, 10*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.WaitDelay = s.root, time.Second
	text, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, text)
	}
	return string(text), nil
}
