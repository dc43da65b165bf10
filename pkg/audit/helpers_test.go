package audit

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/spiffe/go-spiffe/v2/svid/x509svid"
	"go.uber.org/goleak"

	"github.com/postern/postern/pkg/authn/devca"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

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
