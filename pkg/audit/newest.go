package audit

import (
	"bytes"
	"io"
	"os"
	"slices"
)

// Newest returns up to limit matching records, newest first. To get the next
// page, give the last one's sequence as before; zero starts at the end of the log.
func Newest(dir string, filter Filter, before uint64, limit int) ([]*Entry, error) {
	segments, err := segmentsOfLog(dir)
	search := &search{query: filter.compile(), before: before, limit: limit, buffer: make([]byte, blockSize)}
	for _, s := range slices.Backward(segments) {
		if search.done() {
			break
		}
		if err := search.segment(s); isDamage(err) {
			return search.found, err
		}
	}
	return search.found, err
}

// search goes backward through a log.
type search struct {
	*query
	before uint64
	limit  int
	found  []*Entry
	buffer []byte
}

func (s *search) done() bool { return len(s.found) >= s.limit }

func (s *search) tooNew(l *line) bool { return s.before > 0 && l.sequence >= s.before || s.tooLate(l) }

func (s *search) segment(seg segment) error {
	h, _, err := seg.header()
	if err != nil {
		return err
	}
	f, err := os.Open(seg.path)
	if err != nil {
		return err
	}
	defer f.Close()
	start, end, err := s.span(f)
	for err == nil && end > start && !s.done() {
		var block []byte
		if block, end, err = s.blockBefore(f, start, end); err == nil && s.mayBeIn(block) {
			var at int
			at, err = s.lines(h, block)
			err = seg.explain(end+int64(at), err)
		}
	}
	return err
}

// span returns the offsets between which the lines are neither too early nor too new.
func (s *search) span(f *os.File) (start, end int64, err error) {
	if start, err = offsetOfFirst(f, func(l *line) bool { return !s.tooEarly(l) }); err == nil {
		end, err = offsetOfFirst(f, s.tooNew)
	}
	return start, end, err
}

// offsetOfFirst is an exact seek. If no line has reached, it returns the end of the last whole line.
func offsetOfFirst(f *os.File, reached func(*line) bool) (int64, error) {
	lines, err := seek(f, reached)
	for err == nil {
		var text []byte
		if text, err = lines.nextText(); err == io.EOF { //nolint:errorlint // ReadAt does not wrap it
			return lines.started, nil
		}
		if l, damaged := parseLine(text); damaged == nil && reached(&l) {
			return lines.started, nil
		}
	}
	return 0, err
}

// blockBefore returns some whole lines that end at end, and their offset.
func (s *search) blockBefore(f *os.File, start, end int64) ([]byte, int64, error) {
	for {
		from := max(start, end-int64(len(s.buffer)))
		block := s.buffer[:end-from]
		if _, err := f.ReadAt(block, from); err != nil || from == start {
			return block, from, err
		}
		if partial := bytes.IndexByte(block, '\n') + 1; partial < len(block) {
			return block[partial:], from + int64(partial), nil
		}
		if len(s.buffer) > maxLine {
			return nil, from, errLongLine
		}
		s.buffer = make([]byte, 4*len(s.buffer))
	}
}

// lines collects a block's matches, last first. With an error it returns the offset of the line.
func (s *search) lines(h header, block []byte) (int, error) {
	texts := slices.Collect(bytes.Lines(block))
	at := len(block)
	for i := len(texts) - 1; i >= 0 && !s.done(); i-- {
		at -= len(texts[i])
		l, err := parseLine(bytes.TrimSuffix(texts[i], []byte("\n")))
		if err != nil {
			return at, err
		}
		e, err := s.entry(h, &l)
		if err != nil {
			return at, err
		}
		if e != nil {
			s.found = append(s.found, e)
		}
	}
	return 0, nil
}
