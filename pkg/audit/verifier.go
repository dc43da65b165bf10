package audit

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"
)

// verifier goes through one log once.
type verifier struct {
	*Report
	options VerifyOptions
	court   *court
	chain   chain
	signer  signer
	head    head

	anchor     Receipt // of the line before, if that is an anchor
	anchored   uint64  // the last record whose deletion is signed for
	inherited  uint64  // records that a start would find unsigned
	hasContent bool    // more than starts and checkpoints has been seen
}

func (v *verifier) run() error {
	var headErr error
	v.head, headErr = readHead(v.Dir) // first, since a live log's head only trails its records
	v.SignersChecked = len(v.options.Roots) > 0
	segments, err := segmentsOfLog(v.Dir)
	for i := 0; i < len(segments) && err == nil; i++ {
		err = v.segment(segments[i], i == len(segments)-1)
	}
	if err != nil {
		return err
	}
	for _, err := range []error{v.checkStart(), v.checkEnd(headErr), strayFiles(v.Dir)} {
		if err != nil {
			addProblem(&v.Problems, "%v", err)
		}
	}
	return nil
}

func (v *verifier) segment(s segment, last bool) error {
	f, err := os.Open(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s was deleted during the check, perhaps by retention: run it again", s.path)
	} else if err != nil {
		return err
	}
	defer f.Close()
	lines := scan(f, 0)
	for l := (line{}); err == nil; {
		if l, err = lines.next(); err == nil && lines.started == 0 {
			err = v.enter(s, &l)
		} else if err == nil && l.is(KindSegment) {
			err = errors.New("a segment record is in the middle of a file: files were joined, or records reordered")
		}
		if err == nil {
			err = v.line(&l)
		}
	}
	if errors.Is(err, io.EOF) && !last && (len(lines.unread) > 0 || lines.offset == 0) {
		err = errors.New("the file does not end with a whole line: it was cut")
	}
	if errors.Is(err, io.EOF) {
		v.PartialBytes = len(lines.unread)
		return nil
	}
	return s.explain(lines.started, err)
}

// enter checks a segment's first line against the file's name and the log so far.
func (v *verifier) enter(s segment, l *line) error {
	h, err := parseHeader(l)
	if err != nil {
		return err
	}
	if v.Records == 0 {
		v.First, v.Log, v.Subject, v.chain.link = l.sequence, h.Log, h.Subject, h.before(l)
	}
	v.Service, v.signer = h.Service, signer{subject: v.Subject, roots: v.options.Roots}
	switch {
	case l.sequence != s.first:
		return fmt.Errorf("the file starts with record %d, not with the one in its name: files were renamed or swapped", l.sequence)
	case h.Log != v.Log || h.Subject != v.Subject:
		return fmt.Errorf("the file is from log %s of %s, not from log %s of %s", h.Log, h.Subject, v.Log, v.Subject)
	case l.sequence > v.chain.sequence+1:
		return fmt.Errorf("records %d to %d are missing before this file: they were removed", v.chain.sequence+1, l.sequence-1)
	case l.sequence == 0 || l.sequence == 1 && h.before(l).hash != genesis() || h.before(l) != v.chain.link:
		return errors.New("the file does not follow from the record before it: one of them was altered or replaced")
	}
	return nil
}

func (v *verifier) line(l *line) error {
	before, anchor := v.chain.link, v.anchor
	if err := v.chain.extend(l); err != nil {
		return err
	}
	v.Last, v.Records, v.Unsigned, v.anchor = l.sequence, v.Records+1, v.Unsigned+1, Receipt{}
	if l.is(KindCheckpoint) {
		return v.checkpoint(l, before, anchor)
	}
	if err := v.note(l); err != nil {
		return err
	}
	witnessed, err := l.witnessed()
	if l.is(KindAnchor) {
		v.anchor = witnessed
	} else if witnessed.Sequence > 0 {
		v.court.hear(witnessed, testimony{dir: v.Dir, from: l.sequence, routine: l.is(KindStart)})
	}
	return err
}

// note keeps count of what a reader should know of restarts.
func (v *verifier) note(l *line) error {
	switch {
	case l.is(KindSegment):
		return nil
	case l.is(KindStart):
		v.SignedLate, v.inherited = v.SignedLate+v.inherited, 0
	case l.is(KindRecovery):
		v.Recoveries++
		var r Record
		if err := json.Unmarshal(l.text, &r); err != nil {
			return errMalformed
		}
		if r.Event == eventHeadLost && (v.hasContent || v.First > 1) && !v.options.WithoutHead {
			addProblem(&v.Problems, "record %d says that %s was gone at a restart, so the log may have been cut or rewritten before it; "+withoutHead, l.sequence, headFile)
		}
	default:
		v.hasContent = true
	}
	v.inherited++
	return nil
}

const withoutHead = "--without-head accepts that"

func (v *verifier) checkpoint(l *line, before link, anchor Receipt) error {
	if err := v.signer.check(l, v.Log, before); err != nil {
		return fmt.Errorf("checkpoint %d: %w", l.sequence, err)
	}
	v.Checkpoints, v.Unsigned, v.inherited = v.Checkpoints+1, 0, 0
	if anchor.Log == v.Log {
		v.anchored = max(v.anchored, anchor.Sequence)
	}
	if r := v.head.Receipt; r.Sequence == l.sequence && r.Log == v.Log && r.Hash == l.hash.String() {
		v.HeadChecked = checkSignature(v.signer.chain[0], headMessage(r), v.head.Signature) == nil
	}
	return nil
}

func (v *verifier) checkStart() error {
	switch {
	case v.Records == 0:
		return errors.New("the log holds no whole record")
	case v.First-1 > v.anchored:
		return fmt.Errorf("records %d to %d are missing, and no signed anchor says that retention deleted them", v.anchored+1, v.First-1)
	case v.SignersChecked && v.Checkpoints == 0:
		return errors.New("the log has no checkpoint, so nothing shows who wrote it")
	}
	return nil
}

func (v *verifier) checkEnd(headErr error) error {
	r := v.head.Receipt
	switch missing := errors.Is(headErr, fs.ErrNotExist); {
	case v.HeadChecked, missing && v.options.WithoutHead:
		return nil
	case missing:
		return fmt.Errorf("%s is missing, so nothing shows where the log should end; %s", filepath.Join(v.Dir, headFile), withoutHead)
	case headErr != nil:
		return headErr
	case r.Log == v.Log && r.Sequence == v.Last+1 && v.PartialBytes > 0:
		return fmt.Errorf("record %d has no line feed at its end: the log was cut, or a tool re-saved it", r.Sequence)
	case r.Log == v.Log && r.Sequence > v.Last:
		return fmt.Errorf("the log ends at record %d, but its head is at record %d: it was cut (or copied before %s was)", v.Last, r.Sequence, headFile)
	}
	return fmt.Errorf("%s does not match checkpoint %d: the log was rewritten, or the head was", headFile, r.Sequence)
}

// strayFiles refuses files that would pass for part of the log in `cat *.jsonl`.
func strayFiles(dir string) error {
	files, err := os.ReadDir(dir)
	for _, file := range files {
		if _, ok := firstOf(file.Name()); !ok && strings.HasSuffix(file.Name(), segmentSuffix) {
			return fmt.Errorf("%s is not part of the log; move it away", filepath.Join(dir, file.Name()))
		}
	}
	return err
}
