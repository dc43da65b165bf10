package trail

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/postern/postern/internal/fanout"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/authn/devca"
	pb "github.com/postern/postern/proto/postern/v1"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newIdentity(t *testing.T) *authn.Source {
	ca := must(devca.OpenOrInit(t.TempDir(), "example.org"))
	source := must(authn.OpenDir(must(ca.Issue("shop", time.Hour)), nil))
	t.Cleanup(source.Close)
	return source
}

// writeLog returns a log of n decisions, and the sequences of each seventh, newest first.
func writeLog(t *testing.T, signer *authn.Source, n int) (dir string, sevenths []uint64) {
	dir = t.TempDir() + "/audit"
	log := must(audit.Open(audit.Options{Dir: dir, Service: "shop", SVID: signer.SVID}))
	for i := range n {
		receipt := must(log.Append(&audit.Record{Kind: audit.KindDecision, Decision: audit.Allow, Task: fmt.Sprint(i % 7)}))
		if i%7 == 0 {
			sevenths = append(sevenths, receipt.Sequence)
		}
	}
	slices.Reverse(sevenths)
	return dir, must(sevenths, log.Close())
}

func TestPagesHoldEachMatchOnceHoweverSearchesAreCutShort(t *testing.T) {
	dir, want := writeLog(t, newIdentity(t), 3*firstWindow)
	for _, size := range []int{13, len(want) + 1} {
		var got []uint64
		for token, more := "", true; more; more = token != "" {
			page := fanout.Page[*pb.AuditRecord]{Size: size}
			filter := must(pageFilter(&pb.ListRecordsRequest{PageToken: token, Filter: &pb.RecordFilter{Task: "0"}}))
			filter.Also = func(*audit.Record) bool {
				if size > len(want) && len(page.Items) == 0 {
					time.Sleep(patience / 200) // so that the first window uses up the search's time
				}
				return true
			}
			must(0, (&search{dir, filter, &page}).run())
			if token = page.NextToken(); len(page.Items) == len(want) {
				t.Fatal("the search was not cut short")
			}
			for _, r := range page.Items {
				got = append(got, r.GetPosition().GetSequence())
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("pages of %d gave %d records, want %d", size, len(got), len(want))
		}
	}
}

func TestATallyCountsEachRecordOnce(t *testing.T) {
	const n = 2*tallyBatch + 5
	dir, _ := writeLog(t, newIdentity(t), n)
	c := counter{dir: dir}
	defer c.forget()
	tally := c.current(context.Background())
	<-tally.readBack
	var counted uint64
	from := must(tally.each(func(*audit.Record) bool { return true }, func(_ *facet, _ time.Time, n uint64) { counted += n }))
	if counted != n || !from.IsZero() {
		t.Errorf("counted %d from %v, want all %d", counted, from, n)
	}
}

func TestALogVerifiesOnlyAgainstItsSignersRoots(t *testing.T) {
	signer := newIdentity(t)
	dir, _ := writeLog(t, signer, 3)
	rootsOf := func(s *authn.Source) []*x509.Certificate {
		return must(s.Bundles().GetX509BundleForTrustDomain(must(s.SVID()).ID.TrustDomain())).X509Authorities()
	}
	own := verify(dir, rootsOf(signer))
	if own.GetState() != pb.LogState_LOG_STATE_VERIFIED {
		t.Errorf("with its own roots: %v", own)
	}
	for _, roots := range [][]*x509.Certificate{rootsOf(newIdentity(t)), nil} {
		if check := verify(dir, roots); check.GetState() != pb.LogState_LOG_STATE_SIGNER_UNKNOWN ||
			check.GetRecords() != own.GetRecords() || len(check.GetFindings()) > 0 {
			t.Errorf("with %d other roots: %v", len(roots), check)
		}
	}
}
