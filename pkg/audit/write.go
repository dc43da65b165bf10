package audit

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	defaultSegmentSize = 64 << 20
	maxSegmentAge      = 24 * time.Hour
)

// storage is what a Log needs of the file that it writes to.
type storage interface {
	WriteAt(b []byte, offset int64) (int, error)
	Truncate(size int64) error
	Sync() error
	Stat() (os.FileInfo, error)
	Name() string
	Close() error
}

// openSegment is a segment that is being written. The methods in this file need Log.mu held.
type openSegment struct {
	storage
	size    int64 // of its whole lines
	started time.Time
	torn    bool     // a failed write may have left bytes past size
	listed  bool     // its directory entry is synced; only the syncing goroutine uses this
	signer  [][]byte // the certificates of its last checkpoint
}

func (s *openSegment) append(line []byte) error {
	if err := s.mend(); err != nil {
		return err
	}
	if _, err := s.WriteAt(line, s.size); err != nil {
		s.torn = true
		return errors.Join(err, s.mend())
	}
	s.size += int64(len(line))
	return nil
}

func (s *openSegment) mend() error {
	if !s.torn {
		return nil
	}
	err := s.Truncate(s.size)
	s.torn = err != nil
	return err
}

// prepare returns the time for the next record, and starts a segment if one is
// due. A clock that steps back starts one too, so times never fall within a file.
func (l *Log) prepare() (time.Time, error) {
	now := l.options.now().Round(0)
	if l.fatal != nil {
		return now, l.fatal
	}
	if l.file == nil || l.file.size >= l.options.segmentSize || now.Before(l.tipTime) || l.segmentIsOld(now) {
		return now, l.rotate(now)
	}
	return now, nil
}

func (l *Log) segmentIsOld(now time.Time) bool {
	age := maxSegmentAge
	if l.options.Retain > 0 {
		age = min(age, max(l.options.Retain/4, time.Second))
	}
	return now.Sub(l.file.started) >= age
}

// write chains encoded records and hands them to the kernel in one system call: all or none.
func (l *Log) write(now time.Time, entries ...*pending) error {
	tip := l.tip
	l.lines = l.lines[:0]
	for _, e := range entries {
		l.scratch, tip = tip.next(l.scratch, now, e.body.Bytes())
		l.lines, e.link = append(l.lines, l.scratch[hashLen:]...), tip
	}
	if err := l.file.append(l.lines); err != nil {
		return l.failed(err)
	}
	l.tip, l.tipTime, l.writeErr = tip, now, nil
	if l.commit == nil {
		l.commit = &commit{done: make(chan struct{})}
		l.syncSoon.Reset(syncDelay)
	}
	return nil
}

func (l *Log) writeRecord(now time.Time, r *Record) error {
	body := encode(r)
	defer body.Free()
	return l.write(now, &pending{body: body})
}

func (l *Log) failed(err error) error {
	l.writeErr = fmt.Errorf("the audit log cannot be written: %w", err)
	return l.writeErr
}

// Rename gives the log's owner another registry name, in later receipts and in a new segment's header.
// It takes Log.mu itself.
func (l *Log) Rename(service string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if service = clip(service, maxText); *l.service.Swap(&service) != service && l.fatal == nil {
		l.complain("the audit log could not start a segment for its new name", l.rotate(l.options.now().Round(0)))
	}
}

// rotate starts a new segment, or leaves everything as it was.
func (l *Log) rotate(now time.Time) error {
	old := l.file
	if old != nil {
		if err := old.mend(); err != nil {
			return l.failed(err)
		}
	}
	f, err := os.OpenFile(segmentAt(l.options.Dir, l.tip.sequence+1).path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return l.failed(err)
	}
	l.file = &openSegment{storage: f, started: now}
	data := asData(header{Version, l.id, *l.service.Load(), l.subject, l.tip.hash.String()})
	if err := l.writeRecord(now, &Record{Kind: KindSegment, Data: data}); err != nil {
		l.file = old
		return errors.Join(err, f.Close(), os.Remove(f.Name()))
	}
	if old != nil {
		l.finished = append(l.finished, old)
	}
	return nil
}

// asData encodes one of this package's plain structs, which cannot fail.
func asData(v any) jsontext.Value {
	data, _ := json.Marshal(v, jsontext.AllowInvalidUTF8(true))
	return data
}
