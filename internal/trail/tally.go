package trail

import (
	"context"
	"sync"
	"time"

	"github.com/postern/postern/pkg/audit"
)

const (
	// How far back a tally reads, and how much it may hold. Reading back stops at half
	// of that, which leaves room for new records.
	tallySpan    = 31 * 24 * time.Hour
	tallyRecords = 5_000_000
	tallyBytes   = 32 << 20
	tallyBatch   = 4096
	// tallyIdle is how long a tally is kept up after its last use.
	tallyIdle = 30 * time.Minute

	cellBytes, facetBytes = 32, 320
)

// facet is all that a count may be filtered or hidden by.
type facet struct {
	kind                                                                                audit.Kind
	caller, subject, user, service, tool, decision, reason, rule, task, outcome, scoped string
}

func facetOf(r *audit.Record) facet {
	return facet{r.Kind, r.Caller, r.Subject, r.User.ID, r.Service, r.Tool, r.Decision, r.Reason, r.Rule, r.Task, r.Outcome, string(r.Scoped)}
}

func (f facet) record() audit.Record {
	return audit.Record{
		Kind: f.kind, Caller: f.caller, Subject: f.subject, User: audit.User{ID: f.user}, Service: f.service, Tool: f.tool,
		Decision: f.decision, Reason: f.reason, Rule: f.rule, Task: f.task, Outcome: f.outcome, Scoped: []byte(f.scoped),
	}
}

type cell struct{ minute, facet uint32 }

// tally counts a log's decisions and outcomes by minute and facet, so that a chart need not read them again.
type tally struct {
	stop func()
	// readBack is closed when the older records have been counted.
	readBack chan struct{}

	mu     sync.Mutex
	ids    map[facet]uint32
	facets []facet
	counts map[cell]uint64
	bytes  int
	// from is zero once nothing within tallySpan is left out.
	from time.Time
	err  error
}

func startTally(dir string) *tally {
	ctx, stop := context.WithCancel(context.Background())
	t := &tally{stop: stop, readBack: make(chan struct{}), ids: map[facet]uint32{}, counts: map[cell]uint64{}, from: time.Now()}
	go func() {
		defer close(t.readBack)
		tip, err := audit.Newest(dir, audit.Filter{}, 0, 1)
		if len(tip) > 0 {
			go t.follow(ctx, dir, tip[0].Position)
			err = t.goBack(ctx, dir, tip[0].Sequence+1)
		}
		t.fail(err)
	}()
	return t
}

func counted() audit.Filter {
	return audit.Filter{Kinds: []audit.Kind{audit.KindDecision, audit.KindSummary, audit.KindOutcome}, Since: time.Now().Add(-tallySpan)}
}

func (t *tally) follow(ctx context.Context, dir string, after audit.Receipt) {
	for e, err := range audit.Follow(ctx, dir, after, counted()) {
		if t.fail(err); err != nil || e.Sequence > after.Sequence && t.add(e) > tallyBytes {
			return
		}
	}
}

func (t *tally) goBack(ctx context.Context, dir string, before uint64) error {
	for read, size := 0, 0; ctx.Err() == nil && read < tallyRecords && size < tallyBytes/2; read += tallyBatch {
		batch, err := audit.Newest(dir, counted(), before, tallyBatch)
		var from time.Time
		for _, e := range batch {
			if size, before, from = t.add(e), e.Sequence, e.Time; size >= tallyBytes/2 {
				break
			}
		}
		if len(batch) < tallyBatch && size < tallyBytes/2 {
			from = time.Time{}
		}
		t.mu.Lock()
		t.from = from
		t.mu.Unlock()
		if from.IsZero() {
			return err
		}
	}
	return nil
}

// add returns the tally's size.
func (t *tally) add(e *audit.Entry) int {
	f := facetOf(&e.Record)
	t.mu.Lock()
	defer t.mu.Unlock()
	id, known := t.ids[f]
	if !known {
		id = uint32(len(t.facets))
		t.ids[f], t.facets = id, append(t.facets, f)
		t.bytes += facetBytes + len(e.Line)
	}
	at := cell{uint32(e.Time.Unix() / 60), id}
	if t.counts[at] == 0 {
		t.bytes += cellBytes
	}
	t.counts[at] += max(e.Count, 1)
	return t.bytes
}

func (t *tally) fail(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil {
		t.err = err
	}
}

// spent reports whether the tally has stopped following the log.
func (t *tally) spent() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.err != nil || t.bytes > tallyBytes
}

// each gives count the minutes of the facets that wanted accepts, and returns the time from which they are whole, or zero.
func (t *tally) each(wanted func(*audit.Record) bool, count func(f *facet, minute time.Time, n uint64)) (time.Time, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	accepted := make([]bool, len(t.facets))
	var r audit.Record
	for id, f := range t.facets {
		r = f.record()
		accepted[id] = wanted(&r)
	}
	for at, n := range t.counts {
		if accepted[at.facet] {
			count(&t.facets[at.facet], time.Unix(int64(at.minute)*60, 0), n)
		}
	}
	return t.from, t.err
}

func (t *tally) readingBack() bool {
	select {
	case <-t.readBack:
		return false
	default:
		return true
	}
}

// counter keeps a tally for as long as auditors use it.
type counter struct {
	dir   string
	mu    sync.Mutex
	tally *tally
	idle  *time.Timer
}

// current waits a little for a tally that it has just started.
func (c *counter) current(ctx context.Context) *tally {
	c.mu.Lock()
	t := c.tally
	fresh := t == nil || t.spent()
	if fresh {
		c.drop()
		t = startTally(c.dir)
		c.tally, c.idle = t, time.AfterFunc(tallyIdle, c.forget)
	}
	c.idle.Reset(tallyIdle)
	c.mu.Unlock()
	if fresh {
		await(ctx, t.readBack)
	}
	return t
}

func (c *counter) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop()
}

func (c *counter) drop() {
	if c.tally != nil {
		c.tally.stop()
		c.idle.Stop()
		c.tally = nil
	}
}
