package audit

import "testing"

func TestReopeningContinuesTheChain(t *testing.T) {
	options := optionsFor(t, newCA(t), "refund")
	l := open(t, options)
	first, digest := must(l.AppendSynced(decision(0))), l.Digest([]byte("{}"))
	fill(l, 50)
	check(l.Close())

	l = open(t, options)
	second := must(l.Append(decision(1)))
	if second.Log != first.Log || second.Sequence <= first.Sequence || l.Digest([]byte("{}")) != digest {
		t.Errorf("after %v came %v", first, second)
	}
	c := chain{link: link{0, genesis()}}
	for _, text := range linesOf(segmentAt(options.Dir, 1).path) {
		l := must(parseLine(text[:len(text)-1]))
		check(c.extend(&l))
	}
}
