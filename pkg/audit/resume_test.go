package audit

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/postern/postern/pkg/authn/devca"
)

// crashed returns a log of several segments whose head is still at its first checkpoint.
func crashed(t *testing.T, ca *devca.CA) (Options, []segment) {
	options := optionsFor(t, ca, "refund")
	options.segmentSize = 4 << 10
	l := open(t, options)
	l.housekeeping.Lock()
	defer l.housekeeping.Unlock()
	fill(l, 20)
	options.Dir = copyOf(t, options.Dir)
	return options, must(listSegments(options.Dir))
}

func TestARestartRecordsAndKeepsATornTail(t *testing.T) {
	ca := newCA(t)
	for name, tear := range map[string]func(segments []segment) (lost []byte){
		"half a line": func(segments []segment) []byte {
			path := segments[len(segments)-1].path
			writeLines(path, append(linesOf(path), []byte(`{"seq":99,"ti`)))
			return []byte(`{"seq":99,"ti`)
		},
		"a page of zeros": func(segments []segment) []byte {
			path := segments[len(segments)-1].path
			lines := linesOf(path)
			clear(lines[1][:100])
			writeLines(path, lines)
			return bytes.Join(lines[1:], nil)
		},
		"a later file reached the disk first": func(segments []segment) []byte {
			path := segments[len(segments)-2].path
			writeLines(path, linesOf(path)[:2])
			return must(os.ReadFile(segments[len(segments)-1].path))
		},
		"half a header": func(segments []segment) []byte {
			writeLines(segments[len(segments)-1].path, [][]byte{[]byte(`{"se`)})
			return []byte(`{"se`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			options, segments := crashed(t, ca)
			lost := tear(segments)
			check(open(t, options).Close())
			if r := mustVerify(t, ca, options.Dir); r.Recoveries != 1 || r.SignedLate == 0 {
				t.Errorf("%+v", r)
			}
			if kept := must(os.ReadFile(must(filepath.Glob(filepath.Join(options.Dir, "torn-*")))[0])); !bytes.Equal(kept, lost) {
				t.Errorf("kept %q, want %q", kept, lost)
			}
		})
	}
}

func TestARestartHidesNoTampering(t *testing.T) {
	ca := newCA(t)
	cut := func(dir string) {
		segments := must(listSegments(dir))
		check(os.Remove(segments[len(segments)-1].path))
	}
	for want, tamper := range map[string]func(dir string){
		"witnessed":             cut,
		"was gone at a restart": func(dir string) { cut(dir); check(os.Remove(filepath.Join(dir, headFile))) },
		"was replaced": func(dir string) {
			for _, s := range must(listSegments(dir)) {
				check(os.Remove(s.path))
			}
		},
	} {
		options, _ := closedLog(t, ca, "refund")
		tamper(options.Dir)
		check(open(t, options).Close())
		mustFail(t, want, trusting(ca), options.Dir)
	}
}

func TestRetentionLeavesAVerifiableLog(t *testing.T) {
	ca, c := newCA(t), new(clock)
	options := optionsFor(t, ca, "refund")
	options.now, options.Retain = c.now, 72*time.Hour
	l := open(t, options)
	l.stopKeeping() // the test prunes at times of its own
	l.stopKeeping = func() {}
	var receipts []Receipt
	for range 6 {
		c.move(25 * time.Hour)
		receipts = append(receipts, fill(l, 1)...)
		check(l.prune())
		mustVerify(t, ca, options.Dir)
	}
	verify := trusting(ca)
	verify.Receipts = receipts
	if r := must(Verify([]string{options.Dir}, verify)).Logs[0]; r.ReceiptsPruned != 3 || r.ReceiptsConfirmed != 3 {
		t.Errorf("%+v", r)
	}
	early := copyOf(t, options.Dir)
	check(os.Remove(must(listSegments(early))[0].path))
	mustFail(t, "no signed anchor", trusting(ca), early)

	for range 2 { // an idle log's records expire too
		c.move(80 * time.Hour)
		check(l.prune())
	}
	check(l.Close())
	check(open(t, options).Close())
	if mustVerify(t, ca, options.Dir); len(ofKind(options.Dir, KindDecision)) != 0 {
		t.Error("expired records remain")
	}
}

func TestRetentionRunsByItself(t *testing.T) {
	t.Parallel()
	ca, c := newCA(t), new(clock)
	options, _ := closedLog(t, ca, "refund")
	options.now, options.Retain = c.now, time.Hour
	c.move(2 * time.Hour)
	l := open(t, options)
	eventually(t, "old segments are gone", func() bool { return len(must(listSegments(options.Dir))) == 1 })
	check(l.Close())
	mustVerify(t, ca, options.Dir)
}

func TestAForgedAnchorIsNotSignedByARestart(t *testing.T) {
	ca := newCA(t)
	options, receipts := closedLog(t, ca, "refund")
	segments := must(listSegments(options.Dir))
	last := segments[len(segments)-1]
	forged, _ := must(last.lastLine()).next(nil, time.Now(), encode(&Record{Kind: KindAnchor, Witnessed: receipts[len(receipts)-1]}).Bytes())
	writeLines(last.path, append(linesOf(last.path), forged[hashLen:]))
	check(os.Remove(segments[0].path))
	check(open(t, options).Close())
	mustFail(t, "no signed anchor", trusting(ca), options.Dir)
}
