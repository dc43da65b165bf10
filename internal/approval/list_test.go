package approval

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/postern/postern/internal/fanout"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/store/storetest"
	pb "github.com/postern/postern/proto/postern/v1"
)

// copyRow stores n older copies of an approval, in a state.
func (g *rig) copyRow(id string, n int, state State) {
	for from := 0; from < n; from += 10_000 {
		must(g.t, g.store.Update(g.t.Context(), func(tx *store.Tx) error {
			_, err := tx.Exec(`WITH RECURSIVE n (i) AS (SELECT CAST(1 AS BIGINT) UNION ALL SELECT i + 1 FROM n WHERE i < $2),
				oldest (at) AS (SELECT min(created) FROM calls WHERE created IS NOT NULL)
				INSERT INTO calls SELECT 'shop.' || replace(replace(replace(replace(CAST(at - i AS TEXT), '0', 'a'), '1', 'b'), '8', 'c'), '9', 'd'),
				$3, subject, operation, NULL, runner, deadline, purge_at, size, at - i, at - i, owner, NULL, audience, document, facts, arguments, NULL
				FROM calls, n, oldest WHERE id = $1`, id, min(n-from, 10_000), int64(state))
			return err
		}))
	}
}

func (g *rig) listAll(m *pb.ListApprovalsRequest) (all []*pb.Approval) {
	for {
		response, err := g.api.ListApprovals(g.t.Context(), m)
		must(g.t, err)
		if all, m.PageToken = append(all, response.GetApprovals()...), response.GetNextPageToken(); m.GetPageToken() == "" {
			return all
		}
	}
}

func TestListsPageThroughWhatIsVisible(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		shopA, shopB := g.ask("agent", "refund", small), g.ask("other", "refund", `{"shop":"b","amount":5,"note":"`+strings.Repeat("x", abridged)+`"}`)
		g.copyRow(shopA, 7, done)
		g.copyRow(g.ask("other", "refund", `{"shop":"b","amount":5}`), fanout.MaxScan+100, pending)
		g.copyRow(shopA, 9, pending)
		for who, want := range map[string]int{"bob": 10, "agent": fanout.MaxScan + 112, "other": fanout.MaxScan + 102, "cfo": 0} {
			equal(t, len(g.listAll(&pb.ListApprovalsRequest{UserToken: who, PageSize: 200})), want)
		}
		equal(t, len(g.listAll(&pb.ListApprovalsRequest{UserToken: "bob", PageSize: 3})), 10)
		equal(t, len(g.listAll(&pb.ListApprovalsRequest{UserToken: "bob", PageSize: 7, States: []State{done}})), 7)
		response, err := g.api.ListApprovals(t.Context(), &pb.ListApprovalsRequest{UserToken: "ann"})
		must(t, err)
		large := response.GetApprovals()[1]
		equal(t, fmt.Sprint(large.GetId(), large.GetAbridged(), large.GetArgumentsJson()+large.GetDigest()), fmt.Sprint(shopB, true, ""))
	})
}

func TestChangesAreSeenOnceEach(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		g.copyRow(g.ask("agent", "refund", small), 120, pending)
		g.ask("agent", "refund", `{"shop":"b","amount":5}`)
		var seen []*pb.Approval
		var revision int64
		for more := true; more; {
			changed, next, again, err := g.changedSince(t.Context(), newViewer(party("bob"), g.current.Load()), revision)
			must(t, err)
			seen, revision, more = append(seen, changed...), next, again
		}
		equal(t, len(seen), 121)
		g.say("ann", seen[0].GetId(), nil)
		changed, _, _, err := g.changedSince(t.Context(), newViewer(party("bob"), g.current.Load()), revision)
		must(t, err)
		equal(t, len(changed), 1)
	})
}

// BenchmarkList lists a page with 100,000 stored, of which 10,000 are pending.
func BenchmarkList(b *testing.B) {
	storetest.Run(b, func(b *testing.B, db *storetest.Database) {
		g := newRig(b, db, Options{})
		id := g.ask("agent", "refund", small)
		g.copyRow(id, 90_000, done)
		g.copyRow(id, 10_000, pending)
		for name, m := range map[string]*pb.ListApprovalsRequest{
			"pending":      {UserToken: "ann"},
			"largest page": {UserToken: "ann", PageSize: fanout.MaxPageSize},
			"none visible": {UserToken: "cfo"},
			"a rare state": {UserToken: "ann", States: []State{rejected}},
		} {
			b.Run(name, func(b *testing.B) {
				for b.Loop() {
					_, err := g.api.ListApprovals(b.Context(), m)
					must(b, err)
				}
			})
		}
	})
}

// BenchmarkKeyedWrite is the ledger's share of a keyed call, with 64 in flight.
func BenchmarkKeyedWrite(b *testing.B) {
	storetest.Run(b, func(b *testing.B, db *storetest.Database) {
		g, answer := newRig(b, db, Options{}), `"`+strings.Repeat("x", 254)+`"`
		template := newCall("agent", "note", small)
		question, keys := g.question(template), make(chan int)
		var wg sync.WaitGroup
		for range 64 {
			wg.Go(func() {
				for key := range keys {
					c := *template
					if step, err := g.Begin(b.Context(), keyed(&c, fmt.Sprint(key)), question); step.Run == nil {
						b.Error(err)
					} else {
						step.Run.Finish(result(answer))
					}
				}
			})
		}
		for key := 0; b.Loop(); key++ {
			keys <- key
		}
		close(keys)
		wg.Wait()
	})
}
