package console_test

import (
	"bytes"
	"crypto/x509"
	"encoding/csv"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/pkg/policy"
	pb "github.com/postern/postern/proto/postern/v1"
	"github.com/postern/postern/test/console/scene"
)

func read(s *scene.Scene, t *testing.T, shop, order, correlation string) error {
	_, err := s.Support.CallWith(t.Context(), "refunds/read_order", fmt.Sprintf(`{"shop":%q,"order":%q}`, shop, order), call.Options{CorrelationID: correlation})
	return err
}

// column returns one column of an export, less its heading.
func column(t *testing.T, export page, name string) (cells []string) {
	t.Helper()
	rows, err := csv.NewReader(strings.NewReader(strings.TrimPrefix(export.html, "\uFEFF"))).ReadAll()
	testbed.Must(t, err)
	for _, row := range rows[1:] {
		cells = append(cells, row[slices.Index(rows[0], name)])
	}
	return cells
}

func TestAuditorsSeeWhatTheirScopeCovers(t *testing.T) {
	s := scene.New(t)
	lena := enter(t, s.Console("lena", "--agent-log", s.Support.AuditDir())())
	testbed.Must(t, read(s, t, "north", "N-1", "for-north"))
	testbed.Must(t, read(s, t, "south", "S-1", "for-south"))
	testbed.Denied(t, read(s, t, "west", "W-1", "for-west"), policy.OutOfScope)
	for shop, comment := range map[string]string{"north": "fine up there", "south": "fine down there"} {
		id := s.Ask(refund(shop, 900))
		lena.post("judge", lena.get("inbox?id="+id).form("verdict", "approve", "comment", comment))
		resumed(t, s, id, `"allow"`)
	}
	lena.until("activity", "4 allowed 2 asked 1 denied").says("N-1", "S-1", "W-1", "OUT_OF_SCOPE", "refunds verifies")
	lena.get("activity?reason=out_of_scope&agent=support&tool=refunds/*").says("W-1", "0 allowed 0 asked 1 denied").lacks("N-1")
	lena.get("activity?user=nobody").says("No records match")
	south := lena.get("activity?correlation=for-south").lacks("N-1").link("call?id=")
	lena.get(south).says("the service’s sidecar, refunds", "the caller’s sidecar, support", "Its receipt matches refunds")
	lena.until("activity.csv?records=all", "fine down there")
	lena.get(lena.get("activity?decision=ask").link("call?id=")).says("ask at", "approve at", "allow at", "outcome ok", "receipt ok")

	north := enter(t, s.Console("north-auditor", "--agent-log", s.Support.AuditDir())())
	north.until("activity", "2 allowed 1 asked 0 denied").says("N-1")
	north.until("activity.csv?records=all", "fine up there").lacks("south", "S-1", "down there", "west", "W-1")
	north.get(south).says("No records of this call").lacks("south")
	north.get("access").says("picker", "2 succeeded").lacks("south")
	north.get("access?agent=support&tool=refunds/issue_refund").lacks("args.amount", "south")
	north.get("inbox").says("Nothing is waiting")

	outsider := enter(t, s.Console("worker")())
	outsider.get("activity").says("You audit no service")
	outsider.get("activity?service=refunds").says("You are not an auditor of refunds").lacks("N-1")
	outsider.get("access").says("You audit no service")
	enter(t, s.Console("stranger")()).get("activity").says("CALLER_NOT_REGISTERED")
	api := pb.NewAuditServiceClient(s.Direct("support", s.Refunds).Conn)
	_, listed := api.ListRecords(t.Context(), &pb.ListRecordsRequest{})
	_, counted := api.CountDecisions(t.Context(), &pb.CountDecisionsRequest{})
	_, verified := api.VerifyLogs(t.Context(), &pb.VerifyLogsRequest{})
	_, described := api.DescribeAccess(t.Context(), &pb.DescribeAccessRequest{})
	for _, err := range []error{listed, counted, verified, described} {
		testbed.Denied(t, wire.ParseStatus(err), call.NotPermitted)
	}
}

func TestANewExceptHidesNoPastCall(t *testing.T) {
	s := scene.New(t)
	testbed.Must(t, read(s, t, "south", "S-1", ""))
	text, err := os.ReadFile(s.PolicyFile())
	testbed.Must(t, err)
	s.SetPolicy(string(text)+"dimensions: {shop: {kind: path, except: [south]}}\n", s.Refunds)
	lena := enter(t, s.Console("lena")())
	lena.until("activity", "records in log").says("S-1")
	lena.until("activity", "1 allowed")
	lena.get("access?agent=support&tool=refunds/read_order").says("support → refunds/read_order")
	enter(t, s.Console("north-auditor")()).get("activity").lacks("S-1")
}

func TestExportHoldsNoFormulaWhereRowsAreSplitAtSemicolons(t *testing.T) {
	s := scene.New(t)
	testbed.Must(t, read(s, t, "north", "a;=1+1;b", `c;"@SUM(1);d`))
	export := enter(t, s.Console("lena")()).get("activity.csv")
	for cell := range strings.SplitSeq(export.html, ";") {
		if strings.IndexAny(strings.TrimLeft(cell, `" `), "=+-@") == 0 {
			t.Errorf("a cell would be %s", cell)
		}
	}
	var args map[string]string
	testbed.Must(t, json.Unmarshal([]byte(column(t, export, "args")[0]), &args))
	if args["order"] != "a;=1+1;b" || column(t, export, "args_complete")[0] != "true" {
		t.Errorf("the export is %s", export.html)
	}
}

func TestExportHasEachRecordOfEachReplicaOnceAndNoFormula(t *testing.T) {
	s := scene.New(t)
	second := fleet.Service("refunds-2", s.Tools.Upstream())
	second.Identity = "refunds"
	replica := s.Start(second)
	text, err := os.ReadFile(s.PolicyFile())
	testbed.Must(t, err)
	s.SetPolicy(strings.Replace(string(text), s.Expand("https://@refunds@"), `["https://@refunds@", "https://@refunds-2@"]`, 1), s.Support, s.Refunds, replica)
	var want []string
	for i := range 450 {
		testbed.Must(t, read(s, t, "north", "N-1", fmt.Sprint("=cmd|", i)))
		want = append(want, fmt.Sprint("'=cmd|", i))
	}
	b := enter(t, s.Console("lena")())
	export := b.get("activity.csv")
	if slices.Reverse(want); !slices.Equal(column(t, export, "correlation_id"), want) {
		t.Fatalf("the export has %v", column(t, export, "correlation_id"))
	}
	if logs := strings.Count(b.until("activity", "450 allowed").text(), "records in log"); logs != 3 {
		t.Errorf("%d logs are shown", logs)
	}
	b.until("access", "450 succeeded")

	testbed.Must(t, replica.Stop())
	kinds := column(t, b.get("activity.csv").says(replica.ServeAddr), "kind")
	if len(kinds) > 450 || kinds[len(kinds)-1] != "export_incomplete" {
		t.Errorf("without a replica, the export has %d rows and ends with %s", len(kinds), kinds[len(kinds)-1])
	}
}

func TestAnAlteredLogShowsAsBroken(t *testing.T) {
	s := scene.New(t)
	testbed.Must(t, read(s, t, "north", "N-1", ""))
	files, _ := filepath.Glob(filepath.Join(s.Refunds.AuditDir(), "*.jsonl"))
	text, err := os.ReadFile(files[0])
	testbed.Must(t, err)
	f, err := os.OpenFile(files[0], os.O_WRONLY, 0)
	testbed.Must(t, err)
	defer f.Close()
	_, err = f.WriteAt([]byte("N-2"), int64(bytes.Index(text, []byte("N-1"))))
	testbed.Must(t, err)
	b := enter(t, s.Console("lena")())
	b.until("activity", "refunds broken").says("does not match its hash")
	b.until("activity", "inventory verifies")
	b.get("activity?period=never").is(http.StatusBadRequest)
	b.get("activity?page=!").is(http.StatusBadRequest)
}

func TestAccessExplainsItself(t *testing.T) {
	s := scene.New(t)
	b := enter(t, s.Console("lena")())
	b.get("access").says("The definition of inventory/ship has changed", "delete_order not granted", "spiffe://example.org/refunds").lacks("near expiry")
	for cell, want := range map[string][]string{
		"support&tool=refunds/read_order":   {"read_order allow", "shop: north, south"},
		"support&tool=refunds/issue_refund": {"issue_refund by rule", "ask finance, when args.amount > 500"},
		"support&tool=refunds/delete_order": {"delete_order no access", "NOT_GRANTED"},
		"support&tool=inventory/ship":       {"ship no access", "DEFINITION_CHANGED"},
		"worker&tool=inventory/reserve":     {"reserve by contract", "By contract from lead"},
		"lead&tool=inventory/reserve":       {"reserve ask", "Rule reservations ask finance"},
		"worker&tool=inventory/ship":        {"ship no access", "cannot"},
	} {
		agent, _, _ := strings.Cut(cell, "&")
		_, tool, _ := strings.Cut(cell, "=")
		b.get("access?agent="+cell).says(agent+" → "+filepath.Dir(tool)+"/"+want[0], want[1])
	}
	issueMostlySpent(t, s, "refunds")
	b = enter(t, s.Console("lena")())
	b.until("access", "The certificate of refunds is near expiry")
}

// issueMostlySpent gives a workload a certificate that has an hour left of its six.
func issueMostlySpent(t *testing.T, s *scene.Scene, workload string) {
	t.Helper()
	svid, err := s.CA.Mint(workload, time.Hour, func(c *x509.Certificate) { c.NotBefore = time.Now().Add(-5 * time.Hour) })
	testbed.Must(t, err)
	certificate, key, err := svid.Marshal()
	testbed.Must(t, err)
	dir, err := s.Identity(workload)
	testbed.Must(t, err)
	testbed.Must(t, os.WriteFile(filepath.Join(dir, "svid_key.pem"), key, 0o600))
	testbed.Must(t, os.WriteFile(filepath.Join(dir, "svid.pem"), certificate, 0o600))
}

func TestAccessMarksDisabledAgents(t *testing.T) {
	s := scene.New(t)
	b := enter(t, s.Console("lena")())
	b.get("access").lacks("disabled")
	text, err := os.ReadFile(s.PolicyFile())
	testbed.Must(t, err)
	s.SetPolicy(strings.Replace(string(text), "picker: {", "picker: {enabled: false, ", 1), s.Refunds)
	b.until("access", "picker disabled").lacks("worker disabled")
}

func TestContractsAreATreeThatCanBeRevoked(t *testing.T) {
	s := scene.New(t)
	s.Delegate("lead", "{task: T-1, goal: <b>Restock</b>, holder: worker, tools: [inventory/find_part], max_calls: 20}")
	s.Delegate("worker", "{task: T-1a, parent: T-1, holder: picker, tools: [inventory/find_part], max_calls: 5}")
	find := append([]string{"call", "inventory/find_part", "--task", "T-1a"}, s.Directly("picker")...)
	if out := s.CLI(find...); out.Code != 0 {
		t.Fatalf("got %+v", out)
	}
	enter(t, s.Console("stranger")()).get("contracts").says("CALLER_NOT_REGISTERED")
	enter(t, s.Console("support")()).get("contracts").says("No open contracts")
	shown := enter(t, s.Console("lena")()).get("contracts").says("<b>Restock</b>", "1 of 20 calls", "1 of 5 calls")
	if strings.Count(shown.html, `class="tree"`) != 2 {
		t.Errorf("T-1a is not below T-1: %s", shown.html)
	}
	lead := enter(t, s.Console("lead")())
	shown = lead.get("contracts")
	shown.html, _, _ = strings.Cut(shown.html, "T-1a")
	lead.post("revoke", shown.form("reason", "Plans changed")).is(http.StatusOK).says("revoked", "Plans changed").lacks("Revoke…")
	if out := s.CLI(find...); !strings.Contains(out.Stdout+out.Stderr, "CONTRACT_INVALID") {
		t.Errorf("got %+v", out)
	}
}
