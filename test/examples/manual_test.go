//go:build interop

package examples_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/postern/postern/internal/testbed"
)

// The page is run as it is written, in a copy of the checkout, on free ports.
func TestGettingStartedWorksAsWritten(t *testing.T) {
	b, clone := testbed.New(t, ""), t.TempDir()
	page, err := os.ReadFile("../../docs/getting-started.md")
	testbed.Must(t, err)
	script := "(cd ../.. && git ls-files -z | xargs -0 cp --parents -t " + clone + ") && cd " + clone + "\n" +
		b.Expand("sed -i 's/127.0.0.1:7400/@agent@/; s/127.0.0.1:7443/@service@/; s/127.0.0.1:9000/@tools@/' examples/refund/*.yaml examples/server/main.go\nexport POSTERN_ADDR=@agent@\n")
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1) {
		script += string(block[1])
	}
	out, err := exec.Command("timeout", "600", "bash", "-c", script).CombinedOutput()
	for _, want := range []string{"17 passed", `"status":"refundable"`, "denied (NOT_GRANTED", "denied (OUT_OF_SCOPE", "denied (RESULT_REFUSED", "receipts from this log matched"} {
		if err != nil || !strings.Contains(string(out), want) {
			t.Fatalf("want %q, got %v:\n%s", want, err, out)
		}
	}
}
