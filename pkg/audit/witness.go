package audit

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

const (
	receiptBatch = 1 << 15 // receipts that wait to be looked up together
	nearby       = 64      // records that are quicker read than sought past
	maxUnchecked = 100     // services that are named in Verification.Unchecked
)

// court holds receipts against the logs that issued them. It looks them up in
// sorted batches, so its memory is bounded and it reads forward.
type court struct {
	*Verification
	logs     map[string]*defendant // by ID
	services map[string]bool
	waiting  int
}

type defendant struct {
	*Report
	names   map[string]bool // that its service has had, in the records from oldest on
	oldest  uint64
	waiting []testimony
}

// disowns reports whether r is for a record that the log holds, but in the name of another service.
func (d *defendant) disowns(r Receipt) bool { return !d.names[r.Service] && r.Sequence >= d.oldest }

// testimony is a receipt and where it came from.
type testimony struct {
	link
	dir     string // empty for a receipt that was given
	from    uint64
	routine bool // a start record's witness of its own head, which is not counted
}

func (t testimony) source() string {
	if t.dir == "" {
		return "the given receipt"
	}
	return fmt.Sprintf("record %d of %s", t.from, t.dir)
}

// admit learns whose log a directory is. Damage is left for its verifier to report.
func (c *court) admit(dir string) error {
	segments, err := segmentsOfLog(dir)
	if err != nil {
		return err
	}
	d := &defendant{Report: &Report{Dir: dir}, names: map[string]bool{}}
	c.Logs = append(c.Logs, d.Report)
	for _, s := range segments {
		if h, _, err := s.header(); err == nil {
			if other := c.logs[h.Log]; other != nil && other != d {
				return fmt.Errorf("%s and %s both hold log %s; verify copies one at a time", other.Dir, dir, h.Log)
			}
			c.logs[h.Log], c.services[h.Service] = d, true
			d.names[h.Service], d.oldest = true, segments[0].first
		}
	}
	return nil
}

func (c *court) hearGiven(r Receipt) {
	if !r.Valid() || c.logs[r.Log] == nil && !c.services[r.Service] {
		addProblem(&c.Problems, "the given receipt is from log %s of %s, which is not among these", r.Log, r.Service)
		return
	}
	c.hear(r, testimony{})
}

func (c *court) hear(r Receipt, t testimony) {
	d := c.logs[r.Log]
	switch {
	case d != nil && !t.routine && d.disowns(r):
		addProblem(&c.Problems, "%s is from %s but names log %s, which is another service's: %[2]s gave a false receipt, unless that log was rewritten under a new name",
			t.source(), r.Service, r.Log)
	case d != nil:
		copy(t.hash[:], r.Hash)
		t.sequence = r.Sequence
		d.waiting = append(d.waiting, t)
		if c.waiting++; c.waiting >= receiptBatch {
			c.settle()
		}
	case c.services[r.Service] || t.routine:
		addProblem(&c.Problems, "%s names log %s of %s, which is not among these: the log was replaced, or a replica's log was left out",
			cmp.Or(t.dir, t.source()), r.Log, r.Service)
	case len(c.Unchecked) < maxUnchecked || c.Unchecked[r.Service] > 0:
		c.Unchecked[r.Service]++
	default:
		c.Unchecked["other services"]++
	}
}

func (c *court) settle() {
	for _, d := range c.logs {
		if len(d.waiting) > 0 {
			d.settle()
		}
	}
	c.waiting = 0
}

func (d *defendant) settle() {
	slices.SortFunc(d.waiting, func(a, b testimony) int { return cmp.Compare(a.sequence, b.sequence) })
	segments, _ := listSegments(d.Dir) // with none, every receipt is refuted
	finder := &finder{segments: segments}
	defer finder.close()
	for _, t := range d.waiting {
		if len(segments) > 0 && t.sequence < segments[0].first {
			d.count(&d.ReceiptsPruned, t) // the log's verifier demands an anchor for these
		} else if found, err := finder.find(t.sequence); err != nil || found != t.link {
			d.refute(t, err)
		} else {
			d.count(&d.ReceiptsConfirmed, t)
		}
	}
	d.waiting = nil
}

func (d *defendant) count(counter *uint64, t testimony) {
	if !t.routine {
		*counter++
	}
}

func (d *defendant) refute(t testimony, err error) {
	if d.ReceiptsRefuted++; d.ReceiptsRefuted > 1 {
		return
	}
	switch {
	case err == nil:
		addProblem(&d.Problems, "record %d is not the one that %s witnessed: the log was rewritten", t.sequence, t.source())
	case errors.Is(err, io.EOF):
		addProblem(&d.Problems, "record %d is missing, though %s witnessed it: the log was cut (or copied before its witness was)", t.sequence, t.source())
	default:
		addProblem(&d.Problems, "record %d, which %s witnessed, cannot be read: %v", t.sequence, t.source(), err)
	}
}

// finder looks records up in rising order.
type finder struct {
	segments []segment
	file     *os.File
	lines    *scanner
	last     link
}

func (f *finder) find(sequence uint64) (link, error) {
	if f.last.sequence == sequence {
		return f.last, nil
	}
	if err := f.approach(sequence); err != nil {
		return link{}, err
	}
	l, err := f.lines.skipTo(sequence)
	f.last = l.link
	if err != nil {
		f.lines = nil
	}
	return l.link, err
}

func (f *finder) approach(sequence uint64) (err error) {
	if f.segments = segmentsFrom(f.segments, sequence); len(f.segments) == 0 {
		return io.EOF
	}
	if f.file == nil || f.file.Name() != f.segments[0].path {
		f.close()
		if f.file, err = os.Open(f.segments[0].path); err != nil {
			return err
		}
	}
	if f.lines == nil || sequence > f.last.sequence+nearby {
		f.lines, err = seekSequence(f.file, sequence)
	}
	return err
}

func (f *finder) close() {
	if f.file != nil {
		_ = f.file.Close()
	}
	f.file, f.lines = nil, nil
}
