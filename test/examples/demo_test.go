package examples_test

import (
	"os"
	"strings"
	"testing"

	"github.com/postern/postern/internal/testbed"
)

// The demo checks each of its own steps, and fails if one answers otherwise.
func TestTheDemoTellsItsWholeStoryAndLeavesNothing(t *testing.T) {
	t.Parallel()
	b, temp := testbed.New(t, ""), t.TempDir()
	b.Env = append(b.Env, "TMPDIR="+temp)
	out := b.CLI("demo")
	for _, want := range []string{"NOT_GRANTED", "SUBJECT_MISMATCH", "ORIGIN_MISMATCH", " 0 failed.", "CALLER_DISABLED", "SELF_APPROVAL", "audit verify"} {
		if out.Code != 0 || !strings.Contains(out.Stdout, want) {
			t.Fatalf("want %q, got exit %d:\n%s%s", want, out.Code, out.Stdout, out.Stderr)
		}
	}
	if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Errorf("it left %v, %v", left, err)
	}
}
