//go:build !race

package audit

import "testing"

// The race detector makes pools drop what they are given.
func TestAppendAllocatesOnlyItsReceipt(t *testing.T) {
	l, full := open(t, optionsFor(t, newCA(t), "refund")), fullRecord("text")
	full.Witnessed.Service = "refund"
	for name, work := range map[string]func(){
		"Append": func() { r := *full; must(l.Append(&r)) },
		"Digest": func() { l.Digest(full.Args) },
	} {
		if n := testing.AllocsPerRun(2000, work); n > 1 {
			t.Errorf("%s allocates %v times", name, n)
		}
	}
}
