package audit

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sort"
	"strconv"
	"strings"
)

const (
	segmentSuffix = ".jsonl"
	segmentDigits = 16
	blockSize     = 64 << 10
)

// segment is one file of a log, named for the sequence of its first record.
type segment struct {
	path  string
	first uint64
}

// header is the data of a segment's first record.
type header struct {
	Version  int    `json:"version"`
	Log      string `json:"log"`
	Service  string `json:"service"`
	Subject  string `json:"subject"`
	Previous string `json:"previous"`
}

func segmentAt(dir string, first uint64) segment {
	return segment{filepath.Join(dir, fmt.Sprintf("%0*d%s", segmentDigits, first, segmentSuffix)), first}
}

// listSegments returns the segments of dir, oldest first.
func listSegments(dir string) ([]segment, error) {
	files, err := os.ReadDir(dir)
	var segments []segment
	for _, file := range files {
		digits, ok := strings.CutSuffix(file.Name(), segmentSuffix)
		if first, err := strconv.ParseUint(digits, 10, 64); ok && err == nil && len(digits) == segmentDigits {
			segments = append(segments, segmentAt(dir, first))
		}
	}
	return segments, err
}

// segmentsFrom drops the segments that end before the record with this sequence.
func segmentsFrom(segments []segment, sequence uint64) []segment {
	later := sort.Search(len(segments), func(i int) bool { return segments[i].first > sequence })
	return segments[max(later-1, 0):]
}

// header returns io.EOF if the segment does not hold a whole line yet.
func (s segment) header() (header, line, error) {
	f, err := os.Open(s.path)
	if err != nil {
		return header{}, line{}, err
	}
	defer f.Close()
	l, err := scan(f, 0).next()
	if err != nil {
		return header{}, l, s.explain(0, err)
	}
	h, err := parseHeader(&l)
	return h, l, s.explain(0, err)
}

func parseHeader(l *line) (header, error) {
	if !l.is(KindSegment) {
		return header{}, fmt.Errorf("the file starts with record %d, not with its segment record: records were removed or reordered", l.sequence)
	}
	h, err := dataOf[header](l)
	switch {
	case h.Version > Version:
		return h, fmt.Errorf("the log has format version %d, and this program knows version %d: use a newer sidecar", h.Version, Version)
	case err != nil || h.Version != Version || !isHex(h.Log, logIDLen) || !isHex(h.Previous, hashLen):
		return h, errMalformed
	}
	return h, nil
}

// before returns the end of the chain that the segment claims to continue.
func (h header) before(first *line) link { return link{first.sequence - 1, hash([]byte(h.Previous))} }

// explain prefixes err with the file and the number of the line at offset. It passes nil and io.EOF through.
func (s segment) explain(offset int64, err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	number := 1
	if f, err := os.Open(s.path); err == nil {
		defer f.Close()
		for r := bufio.NewReader(io.LimitReader(f, offset)); err == nil || errors.Is(err, bufio.ErrBufferFull); {
			if _, err = r.ReadSlice('\n'); err == nil {
				number++
			}
		}
	}
	return fmt.Errorf("%s:%d: %w", s.path, number, err)
}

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

// syncDir makes the creation, renaming and deletion of files in dir durable.
func syncDir(dir string) error {
	if filepath.Separator == '\\' {
		return nil // Windows cannot sync a directory, and journals these itself
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// replaceFile puts a private file in place whole or not at all.
func replaceFile(path string, content io.Reader) error {
	f, err := os.OpenFile(path+".tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		_ = os.Remove(f.Name())
		return err
	}
	return os.Rename(f.Name(), path)
}

// lastLine returns the segment's last whole line, or io.EOF if it has none.
func (s segment) lastLine() (line, error) {
	f, err := os.Open(s.path)
	if err != nil {
		return line{}, err
	}
	defer f.Close()
	lines, err := seek(f, func(*line) bool { return false })
	if err != nil {
		return line{}, err
	}
	var last []byte
	for {
		text, err := lines.nextText()
		if errors.Is(err, io.EOF) && last != nil {
			l, err := parseLine(last)
			return l, s.explain(lines.offset-1, err)
		} else if err != nil {
			return line{}, s.explain(lines.started, err)
		}
		last = append(last[:0], text...)
	}
}
