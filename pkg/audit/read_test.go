package audit

import (
	"context"
	"fmt"
	"iter"
	mathrand "math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func sequences(entries []*Entry) (all []uint64) {
	for _, e := range entries {
		all = append(all, e.Sequence)
	}
	return all
}

// plainlyMatches is what a Filter means, with no short cuts.
func plainlyMatches(f Filter, r *Record) bool {
	is := func(want string, have ...string) bool { return want == "" || slices.Contains(have, want) }
	prefix, open := strings.CutSuffix(f.Tool, "*")
	tool := is(f.Tool, r.FullTool(), r.Tool) || open && r.Tool != "" && (strings.HasPrefix(r.FullTool(), prefix) || strings.HasPrefix(r.Tool, prefix))
	return tool && is(f.Caller, r.Caller, r.Subject) && is(f.User, r.User.ID) && is(f.Rule, r.Rule) && is(f.Decision, r.Decision) &&
		(f.Kinds == nil || slices.Contains(f.Kinds, r.Kind)) && !r.Time.Before(f.Since) && (f.Until.IsZero() || r.Time.Before(f.Until))
}

func TestEveryWayOfReadingAgreesWithAPlainFilter(t *testing.T) {
	words := []string{"a", "ab", "订单", "q\"\\\b\u2028", strings.Repeat("long", 30) + "1", strings.Repeat("long", 30) + "2"}
	random, c := mathrand.New(mathrand.NewPCG(1, 2)), new(clock)
	word := func() string { return words[random.IntN(len(words))] }
	options := optionsFor(t, newCA(t), "refund")
	options.now, options.segmentSize = c.now, 150<<10
	c.move(time.Hour)
	l := open(t, options)
	for i := range 600 {
		r := &Record{
			Kind: Kinds()[i%4], Caller: word(), Subject: "spiffe://" + word(), User: User{ID: word()}, Service: word(), Tool: word(),
			Rule: word(), Decision: []string{Allow, Deny}[random.IntN(2)], Args: []byte(`{"caller":"a","id":"ab","kind":"outcome"}`),
		}
		if c.move(time.Second); i%250 == 200 {
			c.move(-time.Minute)
			r.Data = []byte(strings.Repeat("1", 2*blockSize))
		}
		must(l.Append(r))
	}
	check(l.Close())
	all := readAll(options.Dir, Filter{})
	rapid.Check(t, func(t *rapid.T) {
		pick := func(choices ...string) string {
			return rapid.SampledFrom(append(make([]string, 2*len(choices)), choices...)).Draw(t, "value")
		}
		f := Filter{
			Caller: pick(append(words, "spiffe://a")...), User: pick(words...), Rule: pick(words...), Decision: pick(Deny),
			Tool:  pick("a/ab", "a/*", "a/a*", "a*", "ab", "订单/"+words[3], words[4]+"/*"),
			Kinds: rapid.SampledFrom([][]Kind{nil, {KindOutcome}, {KindDecision, KindCheckpoint}, Kinds()[1:]}).Draw(t, "kinds"),
		}
		for _, bound := range []*time.Time{&f.Since, &f.Until} {
			if pick("bounded") != "" {
				*bound = all[rapid.IntRange(0, len(all)-1).Draw(t, "at")].Time.Add(time.Duration(rapid.IntRange(-1, 1).Draw(t, "ns")))
			}
		}
		want := sequences(slices.DeleteFunc(slices.Clone(all), func(e *Entry) bool { return !plainlyMatches(f, &e.Record) }))
		var pages []uint64
		for page := must(Newest(options.Dir, f, 0, 37)); len(page) > 0; page = must(Newest(options.Dir, f, pages[len(pages)-1], 37)) {
			pages = append(pages, sequences(page)...)
		}
		slices.Reverse(pages)
		if got := sequences(readAll(options.Dir, f)); !slices.Equal(got, want) || !slices.Equal(pages, want) {
			t.Errorf("want %v\nRead %v\nNewest %v", want, got, pages)
		}
	})
}

func TestNeedleAgreesWithContains(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, block := rapid.StringMatching(`[ab]{4,7}`).Draw(t, "text"), rapid.StringMatching(`[ab]{0,40}`).Draw(t, "block")
		for end := range len(block) + 1 {
			if newNeedle(text).in([]byte(block[:end])) != strings.Contains(block[:end], text) {
				t.Fatalf("%q in %q", text, block[:end])
			}
		}
	})
}

func TestFollowResumesAndCrossesSegments(t *testing.T) {
	options := optionsFor(t, newCA(t), "refund")
	options.segmentSize = 4 << 10
	l := open(t, options)
	written := fill(l, 30)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	decisions := Filter{Kinds: []Kind{KindDecision}}
	var got []Receipt
	for e, err := range Follow(ctx, options.Dir, written[11], decisions) {
		if got = append(got, must(e, err).Position); e.Position != written[len(written)-1] {
			continue
		} else if len(written) < 70 {
			written = append(written, fill(l, 20)...)
		} else {
			cancel()
		}
	}
	if !slices.Equal(got, written[12:]) {
		t.Errorf("got %d records of %d", len(got), len(written)-12)
	}

	lost := written[40]
	lost.Hash = genesis().String()
	next, stop := iter.Pull2(Follow(t.Context(), options.Dir, lost, Filter{}))
	defer stop()
	if e, err, _ := next(); must(e, err).Sequence > lost.Sequence {
		t.Errorf("skipped to %d", e.Sequence)
	}
}

func TestMergeOrdersByTimeAndReadingGoesOnPastDamage(t *testing.T) {
	ca, c := newCA(t), new(clock)
	var logs []*Log
	for _, name := range []string{"a", "b"} {
		options := optionsFor(t, ca, name)
		options.now = c.now
		logs = append(logs, open(t, options))
	}
	for i, which := range []int{1, 0, 0, 1, 0} {
		c.move(time.Second)
		must(logs[which].Append(decision(i)))
	}
	var readers []iter.Seq2[*Entry, error]
	for _, l := range logs {
		check(l.Close())
		readers = append(readers, Read(l.options.Dir, Filter{Kinds: []Kind{KindDecision}}))
	}
	path := segmentAt(logs[0].options.Dir, 1).path
	writeLines(path, slices.Insert(linesOf(path), 2, []byte("damage\n")))
	var got []string
	for e, err := range Merge(readers...) {
		if err != nil {
			wantError(t, err, ".jsonl:3: ")
			got = append(got, "error")
		} else {
			got = append(got, e.CallID)
		}
	}
	if fmt.Sprint(got) != "[error call-0 call-1 call-2 call-3 call-4]" {
		t.Error(got)
	}
}

func TestStats(t *testing.T) {
	options := optionsFor(t, newCA(t), "refund")
	l := open(t, options)
	ask := func(id string, risk float64) *Record {
		return &Record{Kind: KindDecision, Decision: Ask, Rule: "big", Risk: risk, EventID: id}
	}
	verdict := func(id, verdict string, risk float64) *Record {
		return &Record{Kind: KindVerdict, Verdict: verdict, Rule: "big", Risk: risk, ApprovalID: id}
	}
	for _, r := range []*Record{
		decision(0), denial("s", "t", "NO_RULE"), {Kind: KindCandidate, Decision: Deny}, {Kind: KindReceipt, Decision: Allow},
		ask("a", 10), ask("a", 10), verdict("a", VerdictReject, 10), verdict("a", VerdictApprove, 10),
		{Kind: KindDecision, Decision: Ask, Rule: "big", Risk: 3, ApprovalID: "b"}, {Kind: KindDecision, Decision: Ask, Rule: "big", Risk: 3, ApprovalID: "b"},
		verdict("b", VerdictNeedInfo, 3), verdict("b", VerdictApprove, 3), verdict("b", VerdictApprove, 3),
	} {
		must(l.Append(r))
	}
	got := must(Summarize(Read(options.Dir, Filter{})))
	want := &Stats{
		Total:    Counts{"", 1, 2, 1, 1, 1, .25, .5, .25, .5, .5},
		ByRule:   []Counts{{"big", 0, 2, 0, 1, 1, 0, 1, 0, .5, .5}, {Deny: 1, DenyRate: 1}, {Name: "reads", Allow: 1, AllowRate: 1}},
		ByRisk:   []Counts{{"0", 1, 0, 1, 0, 0, .5, 0, .5, 0, 0}, {"3", 0, 1, 0, 1, 0, 0, 1, 0, 1, 0}, {"10", 0, 1, 0, 0, 1, 0, 1, 0, 0, 1}},
		ByReason: []Counts{{Name: "NO_RULE", Deny: 1, DenyRate: 1}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}
