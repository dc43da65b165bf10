package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"
)

const followEvery = 100 * time.Millisecond

// Entry is a record as it was read. Reading does not check the chain; Verify does.
type Entry struct {
	Record
	Position Receipt // of this record; its Service is the log's owner
	Line     []byte  // the stored bytes, without the line feed
}

// Read yields the matching records of a log, oldest first. For a damaged line
// or file it yields an error, and goes on if the caller does.
func Read(dir string, filter Filter) iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		r := &reader{dir: dir, query: filter.compile(), yield: yield}
		r.drain()
	}
}

// Follow is Read that starts after a Position, or at the oldest record if that
// is zero, and then waits for more until ctx ends. If the log no longer holds
// that very record, it starts earlier: it may repeat records, but skips none.
func Follow(ctx context.Context, dir string, after Receipt, filter Filter) iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		r := &reader{dir: dir, query: filter.compile()}
		r.yield = func(e *Entry, err error) bool { return ctx.Err() == nil && yield(e, err) }
		ticker := time.NewTicker(followEvery)
		defer ticker.Stop()
		for r.skipPast(after); r.drain(); {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
		}
	}
}

// segmentsOfLog is listSegments for a reader, to whom an empty directory is a mistake.
func segmentsOfLog(dir string) ([]segment, error) {
	segments, err := listSegments(dir)
	if err != nil || len(segments) > 0 {
		return segments, err
	}
	if inner, _ := listSegments(filepath.Join(dir, "audit")); len(inner) > 0 {
		return nil, fmt.Errorf("%s holds no audit log; did you mean %s?", dir, filepath.Join(dir, "audit"))
	}
	return nil, fmt.Errorf("%s holds no audit log (files like %s)", dir, segmentAt("", 1).path)
}

// entry parses a line if it matches, and else returns nil.
func (q *query) entry(h header, l *line) (*Entry, error) {
	if !q.mayMatch(l) {
		return nil, nil
	}
	e := &Entry{Position: Receipt{h.Service, h.Log, l.sequence, l.hash.String()}}
	if err := json.Unmarshal(l.text, &e.Record); err != nil {
		return nil, fmt.Errorf("%w: %w", errMalformed, err)
	}
	if !q.matches(&e.Record) {
		return nil, nil
	}
	e.Line = bytes.Clone(l.text)
	return e, nil
}

// reader goes forward through a log, and remembers how far it got.
type reader struct {
	dir     string
	query   *query
	yield   func(*Entry, error) bool
	first   uint64 // names the segment that it is in
	offset  int64
	stopped bool
}

func (r *reader) emit(e *Entry, err error) {
	r.stopped = r.stopped || !r.yield(e, err)
}

func (r *reader) skipPast(after Receipt) {
	segments, _ := listSegments(r.dir) // drain reports errors
	if segments = segmentsFrom(segments, after.Sequence); len(segments) == 0 {
		return
	}
	if h, _, err := segments[0].header(); err != nil || h.Log != after.Log {
		return
	}
	r.first = segments[0].first
	if l, end, err := segments[0].find(after.Sequence); err == nil && l.hash.String() == after.Hash {
		r.offset = end
	}
}

// drain yields what the log holds now, and reports whether the caller wants
// more. A segment is whole once the next exists, so it lists them before it reads.
func (r *reader) drain() bool {
	segments, err := segmentsOfLog(r.dir)
	if err != nil {
		r.emit(nil, err)
	}
	for _, s := range segmentsFrom(segments, r.first) {
		if s.first != r.first {
			r.first, r.offset = s.first, 0
		}
		if err := r.read(s); isDamage(err) {
			r.emit(nil, err)
		}
		if r.stopped {
			break
		}
	}
	return !r.stopped
}

// isDamage is false for a segment that is just being made, has been pruned, or has ended.
func isDamage(err error) bool {
	return err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrNotExist)
}

func (r *reader) read(s segment) error {
	h, _, err := s.header()
	if err != nil {
		return err
	}
	f, err := os.Open(s.path)
	if err != nil {
		return err
	}
	defer f.Close()
	lines := scan(f, r.offset)
	if r.offset == 0 && r.query.since != nil {
		if lines, err = seek(f, func(l *line) bool { return !r.query.tooEarly(l) }); err != nil {
			return err
		}
	}
	err = r.readLines(s, h, lines)
	return s.explain(lines.started, err)
}

func (r *reader) readLines(s segment, h header, lines *scanner) error {
	for !r.stopped {
		text, err := lines.nextText()
		if err != nil {
			return err
		}
		r.offset = lines.offset
		var e *Entry
		l, err := parseLine(text)
		if err == nil && r.query.tooLate(&l) {
			return nil
		} else if err == nil {
			e, err = r.query.entry(h, &l)
		}
		if e != nil || err != nil {
			r.emit(e, s.explain(lines.started, err))
		}
	}
	return nil
}
