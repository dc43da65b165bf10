package trail

import (
	"fmt"
	"strings"
	"testing"

	"github.com/postern/postern/pkg/audit"
)

// A tally that is spent is made anew, so one that reading back could fill would be read again for every page.
func TestLongRecordsDoNotFillATallyAsItReadsBack(t *testing.T) {
	dir, args := t.TempDir()+"/audit", []byte(`"`+strings.Repeat("x", 15<<10)+`"`)
	log := must(audit.Open(audit.Options{Dir: dir, Service: "shop", SVID: newIdentity(t).SVID}))
	for i := range tallyBytes / len(args) {
		must(log.Append(&audit.Record{Kind: audit.KindDecision, Decision: audit.Allow, Task: fmt.Sprint(i), Args: args}))
	}
	must(0, log.Close())
	tally := startTally(dir)
	defer tally.stop()
	<-tally.readBack
	from := must(tally.each(func(*audit.Record) bool { return false }, nil))
	if tally.spent() || from.IsZero() {
		t.Errorf("spent is %v, and it counts from %v", tally.spent(), from)
	}
}
