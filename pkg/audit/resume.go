package audit

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// Values of Event in a recovery record.
const (
	eventTornTail    = "torn_tail"
	eventHeadLost    = "head_lost"
	eventWriteFailed = "write_failed"
)

// ending is where the chain in a directory ends.
type ending struct {
	chain
	segment segment
	header  header
	started time.Time
	time    time.Time
	size    int64     // of the segment's good lines
	later   []segment // files past the end, which a power cut can leave
}

// resume continues the log in the directory, or starts one. The start record
// witnesses the head file, so a log that was cut while stopped never verifies again.
func (l *Log) resume() error {
	h, headErr := readHead(l.options.Dir)
	end, err := findEnding(l.options.Dir, h.Receipt)
	if err != nil {
		return fmt.Errorf("%w; to start a new log, move the directory away", err)
	}
	records := []*Record{{Kind: KindStart, Witnessed: h.Receipt}}
	if headErr != nil && end.sequence > 0 {
		records = append(records, &Record{Kind: KindRecovery, Event: eventHeadLost,
			Detail: "the head file was missing or damaged, so the log may have been cut before this start"})
	}
	if err := l.adopt(end); err != nil {
		return err
	}
	torn, err := setAside(l.options.Dir, end)
	if err != nil {
		return err
	}
	return l.writeStart(end, append(records, torn...))
}

func (l *Log) adopt(end *ending) error {
	if end.sequence == 0 {
		l.id, l.tip = randomHex(logIDLen), link{0, genesis()}
		return nil
	}
	if end.header.Subject != l.subject {
		return fmt.Errorf("it belongs to %s, not to %s; give this identity its own data_dir", end.header.Subject, l.subject)
	}
	f, err := os.OpenFile(end.segment.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	l.id, l.tip, l.tipTime = end.header.Log, end.link, end.time
	l.file = &openSegment{storage: f, size: end.size, started: end.started, torn: true}
	return nil
}

func (l *Log) writeStart(end *ending, records []*Record) error {
	now, err := l.prepare()
	if err == nil && l.tip == end.link && end.header.Service != l.options.Service {
		err = l.rotate(now)
	}
	for i := 0; i < len(records) && err == nil; i++ {
		err = l.writeRecord(now, records[i])
	}
	return err
}

// findEnding follows the chain from the head's record, which was on disk
// before the head was. Whatever does not follow from there was never synced.
// With no such record it checks the last segment, and allows only a partial last line.
func findEnding(dir string, head Receipt) (*ending, error) {
	segments, err := listSegments(dir)
	if err != nil {
		return nil, err
	}
	if end := new(ending); head.Valid() && end.startAt(segmentsFrom(segments, head.Sequence), head.Sequence) == nil && end.hash.String() == head.Hash {
		if err := end.follow(); errors.As(err, new(*fs.PathError)) {
			return nil, err
		}
		return end, nil
	}
	for i := len(segments) - 1; i >= 0; i-- {
		end := new(ending)
		if err := end.startAt(segments[i:], segments[i].first); err == nil {
			return end, end.follow()
		} else if !errors.Is(err, io.EOF) {
			return nil, err
		}
	}
	return &ending{later: segments}, nil
}

// startAt takes a record of the first segment on trust.
func (e *ending) startAt(segments []segment, sequence uint64) error {
	if len(segments) == 0 {
		return io.EOF
	}
	if err := e.enter(segments); err != nil {
		return err
	}
	l, size, err := e.segment.find(sequence)
	if err != nil {
		return err
	}
	e.link, e.size = l.link, size
	e.time, err = l.at()
	return err
}

// enter moves to the first of segments, if it continues the chain so far.
func (e *ending) enter(segments []segment) error {
	h, first, err := segments[0].header()
	if err == nil && e.sequence > 0 {
		err = segments[0].explain(0, e.extend(&first))
	}
	if err != nil {
		return err
	}
	e.segment, e.later, e.header, e.size = segments[0], segments[1:], h, int64(len(first.text)+1)
	e.started, err = first.at()
	e.time = e.started
	return err
}

// follow goes on to the last line that belongs to the chain. A partial line is no error.
func (e *ending) follow() error {
	for {
		err := e.followSegment()
		if errors.Is(err, io.EOF) && len(e.later) > 0 {
			err = e.enter(e.later)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (e *ending) followSegment() error {
	f, err := os.Open(e.segment.path)
	if err != nil {
		return err
	}
	defer f.Close()
	for lines := scan(f, e.size); ; {
		l, err := lines.next()
		if err == nil {
			err = e.extend(&l)
		}
		if err != nil {
			return e.segment.explain(lines.started, err)
		}
		e.size = lines.offset
		e.time, _ = l.at() // a time that does not parse is for the verifier to report
	}
}

// setAside copies the bytes past the end into files of their own, and returns a record for each.
func setAside(dir string, end *ending) (records []*Record, err error) {
	keep := func(s segment, from int64) error {
		r, err := copyTail(dir, s, from)
		if r != nil {
			records = append(records, r)
		}
		return err
	}
	if end.sequence > 0 {
		err = keep(end.segment, end.size)
	}
	for i := 0; i < len(end.later) && err == nil; i++ {
		if err = keep(end.later[i], 0); err == nil {
			err = os.Remove(end.later[i].path)
		}
	}
	return records, err
}

func copyTail(dir string, s segment, from int64) (*Record, error) {
	f, err := os.Open(s.path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	sum := sha256.New()
	size, err := io.Copy(sum, io.NewSectionReader(f, from, 1<<62))
	if size == 0 || err != nil {
		return nil, err
	}
	digest := hex.EncodeToString(sum.Sum(nil))
	name := "torn-" + digest[:16] + ".bin"
	return &Record{
		Kind: KindRecovery, Event: eventTornTail,
		Detail: fmt.Sprintf("%d bytes at the end of %s were not part of the chain, as after a crash; they are kept in %s", size, filepath.Base(s.path), name),
		Data:   asData(map[string]string{"sha256": digest}),
	}, replaceFile(filepath.Join(dir, name), io.NewSectionReader(f, from, size))
}
