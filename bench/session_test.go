package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPublishFillsTheCommittedPage(t *testing.T) {
	docs := t.TempDir()
	page, err := os.ReadFile("../docs/performance.md")
	if err != nil || os.WriteFile(filepath.Join(docs, "performance.md"), page, 0o600) != nil {
		t.Fatal("the page cannot be copied", err)
	}
	s := &session{}
	s.targets.Headings = []string{"", "Target", "Measured", "Met"}
	s.atLeast("Fast", 2, 3, "x")
	s.atMost("Lean", 2, 3, "x")
	s.chart("Rates", []score{{name: "Peer"}}, perSecond)
	if err := s.publish(docs); err != nil {
		t.Fatal(err)
	}
	page, _ = os.ReadFile(filepath.Join(docs, "performance.md"))
	plot, _ := os.ReadFile(filepath.Join(docs, "performance.svg"))
	both := strings.Join(strings.Fields(string(page)+string(plot)), " ")
	for _, want := range []string{"| Fast | ≥ 3x | 2x | **no** |", "| Lean | ≤ 3x | 2x | yes |", "## Method", ">Peer<"} {
		if !strings.Contains(both, want) {
			t.Errorf("%q is missing", want)
		}
	}
}

func TestABenchmarkThatIsGoneIsAnError(t *testing.T) {
	b := parseBenchmarks("goos: linux\nBenchmarkA/10-2 \t 5\t 100 ns/op\t 7.5 MB/s\nBenchmarkA/10-2 5 300 ns/op\nPASS\n")
	if b.median("A/10", "ns/op") != 200 || b.median("A/10", "MB/s") != 7.5 || b.missing != nil {
		t.Errorf("got %+v", b)
	}
	if b.median("A/20", "ns/op"); b.missing == nil {
		t.Error("no error")
	}
}
