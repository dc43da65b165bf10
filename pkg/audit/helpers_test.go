package audit

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spiffe/go-spiffe/v2/svid/x509svid"
	"go.uber.org/goleak"

	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/authn/devca"
)

func TestMain(m *testing.M) {
	check(flag.Set("rapid.seed", "1"))
	goleak.VerifyTestMain(m)
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func newCA(t testing.TB) *devca.CA { return must(devca.Init(t.TempDir(), "example.org")) }

func fixed(svid *x509svid.SVID) func() (*x509svid.SVID, error) {
	return func() (*x509svid.SVID, error) { return svid, nil }
}

func optionsFor(t testing.TB, ca *devca.CA, service string) Options {
	return Options{Dir: filepath.Join(t.TempDir(), "audit"), Service: service, SVID: fixed(must(ca.Mint(service, 1000*time.Hour)))}
}

func open(t testing.TB, options Options) *Log {
	l := must(Open(options))
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func decision(n int) *Record {
	return &Record{
		Kind: KindDecision, Gate: Inbound, CallID: fmt.Sprintf("call-%d", n), CorrelationID: fmt.Sprintf("trace-%d", n),
		Caller: "support", Subject: "spiffe://example.org/support", Service: "refund", Tool: "query_order",
		Decision: Allow, Rule: "reads", PolicyHash: "5f1c9a7be3d04426", ArgsDigest: "9d2f6c1e0b7a48359d2f6c1e0b7a4835",
		Args: []byte(`{"order": "A-1001", "shop": "north"}`), ArgsComplete: true,
	}
}

// fill appends n decisions and returns their receipts.
func fill(l *Log, n int) (receipts []Receipt) {
	for i := range n {
		receipts = append(receipts, must(l.Append(decision(i))))
	}
	return receipts
}

func linesOf(path string) [][]byte {
	lines := bytes.SplitAfter(must(os.ReadFile(path)), []byte("\n"))
	return lines[:len(lines)-1]
}

func trusting(ca *devca.CA) VerifyOptions {
	return VerifyOptions{Roots: must(authn.ReadCertificates(ca.AuditBundleFile()))}
}

// problemsOf returns all that is wrong, on lines of their own.
func problemsOf(v *Verification) string {
	problems := v.Problems
	for _, report := range v.Logs {
		problems = append(problems, report.Problems...)
	}
	return strings.Join(problems, "\n")
}

// mustVerify returns the report on the first log.
func mustVerify(t testing.TB, ca *devca.CA, dirs ...string) *Report {
	t.Helper()
	v := must(Verify(dirs, trusting(ca)))
	if !v.OK {
		t.Fatalf("verification failed:\n%s", problemsOf(v))
	}
	return v.Logs[0]
}

func mustFail(t testing.TB, want string, options VerifyOptions, dirs ...string) {
	t.Helper()
	if v := must(Verify(dirs, options)); v.OK || !strings.Contains(problemsOf(v), want) {
		t.Errorf("want a failure with %q, got ok=%v:\n%s", want, v.OK, problemsOf(v))
	}
}

func wantError(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("want an error with %q, got %v", want, err)
	}
}

func readAll(dir string, filter Filter) (entries []*Entry) {
	for e, err := range Read(dir, filter) {
		entries = append(entries, must(e, err))
	}
	return entries
}

func ofKind(dir string, kind Kind) []*Entry { return readAll(dir, Filter{Kinds: []Kind{kind}}) }

func copyOf(t testing.TB, dir string) string {
	to := filepath.Join(t.TempDir(), "audit")
	check(os.CopyFS(to, os.DirFS(dir)))
	return to
}

func writeLines(path string, lines [][]byte) {
	check(os.WriteFile(path, bytes.Join(lines, nil), 0o600))
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until " + what)
		}
	}
}

// clock runs at the real pace, but can be moved.
type clock struct{ ahead atomic.Int64 }

func (c *clock) now() time.Time       { return time.Now().Add(time.Duration(c.ahead.Load())) }
func (c *clock) move(d time.Duration) { c.ahead.Add(int64(d)) }
