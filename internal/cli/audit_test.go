package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/postern/postern/pkg/audit"
)

// tryAudit runs a command line in a copy of the sample logs, after edit has changed the service's oldest segment.
func tryAudit(t *testing.T, line string, edit func([]byte) []byte) (string, error) {
	t.Helper()
	dir := t.TempDir()
	err := os.CopyFS(dir, os.DirFS("../../pkg/audit/testdata/v1"))
	if segments, _ := filepath.Glob(filepath.Join(dir, "refund", "*.jsonl")); err == nil && edit != nil {
		content, _ := os.ReadFile(segments[0])
		err = os.WriteFile(segments[0], edit(content), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	args := strings.Fields(line)
	for i := range args {
		args[i] = strings.Replace(args[i], "@", dir+string(filepath.Separator), 1)
	}
	var out strings.Builder
	cmd := auditCommand()
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.PersistentFlags().Bool("json", false, "")
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	cmd.SetArgs(args)
	err = cmd.ExecuteContext(t.Context())
	return out.String(), err
}

func TestAuditCommands(t *testing.T) {
	for line, want := range map[string]string{
		"verify @refund @support --bundle @bundle.pem": "2 receipts from this log matched",
		"verify @refund":                           "Signers were NOT checked",
		"verify @support":                          "Not checked: 2 receipts from refund",
		"verify @refund --json":                    `{"ok":true,`,
		"show @refund --reason not_granted":        "DENY       support for mei -> refund/delete_order  NOT_GRANTED\n",
		"show @refund --reason TOOL_NOT_FOUND":     `"refund/订单\x1b[2J\nx  ALLOW"`,
		"show @refund --until 2020-01-01":          "No records match",
		"show @refund --user mei --since 36500d":   "query_order",
		"show @refund @support --kind receipt -n1": "witnessed refund#18",
		"stats @refund":                            "large   3          1 (33.3%)  2 (66.7%)  -          1 (50.0%)  1 (50.0%)",
		"stats @refund --json --tool issue_*":      `"total":{"allow":1,"ask":2,"deny":0,"approved":1,"rejected":1,`,
	} {
		if out, err := tryAudit(t, line, nil); err != nil || !strings.Contains(out, want) {
			t.Errorf("%s: want %q, got %v and\n%s", line, want, err, out)
		}
	}
}

func TestAuditShowFollowsOneCallAcrossLogs(t *testing.T) {
	out, err := tryAudit(t, "show @support @refund --correlation-id trace-1 --json", nil)
	var kinds []string
	for line := range strings.Lines(out) {
		var r audit.Record
		err = errors.Join(err, json.Unmarshal([]byte(line), &r))
		kinds = append(kinds, string(r.Kind))
	}
	if got := strings.Join(kinds, " "); err != nil || got != "decision outcome receipt" {
		t.Errorf("got %s and %v", got, err)
	}
}

func TestAuditCommandsFailOnDamage(t *testing.T) {
	altered := func(b []byte) []byte { return bytes.Replace(b, []byte(`"deny"`), []byte(`"allow"`), 1) }
	if out, err := tryAudit(t, "verify @refund", altered); !errors.Is(err, exitFailed) || !strings.Contains(out, ".jsonl:7: record 13 does not match") {
		t.Errorf("got %v and\n%s", err, out)
	}
	resaved := func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("\n"), []byte("\r\n")) }
	if out, err := tryAudit(t, "show @refund", resaved); !errors.Is(err, exitFailed) || !strings.Contains(out, "Windows line endings") {
		t.Errorf("got %v and\n%s", err, out)
	}
}

func TestAuditUsageErrors(t *testing.T) {
	for _, line := range []string{"verify", "verify @refund --receipt 12", "show @refund --decision denied", "show @refund --kind x", "show -f @refund @support"} {
		if _, err := tryAudit(t, line, nil); !errors.As(err, new(usageError)) {
			t.Errorf("%s: %v", line, err)
		}
	}
}
