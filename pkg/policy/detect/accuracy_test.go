package detect

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var annotation = regexp.MustCompile(`⟦(\w+)\|(.*?)⟧`)

// sample is a line of a labelled set, and what must be found in it.
type sample struct {
	text string
	want []finding
}

func loadSamples(t testing.TB, name string) []sample {
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	var samples []sample
	for line := range strings.Lines(strings.ReplaceAll(string(data), "¦", "")) {
		if !strings.HasPrefix(line, "# ") {
			samples = append(samples, parseSample(strings.TrimRight(line, "\r\n")))
		}
	}
	return samples
}

func parseSample(line string) (s sample) {
	done := 0
	for _, m := range annotation.FindAllStringSubmatchIndex(line, -1) {
		s.text += line[done:m[0]]
		s.want = append(s.want, finding{len(s.text), len(s.text) + m[5] - m[4], line[m[2]:m[3]]})
		s.text += line[m[4]:m[5]]
		done = m[1]
	}
	s.text += line[done:]
	return s
}

// score counts a value as missed unless one finding of its kind covers all of it, and a finding as
// false if it touches no labelled value.
func score(t *testing.T, samples []sample) (misses, falseHits int) {
	values, missed, clean := map[string]int{}, map[string]int{}, 0
	for _, s := range samples {
		got := everything.find("", s.text)
		for _, w := range s.want {
			values[w.name]++
			if !slices.ContainsFunc(got, func(g finding) bool { return g.name == w.name && g.start <= w.start && w.end <= g.end }) {
				misses++
				missed[w.name]++
				t.Logf("missed %s: %s", w.name, everything.Redact(s.text))
			}
		}
		for _, g := range got {
			if !slices.ContainsFunc(s.want, func(w finding) bool { return g.start < w.end && w.start < g.end }) {
				falseHits++
				t.Logf("false %s: %s", g.name, s.text)
			}
		}
		if len(s.want) == 0 {
			clean++
		}
	}
	t.Logf("%d lines, %d with nothing to find; values %v; missed %v; %d false hits", len(samples), clean, values, missed, falseHits)
	return misses, falseHits
}

func TestDevelopmentSetIsRedactedExactly(t *testing.T) {
	samples := loadSamples(t, "development.txt")
	score(t, samples)
	for _, s := range samples {
		if got, want := everything.Redact(s.text), replace(s.text, s.want); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

// The limits are the figures in docs/results.md.
func TestHeldOutSetScoresAsDocumented(t *testing.T) {
	if misses, falseHits := score(t, loadSamples(t, "heldout.txt")); misses > 8 || falseHits > 5 {
		t.Errorf("%d misses and %d false hits", misses, falseHits)
	}
}
