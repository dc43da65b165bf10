package audit

import (
	"bufio"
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
		if first, ok := firstOf(file.Name()); ok {
			segments = append(segments, segmentAt(dir, first))
		}
	}
	return segments, err
}

// firstOf reads a segment's file name.
func firstOf(name string) (uint64, bool) {
	digits, ok := strings.CutSuffix(name, segmentSuffix)
	first, err := strconv.ParseUint(digits, 10, 64)
	return first, ok && err == nil && len(digits) == segmentDigits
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

// find returns the record with this sequence and the offset after it, or io.EOF.
func (s segment) find(sequence uint64) (line, int64, error) {
	f, err := os.Open(s.path)
	if err != nil {
		return line{}, 0, err
	}
	defer f.Close()
	lines, err := seekSequence(f, sequence)
	if err != nil {
		return line{}, 0, err
	}
	l, err := lines.skipTo(sequence)
	return l, lines.offset, err
}
