package replay_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/internal/replay"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
)

const text = `
version: 1
registry:
  shop: {subject: "spiffe://x/shop", origin: "https://shop.example", grants: ["*"]}
  clerk: {subject: "spiffe://x/clerk", roles: [clerk]}
  assistant: {subject: "spiffe://x/assistant", roles: [clerk], acts_for: {}}
roles:
  clerk: {can: [shop/*], delegates: [shop/*]}
tools:
  shop/*: {read_only: true}
rules:
  - {id: sales, tools: [shop/claims], effect: deny, when: "user.claims.team != 'sales'"}
  - {id: goal, tools: [shop/goal], effect: deny, when: "contract.goal == ''"}
  - {id: closed, tools: [shop/timed], effect: deny, when: "now > timestamp('2021-01-01T00:00:00Z')"}
  - {id: confirm, tools: [shop/asks], effect: ask, approvers: [clerk]}
`

func run(t *testing.T, r audit.Record, readErr error) (*replay.Report, error) {
	t.Helper()
	p, err := policy.Compile(policy.File{Name: "policy.yaml", Data: []byte(text)})
	if err != nil {
		t.Fatal(err)
	}
	return replay.Run(p, func(yield func(*audit.Entry, error) bool) { yield(&audit.Entry{Record: r}, readErr) })
}

func TestOnlyWhatTheLogShowsIsReportedAsAChange(t *testing.T) {
	denied := func(reason policy.Reason, detail string) func(*audit.Record) {
		return func(r *audit.Record) { r.Decision, r.Reason, r.Detail = audit.Deny, string(reason), detail }
	}
	forUser := func(tool string) func(*audit.Record) {
		return func(r *audit.Record) {
			r.Subject, r.Tool, r.User = "spiffe://x/assistant", tool, audit.User{ID: "u", Roles: []string{"clerk"}}
		}
	}
	underContract := func(tool string) func(*audit.Record) {
		return func(r *audit.Record) {
			r.Task, r.Tool = "T", tool
			r.Data = []byte(`{"contract":{"task":"T","issuer":{"subject":"spiffe://x/clerk"},"holder":"clerk","tools":["shop/*"]}}`)
		}
	}
	for name, c := range map[string]struct {
		edit func(*audit.Record)
		want string
	}{
		"a rule that is gone":   {denied(policy.RuleDenied, ""), "changed"},
		"a tool now visible":    {denied(policy.ToolNotFound, "no role"), "changed"},
		"a tool that is absent": {denied(policy.ToolNotFound, "NOT_ADVERTISED: shop"), "same"},
		"a hidden pin":          {denied(policy.ToolNotFound, "DEFINITION_CHANGED: x"), "unknown: DEFINITION_CHANGED rests on"},
		"a rate limit":          {denied(policy.RateLimited, ""), "unknown: RATE_LIMITED rests on"},
		"an unverified token":   {denied(policy.UserNotAllowed, ""), "unknown: not verified"},
		"a revoked key":         {denied(policy.CallerDisabled, ""), "unknown: may be revoked"},
		"a user":                {forUser("read"), "same"},
		"a user's claims":       {forUser("claims"), "unknown: user.claims"},
		"a contract":            {underContract("read"), "same"},
		"a contract's goal":     {underContract("goal"), "unknown: contract.goal"},
		"a lost contract":       {func(r *audit.Record) { r.Task = "T" }, "unknown: its contract"},
		"the time of the call":  {func(r *audit.Record) { r.Tool = "timed" }, "same"},
		"an approved call":      {func(r *audit.Record) { r.Tool, r.ApprovalID = "asks", "a" }, "same"},
		"another rule asks":     {func(r *audit.Record) { r.Tool, r.Decision, r.Rule = "asks", audit.Ask, "old" }, "changed"},
		"a cut record":          {func(r *audit.Record) { r.Truncated = true }, "unknown: is cut"},
		"a summary":             {func(r *audit.Record) { r.Kind, r.Count = audit.KindSummary, 1 }, "unknown: only counted"},
	} {
		r := audit.Record{
			Kind: audit.KindDecision, Gate: audit.Inbound, Time: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC),
			Subject: "spiffe://x/clerk", Service: "shop", Tool: "read", Decision: audit.Allow, ArgsComplete: true,
		}
		c.edit(&r)
		report, err := run(t, r, nil)
		if err != nil {
			t.Fatal(err)
		}
		kind, why, _ := strings.Cut(c.want, ": ")
		counts := map[string]uint64{"same": report.Same, "changed": report.Changed, "unknown": report.Unknown}
		if counts[kind] != 1 || why != "" && !strings.Contains(report.Unknowns[0].Why, why) {
			t.Errorf("%s: got %+v, want %s", name, report, c.want)
		}
	}
}

func TestADamagedLogGivesNoReport(t *testing.T) {
	damage := errors.New("damaged")
	if report, err := run(t, audit.Record{}, damage); report != nil || !errors.Is(err, damage) {
		t.Errorf("got %v, %v", report, err)
	}
}
