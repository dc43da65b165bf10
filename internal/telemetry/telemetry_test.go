package telemetry

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/policy"
)

func TestEveryDeclaredReasonHasASeries(t *testing.T) {
	ofPolicy, _ := filepath.Glob("../../pkg/policy/*.go")
	ofCalls, _ := filepath.Glob("../*/*.go")
	declaration, found := regexp.MustCompile(`Reason += "([A-Z_]+)"`), 0
	for _, file := range append(ofPolicy, ofCalls...) {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range declaration.FindAllSubmatch(text, -1) {
			found++
			if reason := policy.Reason(match[1]); endingOf(nil, &call.Denial{Reason: reason}).reason != reason {
				t.Errorf("add %s, from %s, to denialReasons", reason, file)
			}
		}
	}
	if found < len(denialReasons)/2 {
		t.Errorf("only %d reasons were found", found)
	}
}

func TestAnotherSidecarsReasonIsNoLabel(t *testing.T) {
	for _, reason := range []policy.Reason{"", "anything at all"} {
		if got := endingOf(nil, &call.Denial{Reason: reason}).reason; got != otherReason {
			t.Errorf("%q became %q", reason, got)
		}
	}
}

type answering struct {
	call.Gate
	result call.Result
}

func (a *answering) Call(context.Context, *call.Call) (*call.Result, error) { return &a.result, nil }

func countedCall() func() {
	w, c := watched{gate: &answering{}, meter: NewMetrics().meter("inbound")}, &call.Call{Headers: call.Headers{"x": {"y"}}}
	return func() { _, _ = w.Call(context.Background(), c) }
}

func TestCountingACallAllocatesNothing(t *testing.T) {
	if n := testing.AllocsPerRun(100, countedCall()); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkCountedCall(b *testing.B) {
	for run := countedCall(); b.Loop(); {
		run()
	}
}
