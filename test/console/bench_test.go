package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/policy"
	"github.com/postern/postern/test/console/scene"
)

const pending, records = 10_000, 1_000_000

// fillLog writes decisions and their outcomes into the log of a sidecar that is stopped.
func fillLog(b *testing.B, s *scene.Scene) {
	dir, err := s.Identity("refunds")
	testbed.Must(b, err)
	identity, err := authn.OpenDir(dir, nil)
	testbed.Must(b, err)
	defer identity.Close()
	log, err := audit.Open(audit.Options{Dir: s.Refunds.AuditDir(), Service: "refunds", SVID: identity.SVID})
	testbed.Must(b, err)
	for i := range records {
		r := audit.Record{
			Kind: audit.KindOutcome, Gate: audit.Inbound, CallID: fmt.Sprintf("%024x", i/2), Caller: "support", Subject: "spiffe://example.org/support",
			User: audit.User{ID: fmt.Sprint("user-", i/2%100)}, Service: "refunds", Tool: "read_order", Scoped: []byte(`{"shop":["north"]}`), Outcome: audit.OutcomeOK,
		}
		if i%2 == 0 {
			r.Kind, r.Outcome, r.Decision, r.PolicyHash = audit.KindDecision, "", audit.Allow, strings.Repeat("0", 71)
			r.Args = fmt.Appendf(nil, `{"shop":"north","order":"A-%d"}`, i)
		}
		_, err := log.Append(&r)
		testbed.Must(b, err)
	}
	testbed.Must(b, log.Close())
}

func fillInbox(b *testing.B, s *scene.Scene) {
	var asking errgroup.Group
	asking.SetLimit(64)
	for i := range pending {
		asking.Go(func() error {
			if _, err := s.Support.Call("refunds/issue_refund", refund("north", 1000+i)); testbed.Reason(err) != policy.ApprovalPending {
				return fmt.Errorf("call %d is not pending: %w", i, err)
			}
			return nil
		})
	}
	testbed.Must(b, asking.Wait())
}

// BenchmarkPages loads each page with 10,000 approvals pending and a million records in one service's log.
func BenchmarkPages(b *testing.B) {
	s := scene.New(b)
	testbed.Must(b, s.Refunds.Stop())
	fillLog(b, s)
	roomy := fleet.Service("refunds", s.Tools.Upstream())
	roomy.Serve["approvals"] = fleet.Settings{"max_pending": pending}
	s.Start(roomy)
	fillInbox(b, s)

	lena, began := enter(b, s.Console("lena")()), time.Now()
	lena.get("activity").is(http.StatusOK)
	first := time.Since(began)
	for text := ""; !strings.Contains(text, "500,000 allowed") || !strings.Contains(text, "refunds verifies"); time.Sleep(time.Second) {
		if text = lena.get("activity").text(); time.Since(began) > 10*time.Minute {
			b.Fatalf("the log is not counted and verified: %s", text)
		}
	}
	b.Logf("the first Activity page took %s; the log was counted and verified after %s", first, time.Since(began))
	for _, page := range [][2]string{
		{"inbox", "inbox"}, {"activity", "activity"}, {"one-user", "activity?user=user-7"}, {"no-match", "activity?correlation=none"},
		{"oldest-call", fmt.Sprintf("call?id=%024x", 0)}, {"access", "access"}, {"contracts", "contracts"},
	} {
		b.Run(page[0], func(b *testing.B) {
			for b.Loop() {
				lena.get(page[1]).is(http.StatusOK)
			}
		})
	}
}
