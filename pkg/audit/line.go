package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
)

// Version is the version of the format that this package writes and reads.
const Version = 1

// A line has fixed places for what the chain needs, so that checking it takes no JSON parser:
//
//	{"seq":N,"time":"T","kind":"K"[,"witnessed":"R"],…,"hash":"H"}
const (
	seqPrefix       = `{"seq":`
	timePrefix      = `,"time":"`
	kindPrefix      = `","kind":"`
	witnessedPrefix = `,"witnessed":"`
	hashPrefix      = `,"hash":"`
	lineSuffix      = `"}`

	logIDLen = 32
	hashLen  = 2 * sha256.Size
	timeLen  = len("2006-01-02T15:04:05.000000Z")
	tailLen  = len(hashPrefix) + hashLen + len(lineSuffix)
	maxLine  = 1 << 20
)

// hash is a record's hash in hex, as it is written and chained.
type hash [hashLen]byte

func (h hash) String() string { return string(h[:]) }

// genesis stands for the hash before a log's first record.
func genesis() hash { return hash(bytes.Repeat([]byte{'0'}, hashLen)) }

// hashOf takes the previous hash followed by a line up to its hashPrefix.
func hashOf(chained []byte) (h hash) {
	sum := sha256.Sum256(chained)
	hex.Encode(h[:], sum[:])
	return h
}

// link is the end of a chain.
type link struct {
	sequence uint64
	hash     hash
}

// next makes the line that follows l from an encoded record. It builds in
// scratch and returns it: the previous hash, then the line and its line feed.
func (l link) next(scratch []byte, at time.Time, body []byte) ([]byte, link) {
	b := append(scratch[:0], l.hash[:]...)
	b = strconv.AppendUint(append(b, seqPrefix...), l.sequence+1, 10)
	b = appendTime(append(b, timePrefix...), at)
	b = append(append(b, `",`...), body[1:len(body)-1]...)
	h := hashOf(b)
	b = append(append(b, hashPrefix...), h[:]...)
	return append(b, lineSuffix+"\n"...), link{l.sequence + 1, h}
}

// line is a view of one stored line, without its line feed.
type line struct {
	link
	text, time, kind []byte
	rest             []byte // what follows the kind
}

var (
	errCRLF      = errors.New("the line ends in CR LF: a tool re-saved the file with Windows line endings; use the original, or convert it back with dos2unix")
	errBOM       = errors.New("the file starts with a byte order mark (BOM): an editor re-saved it; use the original, or save it as UTF-8 without a BOM")
	errBlank     = errors.New("the line is blank: a tool re-saved the file; use the original, or delete the blank line")
	errMalformed = errors.New("the line is not an audit record: it is damaged, or a tool reformatted it")
)

func parseLine(text []byte) (line, error) {
	rest, ok := bytes.CutPrefix(text, []byte(seqPrefix))
	end := bytes.IndexByte(rest, ',')
	if !ok || end < 0 || len(rest)-end < len(timePrefix)+timeLen+len(kindPrefix)+tailLen {
		return line{}, whyMalformed(text)
	}
	sequence, err := strconv.ParseUint(string(rest[:end]), 10, 64)
	rest, tail := rest[end:len(rest)-tailLen], rest[len(rest)-tailLen:]
	rest, hasTime := bytes.CutPrefix(rest, []byte(timePrefix))
	l := line{link: link{sequence, hash(tail[len(hashPrefix):])}, text: text, time: rest[:timeLen]}
	rest, hasKind := bytes.CutPrefix(rest[timeLen:], []byte(kindPrefix))
	end = bytes.IndexByte(rest, '"')
	if err != nil || !hasTime || !hasKind || end < 0 || !bytes.HasPrefix(tail, []byte(hashPrefix)) || !bytes.HasSuffix(tail, []byte(lineSuffix)) {
		return line{}, whyMalformed(text)
	}
	l.kind, l.rest = rest[:end], rest[end+1:]
	return l, nil
}

func whyMalformed(text []byte) error {
	for _, mark := range []string{"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"} {
		if bytes.HasPrefix(text, []byte(mark)) {
			return errBOM
		}
	}
	switch {
	case bytes.HasSuffix(text, []byte("\r")):
		return errCRLF
	case len(bytes.TrimSpace(text)) == 0:
		return errBlank
	}
	return errMalformed
}

func (l *line) is(kind Kind) bool { return string(l.kind) == string(kind) }

func (l *line) at() (time.Time, error) { return time.Parse(time.RFC3339, string(l.time)) }

// witnessed returns the receipt that the line holds, or the zero Receipt.
func (l *line) witnessed() (Receipt, error) {
	rest, ok := bytes.CutPrefix(l.rest, []byte(witnessedPrefix))
	if !ok {
		return Receipt{}, nil
	}
	text, _, _ := bytes.Cut(rest, []byte(`"`))
	return ParseReceipt(string(text))
}

// dataOf parses the "data" member of a line.
func dataOf[T any](l *line) (T, error) {
	var record struct {
		Data T `json:"data"`
	}
	err := json.Unmarshal(l.text, &record)
	return record.Data, err
}

// chain checks lines one after another.
type chain struct {
	link
	scratch []byte
}

// extend adds l if it is the next line of the chain.
func (c *chain) extend(l *line) error {
	if l.sequence != c.sequence+1 {
		return fmt.Errorf("found record %d where record %d belongs: records were removed, added or reordered", l.sequence, c.sequence+1)
	}
	c.scratch = append(append(c.scratch[:0], c.hash[:]...), l.text[:len(l.text)-tailLen]...)
	if hashOf(c.scratch) != l.hash {
		return fmt.Errorf("record %d does not match its hash: it was altered, or the records before it were replaced", l.sequence)
	}
	c.link = l.link
	return nil
}
