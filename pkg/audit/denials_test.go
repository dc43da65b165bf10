package audit

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

func denial(subject, tool, reason string) *Record {
	return &Record{Kind: KindDecision, Subject: subject, Service: "refund", Tool: tool, Decision: Deny, Reason: reason}
}

func TestAFloodOfDenialsIsCountedExactlyInLittleSpace(t *testing.T) {
	ca, c := newCA(t), new(clock)
	options := optionsFor(t, ca, "refund")
	options.now = c.now
	l := open(t, options)
	const flood = 50_000
	for i := range flood {
		r := denial("spiffe://example.org/noisy", fmt.Sprint(i, strings.Repeat("x", 1000)), fmt.Sprint("REASON_", i))
		r.Detail = strings.Repeat("\x00", maxDetail)
		if receipt := must(l.AppendDenial(r)); i < 5 && !receipt.Valid() {
			t.Fatalf("denial %d was not written in full", i)
		}
	}
	if !must(l.AppendDenial(denial("spiffe://example.org/quiet", "a", "NOT_GRANTED"))).Valid() {
		t.Error("another peer's denial was not written in full")
	}
	c.move(time.Hour)
	if !must(l.AppendDenial(denial("spiffe://example.org/noisy", "a", "NOT_GRANTED"))).Valid() {
		t.Error("the allowance did not come back")
	}
	check(l.Close())
	mustVerify(t, ca, options.Dir)
	if size := must(os.Stat(segmentAt(options.Dir, 1).path)).Size(); size > 2*denialBurst {
		t.Errorf("%d bytes", size)
	}
	if got := must(Summarize(Read(options.Dir, Filter{}))).Total.Deny; got != flood+2 {
		t.Errorf("counted %d", got)
	}
}

func TestManyPeersTakeBoundedMemoryAndAreForgotten(t *testing.T) {
	var d denials
	now, full := time.Now(), 0
	for i := range 20 * maxPeers {
		if _, ok := d.admit(denial(fmt.Sprint("peer", i), fmt.Sprint(i), fmt.Sprint(i)), now); ok {
			full++
		}
	}
	summaries := d.summaries(now)
	if len(d.peers) > maxPeers+1 || len(summaries) > 2*maxGroups+1 || full > 2*maxPeers {
		t.Errorf("%d peers, %d summaries, %d in full", len(d.peers), len(summaries), full)
	}
	for _, s := range summaries {
		d.written(s)
	}
	if d.summaries(now.Add(time.Hour)); len(d.peers) != 0 {
		t.Errorf("%d peers remain", len(d.peers))
	}
}
