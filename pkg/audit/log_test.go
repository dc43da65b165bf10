package audit

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/spiffe/go-spiffe/v2/svid/x509svid"

	"github.com/postern/postern/pkg/authn/devca"
)

// faultyDisk stands between a log and its real file.
type faultyDisk struct {
	storage
	full, broken atomic.Bool
	syncs        atomic.Int64
	stall        sync.RWMutex
}

func (d *faultyDisk) WriteAt(b []byte, offset int64) (int, error) {
	if d.full.Load() {
		n, _ := d.storage.WriteAt(b[:len(b)/2], offset)
		return n, syscall.ENOSPC
	}
	return d.storage.WriteAt(b, offset)
}

func (d *faultyDisk) Sync() error {
	d.syncs.Add(1)
	d.stall.RLock()
	defer d.stall.RUnlock()
	if d.broken.Load() {
		return syscall.EIO
	}
	return d.storage.Sync()
}

func onFaultyDisk(l *Log) *faultyDisk {
	l.mu.Lock()
	defer l.mu.Unlock()
	d := &faultyDisk{storage: l.file.storage}
	l.file.storage = d
	return d
}

func TestReopeningContinuesTheChain(t *testing.T) {
	ca := newCA(t)
	options := optionsFor(t, ca, "refund")
	l := open(t, options)
	first, digest := must(l.AppendSynced(decision(0))), l.Digest([]byte("{}"))
	check(l.Close())
	if _, err := l.Append(decision(1)); !errors.Is(err, ErrClosed) {
		t.Errorf("after Close: %v", err)
	}

	options.Service = "refunds"
	l = open(t, options)
	second := must(l.Append(decision(1)))
	check(l.Close())
	if second.Log != first.Log || l.Digest([]byte("{}")) != digest {
		t.Errorf("the log or its key changed: %v, then %v", first, second)
	}
	if r := mustVerify(t, ca, options.Dir); r.Service != "refunds" || r.Unsigned+r.SignedLate+r.Recoveries != 0 || !r.HeadChecked {
		t.Errorf("%+v", r)
	}
}

func TestOpenRefuses(t *testing.T) {
	ca := newCA(t)
	options := optionsFor(t, ca, "refund")
	l := open(t, options)
	_, err := Open(options)
	wantError(t, err, "another process")
	check(l.Close())

	other := optionsFor(t, ca, "impostor")
	other.Dir = options.Dir
	_, err = Open(other)
	wantError(t, err, "belongs to spiffe://example.org/refund")

	short := options
	short.KeyFile = filepath.Join(t.TempDir(), "key")
	check(os.WriteFile(short.KeyFile, []byte("secret"), 0o600))
	_, err = Open(short)
	wantError(t, err, "needs 32")
	check(open(t, options).Close())
	mustVerify(t, ca, options.Dir)
}

func TestFilesArePrivateAndTheKeyIsOutside(t *testing.T) {
	options := optionsFor(t, newCA(t), "refund")
	options.Dir += string(filepath.Separator)
	check(open(t, options).Close())
	dir := filepath.Clean(options.Dir)
	key := bytes.TrimSpace(must(os.ReadFile(dir + ".key")))
	for _, path := range append(must(filepath.Glob(filepath.Join(dir, "*"))), dir) {
		if content, _ := os.ReadFile(path); bytes.Contains(content, key) {
			t.Errorf("%s holds the key", path)
		}
	}
	for _, path := range append(must(filepath.Glob(filepath.Join(dir, "*"))), dir, dir+".key") {
		if mode := must(os.Stat(path)).Mode(); mode&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %v", path, mode)
		}
	}
}

func TestDigestDependsOnTheKeyButNotOnHowItWasSaved(t *testing.T) {
	ca := newCA(t)
	digestWith := func(key string) string {
		options := optionsFor(t, ca, "refund")
		options.KeyFile = filepath.Join(t.TempDir(), "key")
		check(os.WriteFile(options.KeyFile, []byte(key), 0o600))
		return open(t, options).Digest([]byte("{}"))
	}
	key := strings.Repeat("k", 32)
	const want = "3ee8b232b00d38a65125697b8ca96902" // from openssl dgst -sha256 -hmac
	if digestWith(key) != want || digestWith("\ufeff"+key+"\r\n") != want || digestWith(key+"k") == want {
		t.Errorf("got %s", digestWith(key))
	}
}

func TestConcurrentAppendsAcrossSegments(t *testing.T) {
	ca := newCA(t)
	options := optionsFor(t, ca, "refund")
	options.segmentSize = 20 << 10
	l := open(t, options)
	verify := trusting(ca)
	verify.Receipts = make([]Receipt, 800)
	var writers sync.WaitGroup
	for w := range 8 {
		writers.Go(func() {
			add := []func(*Record) (Receipt, error){l.Append, l.AppendSynced}[w%2]
			for i := range 100 {
				verify.Receipts[w*100+i] = must(add(decision(i)))
			}
			check(l.checkpoint())
			mustVerify(t, ca, options.Dir) // while others write
		})
	}
	writers.Wait()
	if v := must(Verify([]string{options.Dir}, verify)); !v.OK || v.Logs[0].ReceiptsConfirmed != 800 {
		t.Errorf("%+v", v.Logs[0])
	}
}

func TestAFullDiskFailsAppendsAndRecoversByItself(t *testing.T) {
	t.Parallel()
	ca := newCA(t)
	options := optionsFor(t, ca, "refund")
	l := open(t, options)
	disk := onFaultyDisk(l)
	fill(l, 3)
	disk.full.Store(true)
	for _, add := range []func(*Record) (Receipt, error){l.Append, l.AppendSynced} {
		if _, err := add(decision(9)); !errors.Is(err, syscall.ENOSPC) || l.Err() == nil {
			t.Fatalf("append: %v; health: %v", err, l.Err())
		}
	}
	mustVerify(t, ca, options.Dir)
	disk.full.Store(false)
	eventually(t, "the log is healthy", func() bool { return l.Err() == nil })
	fill(l, 1)
	check(l.Close())
	if r := mustVerify(t, ca, options.Dir); r.PartialBytes != 0 || len(ofKind(options.Dir, KindDecision)) != 4 || ofKind(options.Dir, KindRecovery)[0].Count != 2 {
		t.Errorf("%+v", r)
	}
}

func TestAFailedSyncStopsTheLog(t *testing.T) {
	l := open(t, optionsFor(t, newCA(t), "refund"))
	disk := onFaultyDisk(l)
	disk.broken.Store(true)
	_, err := l.AppendSynced(decision(0))
	wantError(t, err, "restart")
	disk.broken.Store(false)
	_, err = l.Append(decision(1))
	wantError(t, err, "restart")
}

func TestSyncsAreSharedAndNeverBlockAppend(t *testing.T) {
	options := optionsFor(t, newCA(t), "refund")
	l := open(t, options)
	disk := onFaultyDisk(l)
	disk.stall.Lock()
	fill(l, 1)
	eventually(t, "an unasked sync starts", func() bool { return disk.syncs.Load() == 1 })
	var waiting sync.WaitGroup
	var returned atomic.Int64
	for i := range 50 {
		waiting.Go(func() { must(l.AppendSynced(decision(i))); returned.Add(1) })
	}
	fill(l, 9)
	eventually(t, "all are written", func() bool { return len(ofKind(options.Dir, KindDecision)) == 60 })
	if n := returned.Load(); n != 0 {
		t.Errorf("%d returned before their sync", n)
	}
	disk.stall.Unlock()
	waiting.Wait()
	if n := disk.syncs.Load(); n > 20 {
		t.Errorf("%d syncs for 50 waiters", n)
	}
}

func TestCheckpointsComeByThemselvesButNotWhenIdle(t *testing.T) {
	t.Parallel()
	options := optionsFor(t, newCA(t), "refund")
	l := open(t, options)
	receipt := fill(l, 1)[0]
	eventually(t, "the head moves", func() bool { return must(readHead(options.Dir)).Receipt.Sequence > receipt.Sequence })
	check(errors.Join(l.checkpoint(), l.Close()))
	checkpoints := ofKind(options.Dir, KindCheckpoint)
	if len(checkpoints) != 2 || bytes.Contains(checkpoints[1].Line, []byte("certificates")) {
		t.Errorf("%d checkpoints, the last %s", len(checkpoints), checkpoints[len(checkpoints)-1].Line)
	}
}

func TestAnExpiredSVIDLeavesRecordsUnsignedUntilItIsRenewed(t *testing.T) {
	ca, c := newCA(t), new(clock)
	options := optionsFor(t, ca, "refund")
	var svid atomic.Pointer[x509svid.SVID]
	svid.Store(must(ca.Mint("refund", time.Hour)))
	options.now, options.SVID = c.now, func() (*x509svid.SVID, error) { return svid.Load(), nil }
	l := open(t, options)
	c.move(2 * time.Hour)
	fill(l, 5)
	wantError(t, l.checkpoint(), "expired")
	if r := mustVerify(t, ca, options.Dir); r.Unsigned != 5 {
		t.Errorf("%+v", r)
	}
	svid.Store(must(ca.Mint("refund", 5*time.Hour)))
	check(l.Close())
	if r := mustVerify(t, ca, options.Dir); r.Unsigned != 0 {
		t.Errorf("%+v", r)
	}
}

func TestRecordsOutliveTheDeletionOfTheOpenSegment(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an open file cannot be deleted")
	}
	ca := newCA(t)
	options := optionsFor(t, ca, "refund")
	l := open(t, options)
	check(os.Remove(segmentAt(options.Dir, 1).path))
	_ = l.leaveReplacedFile() // the log's own round may have come first
	fill(l, 2)
	check(l.Close())
	if n := len(ofKind(options.Dir, KindDecision)); n != 2 {
		t.Errorf("%d records", n)
	}
	mustFail(t, "are missing", trusting(ca), options.Dir)
}

func TestKillLosesNoAcknowledgedRecord(t *testing.T) {
	if dir := os.Getenv("AUDIT_TEST_DIR"); dir != "" {
		svid := must(must(devca.Open(os.Getenv("AUDIT_TEST_CA"))).Mint("refund", 0))
		for l := must(Open(Options{Dir: dir, Service: "refund", SVID: fixed(svid), segmentSize: 8 << 10})); ; {
			fmt.Println(fill(l, 1)[0])
		}
	}
	ca := newCA(t)
	options, verify := optionsFor(t, ca, "refund"), trusting(ca)
	for range 4 {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "AUDIT_TEST_DIR="+options.Dir, "AUDIT_TEST_CA="+ca.Dir())
		out := bufio.NewScanner(must(child.StdoutPipe()))
		check(child.Start())
		for n := 0; out.Scan(); n++ {
			if verify.Receipts = append(verify.Receipts, must(ParseReceipt(out.Text()))); n == 100 {
				check(child.Process.Kill())
			}
		}
		_ = child.Wait()
	}
	check(open(t, options).Close())
	if v := must(Verify([]string{options.Dir}, verify)); !v.OK || v.Logs[0].ReceiptsConfirmed < 400 || v.Logs[0].SignedLate == 0 {
		t.Errorf("%+v", v.Logs[0])
	}
}
