package audit

import (
	"errors"
	"fmt"
	"time"
)

// syncDelay leaves the disk half of the 100 ms that Append promises.
const syncDelay = 50 * time.Millisecond

// commit is one fsync, shared by the records written since the one before.
type commit struct {
	done chan struct{}
	err  error
}

// await asks for c to happen at once, and waits for it.
func (l *Log) await(c *commit) error {
	select {
	case l.syncNow <- struct{}{}:
	default:
	}
	<-c.done
	return c.err
}

func (l *Log) keepSyncing(stop <-chan struct{}) {
	for {
		select {
		case <-l.syncNow:
		case <-l.syncSoon.C:
		case <-stop:
			return
		}
		l.complain("the audit log could not be synced", l.sync())
	}
}

// sync puts all that is written on disk. Only one goroutine at a time calls it.
//
// A failure is final. The kernel may drop what it could not write, and then a
// later fsync succeeds over the hole; only a restart can see what is there.
func (l *Log) sync() error {
	l.mu.Lock()
	c, finished, file, fatal := l.commit, l.finished, l.file, l.fatal
	l.commit, l.finished = nil, nil
	l.mu.Unlock()
	if c == nil {
		return nil
	}
	defer close(c.done)
	if err := l.syncFiles(finished, file); err != nil {
		c.err = fmt.Errorf("the audit log's disk failed; restart once it is repaired: %w", err)
		l.mu.Lock()
		l.fatal = c.err
		l.mu.Unlock()
	} else if !errors.Is(fatal, ErrClosed) {
		c.err = fatal
	}
	return c.err
}

func (l *Log) syncFiles(finished []*openSegment, current *openSegment) (err error) {
	for _, file := range finished {
		err = errors.Join(err, file.Sync(), file.Close())
	}
	err = errors.Join(err, current.Sync())
	if !current.listed {
		current.listed, err = true, errors.Join(err, syncDir(l.options.Dir))
	}
	return err
}
