// Package pairings_test runs one table of cases over every pairing of door and upstream.
package pairings_test

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/testbed"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/authn/devca"
	"github.com/postern/postern/pkg/policy"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const (
	toolService = "ToolService"
	plainGRPC   = "plain gRPC"
	prefix      = "shop.Orders."
)

// exists is false for a stub in front of anything but a gRPC method: there are no descriptors to generate it from.
func exists(door, upstream string) bool { return door != plainGRPC || upstream == plainGRPC }

func TestEveryPairingGivesTheSameAnswersAndRecords(t *testing.T) {
	var first sync.Map // by case: the records of the first pairing to run it
	for upstream, serve := range upstreams {
		t.Run("to "+upstream, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, serve)
			for _, door := range slices.Sorted(maps.Keys(doors)) {
				if !exists(door, upstream) {
					continue
				}
				for _, c := range cases {
					t.Run("from "+door+"/"+c.name, func(t *testing.T) {
						unreadable := slices.Contains(c.unreadable, door)
						if unreadable {
							c.log = nil
						}
						records := c.check(&trial{T: t, world: w, door: doors[door], id: rand.Text()})
						if unreadable {
							return
						}
						if other, _ := first.LoadOrStore(c.name, records); other != records {
							t.Errorf("the records are\n%s\nbut another pairing has\n%s", records, other)
						}
					})
				}
			}
		})
	}
}

// world is one tool server, its sidecar, and those of its callers.
type world struct {
	*testbed.Bed
	visits
	shop          *testbed.Sidecar
	clerk, portal agent
	boss          testbed.Client
}

func newWorld(t *testing.T, serve upstream) *world {
	w := &world{Bed: testbed.New(t, string(must(os.ReadFile("testdata/policy.yaml"))))}
	spec := fleet.Service("shop", serve(t, w.Bed, &w.visits))
	spec.More = fleet.Settings{"jwks": fleet.Settings{devca.DefaultIssuer: w.CA.JWKSFile()}}
	w.shop = w.Start(spec)
	w.clerk, w.portal, w.boss = w.agent("clerk"), w.agent("portal"), w.Direct("boss", w.shop)
	return w
}

func (w *world) agent(name string) agent {
	address := w.Address(name + "/http")
	return agent{w.Start(fleet.Spec{Name: name, Agent: fleet.Settings{"mcp": address}}), "http://" + address}
}

// trial is one case on one pairing. Its id is the correlation ID, and any key or task.
type trial struct {
	*testing.T
	world    *world
	door     door
	id       string
	approval string // the latest that a reply named
}

// check runs the case, and returns its audit records, less what differs from run to run.
func (c testCase) check(t *trial) string {
	caller := t.world.clerk
	if c.forUsers {
		caller = t.world.portal
	}
	t.world.take()
	var callerLog []string
	for i, s := range c.steps {
		s.check(t, caller, i+1)
		callerLog = append(callerLog, summary(s.want.record(len(c.log) > 0)))
	}
	return t.records(caller.Sidecar, callerLog) + t.records(t.world.shop, c.log)
}

// record is what the caller's sidecar logs for an answer: its own decision, or the receipt for the service's.
func (a answer) record(sent bool) audit.Record {
	switch {
	case !sent:
		return audit.Record{Kind: audit.KindDecision, Decision: audit.Deny, Reason: string(a.reason)}
	case a.reason == "":
		return audit.Record{Kind: audit.KindReceipt, Outcome: audit.OutcomeOK}
	case a.reason == policy.ApprovalPending:
		return audit.Record{Kind: audit.KindReceipt, Decision: audit.Ask, Rule: a.rule}
	}
	return audit.Record{Kind: audit.KindReceipt, Decision: audit.Deny, Reason: string(a.reason), Rule: a.rule}
}

func (s step) check(t *trial, caller agent, n int) {
	headers := map[string]string{"postern-correlation-id": t.id}
	for _, prepare := range s.with {
		prepare(t, headers)
	}
	got := t.door(t.T, caller, request{s.tool, s.args, headers})
	t.approval = cmp.Or(got.approval, t.approval)
	if got.answer != s.want {
		t.Errorf("call %d: got %+v, want %+v\n%s", n, got.answer, s.want, got.raw)
	}
	if got.receipt == "" && got.reason != policy.ToolNotFound {
		t.Errorf("call %d has no receipt", n)
	}
	if s.withheld != "" && strings.Contains(got.raw, s.withheld) {
		t.Errorf("call %d: the caller got %s", n, got.raw)
	}
	if seen := t.world.take(); !slices.Equal(seen, s.saw) {
		t.Errorf("call %d: the tool server saw %+v, want %+v", n, seen, s.saw)
	}
}

// records holds a sidecar's records of this trial to their summaries, and returns them in full.
// Records of other kinds come from an outbox, so only those of calls keep their order.
func (t *trial) records(s *testbed.Sidecar, want []string) string {
	var summaries, full []string
	testbed.Eventually(t, "the records are written", func() bool {
		summaries, full = nil, nil
		for entry, err := range audit.Read(s.AuditDir(), audit.Filter{CorrelationID: t.id}) {
			testbed.Must(t, err)
			if r := entry.Record; slices.Contains([]audit.Kind{audit.KindDecision, audit.KindOutcome, audit.KindReceipt}, r.Kind) {
				summaries, full = append(summaries, summary(r)), append(full, t.steady(r))
			}
		}
		return len(summaries) >= len(want) || t.Failed()
	})
	if !slices.Equal(summaries, want) {
		t.Errorf("%s recorded %q, want %q", filepath.Base(s.Dir), summaries, want)
	}
	return strings.Join(full, "")
}

func summary(r audit.Record) string {
	return strings.Join(strings.Fields(fmt.Sprintln(r.Kind, r.Decision, r.Outcome, r.Reason, r.Rule)), " ")
}

// varying matches the times and key hashes in a record's data.
var varying = regexp.MustCompile(`\d{4}-\d\d-\d\dT[^"]+|[0-9a-f]{64}`)

// steady returns a record less its times, counters and keyed digests, and the free text of its detail.
func (t *trial) steady(r audit.Record) string {
	r.Sequence, r.DecisionSequence, r.Time, r.DurationMicros, r.Witnessed, r.Detail = 0, 0, time.Time{}, 0, audit.Receipt{}, ""
	if r.Gate == audit.Outbound { // a stub's or a message's arguments are decoded only once the tool is found
		r.ArgsDigest = ""
	}
	for _, random := range []*string{&r.CallID, &r.PolicyHash, &r.ArgsDigest, &r.ResultDigest, &r.ApprovalID} {
		if *random != "" {
			*random = "set"
		}
	}
	text := varying.ReplaceAll(must(json.Marshal(r, json.Deterministic(true))), []byte("set"))
	return strings.ReplaceAll(string(text), t.id, "ID") + "\n"
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func decode[T any](text []byte) (v T) {
	if err := json.Unmarshal(text, &v); err != nil {
		panic(fmt.Sprintf("%v in %s", err, text))
	}
	return v
}
