package audit

import (
	"errors"
	"fmt"
	"math"
	"os"
	"time"
)

const (
	checkpointEvery = time.Second
	summaryEvery    = time.Minute
)

// keepHouse does all that a log does by itself. It reports an error once, not every second.
func (l *Log) keepHouse(stop <-chan struct{}) {
	ticker := time.NewTicker(checkpointEvery)
	defer ticker.Stop()
	for tick, reported := time.Duration(0), ""; ; tick += checkpointEvery {
		select {
		case <-stop:
			return
		case <-ticker.C:
		}
		err := errors.Join(l.leaveReplacedFile(), l.reportFailures())
		if tick%summaryEvery == 0 {
			err = errors.Join(err, l.summarize(), l.prune())
		}
		if err = errors.Join(err, l.checkpoint()); fmt.Sprint(err) != reported {
			reported = fmt.Sprint(err)
			l.complain("the audit log is in trouble", err)
		}
	}
}

// reportFailures records that appends failed. Its own success is how a log with no traffic recovers.
func (l *Log) reportFailures() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failures == 0 && l.writeErr == nil {
		return nil
	}
	now, err := l.prepare()
	if err == nil {
		err = l.writeRecord(now, &Record{Kind: KindRecovery, Event: eventWriteFailed, Count: l.failures,
			Detail: fmt.Sprintf("the log could not be written for a time, and refused %d records", l.failures)})
	}
	if err == nil {
		l.failures = 0
	}
	return err
}

// leaveReplacedFile starts a new segment if someone deleted, replaced or cut
// the open one, where further records would be lost unseen.
func (l *Log) leaveReplacedFile() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	path := l.file.Name()
	open, err := l.file.Stat()
	if err != nil || l.fatal != nil {
		return err
	}
	if named, err := os.Stat(path); err == nil && os.SameFile(open, named) && open.Size() >= l.file.size {
		return nil
	}
	return errors.Join(fmt.Errorf("another program changed %s", path), os.MkdirAll(l.options.Dir, 0o700), l.rotate(l.options.now().Round(0)))
}

// Sequence returns that of the newest record.
func (l *Log) Sequence() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tip.sequence
}

// prune deletes the segments whose records are all older than Retain and exported, once a signed anchor for them is on disk.
func (l *Log) prune() error {
	if l.options.Retain <= 0 {
		return nil
	}
	l.mu.Lock()
	now, err := l.prepare() // an idle log's last segment has to end before it can expire
	l.mu.Unlock()
	if err != nil {
		return err
	}
	exported := uint64(math.MaxUint64)
	if l.options.Exported != nil {
		exported = l.options.Exported()
	}
	expired, last, err := expiredSegments(l.options.Dir, now.Add(-l.options.Retain), exported)
	if len(expired) == 0 || err != nil {
		return err
	}
	err = l.checkpointAfter(&Record{Kind: KindAnchor, Witnessed: l.receipt(last), Detail: "records are kept for " + l.options.Retain.String()})
	for i := 0; i < len(expired) && err == nil; i++ {
		err = os.Remove(expired[i].path)
	}
	return err
}

// expiredSegments returns the oldest segments that hold nothing after cutoff or exported, and their last record.
func expiredSegments(dir string, cutoff time.Time, exported uint64) ([]segment, link, error) {
	segments, err := listSegments(dir)
	var last link
	for i := 0; i+1 < len(segments); i++ {
		l, err := segments[i].lastLine()
		if err != nil || l.sequence > exported || string(l.time) >= string(appendTime(nil, cutoff)) {
			return segments[:i], last, err
		}
		last = l.link
	}
	return segments[:max(len(segments)-1, 0)], last, err
}
