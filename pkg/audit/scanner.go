package audit

import (
	"bytes"
	"fmt"
	"io"
	"os"
)

var errLongLine = fmt.Errorf("the line is longer than %d bytes, which no audit record is", maxLine)

// scanner reads the whole lines of a file in bounded memory.
type scanner struct {
	file    *os.File
	buffer  []byte
	unread  []byte // after io.EOF: a last line without a line feed
	offset  int64  // of unread
	started int64  // offset of the line that was last returned
}

func scan(f *os.File, offset int64) *scanner {
	return &scanner{file: f, offset: offset, buffer: make([]byte, 4<<10)}
}

// next returns the next line, which is valid until the next call, or io.EOF.
func (s *scanner) next() (line, error) {
	text, err := s.nextText()
	if err != nil {
		return line{}, err
	}
	return parseLine(text)
}

func (s *scanner) nextText() ([]byte, error) {
	s.started = s.offset
	end := bytes.IndexByte(s.unread, '\n')
	if end < 0 {
		if err := s.fill(); err != nil {
			return nil, err
		}
		end = bytes.IndexByte(s.unread, '\n')
	}
	text := s.unread[:end]
	s.unread, s.offset = s.unread[end+1:], s.offset+int64(end+1)
	return text, nil
}

// fill reads at least one whole line. It reads a partial line afresh, since a
// writer takes back what it could not finish.
func (s *scanner) fill() error {
	for grow := s.unread != nil && len(s.buffer) < blockSize; ; grow = true {
		if grow {
			s.buffer = make([]byte, 4*len(s.buffer))
		}
		n, err := s.file.ReadAt(s.buffer, s.offset)
		s.unread = s.buffer[:n]
		switch {
		case bytes.IndexByte(s.unread, '\n') >= 0:
			return nil
		case err != nil:
			return err
		case n >= maxLine:
			return errLongLine
		}
	}
}

// seek returns a scanner at, or a little before, the first line of f for which
// reached holds. reached must hold for every line after that one too.
func seek(f *os.File, reached func(*line) bool) (*scanner, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	low, high := int64(0), info.Size()
	for high-low > 4<<10 {
		middle := (low + high) / 2
		s := scan(f, middle)
		_, _ = s.nextText() // the rest of a line; an error shows again below
		if l, err := s.next(); err != nil || s.started >= high || reached(&l) {
			high = middle
		} else {
			low = s.started
		}
	}
	return scan(f, low), nil
}

// seekSequence is seek for the record with this sequence.
func seekSequence(f *os.File, sequence uint64) (*scanner, error) {
	return seek(f, func(l *line) bool { return l.sequence >= sequence })
}

// skipTo reads on to the record with this sequence. It returns io.EOF if there is none.
func (s *scanner) skipTo(sequence uint64) (line, error) {
	for {
		l, err := s.next()
		if err != nil || l.sequence == sequence {
			return l, err
		}
		if l.sequence > sequence {
			return line{}, io.EOF
		}
	}
}
