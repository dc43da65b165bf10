package policy

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func readText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

func TestTheReferenceHasEveryReason(t *testing.T) {
	reference := readText(t, "../../docs/policy.md")
	reasons := regexp.MustCompile(`Reason = "(\w+)"`).FindAllStringSubmatch(readText(t, "reason.go"), -1)
	expect(t, "found any", len(reasons) > 0, true)
	for _, reason := range reasons {
		expect(t, reason[1], strings.Contains(reference, "\n| `"+reason[1]+"` |"), true)
	}
}

func TestTheReferencesExample(t *testing.T) {
	_, example, _ := strings.Cut(readText(t, "../../docs/policy.md"), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	d := decide(mustCompile(t, example), &Request{
		Caller: Identity{Subject: "spiffe://example.org/support"}, Service: "refunds", Tool: "issue",
		Args: []byte(`{"shop":"shop-A","order":"O-17","amount":120}`),
	})
	expect(t, "decision", outcome(d)+": "+d.Message, "ask: Refund 120 for order O-17.")
}
