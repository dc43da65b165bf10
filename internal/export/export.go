// Package export copies the audit log to another system. It reads the log's
// own files, so no call waits for it, and it saves its position, so each record
// arrives at least once, in order, whatever outages and restarts there are.
package export

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/postern/postern/internal/wait"
	"github.com/postern/postern/pkg/audit"
)

const (
	batchRecords, batchBytes = 512, 512 << 10
	batchWait                = 100 * time.Millisecond
	readAhead                = 64
	firstPause, longestPause = 250 * time.Millisecond, 10 * time.Second
)

// Sink delivers records. After an error it is given the same ones again.
type Sink func(context.Context, []*audit.Entry) error

// Options says what is exported, and where to.
type Options struct {
	// Dir holds the audit log, and PositionFile how far Sink has got in it.
	Dir, PositionFile string
	Sink              Sink
	Log               *zap.Logger
}

// Exporter follows one log for one sink.
type Exporter struct {
	options  Options
	exported atomic.Uint64
	sending  atomic.Pointer[audit.Entry] // the oldest record that the sink has not taken
	problem  atomic.Pointer[error]
	stop     context.CancelFunc
	reading  sync.WaitGroup
}

// New returns an exporter that has not started, and counts nothing as exported.
func New(options Options) *Exporter { return &Exporter{options: options} }

// Start exports in the background, from the saved position, until Close.
func (e *Exporter) Start() {
	after, err := loadPosition(e.options.PositionFile)
	if err != nil {
		e.options.Log.Warn("the audit export starts again from the oldest record", zap.Error(err))
	}
	ctx, stop := context.WithCancel(context.Background())
	entries := make(chan *audit.Entry, readAhead)
	e.stop = stop
	e.reading.Go(func() { e.read(ctx, after, entries) })
	go e.deliver(ctx, entries) // never waited for: a write to a full pipe cannot be interrupted
}

// Close waits until the record of sequence last is exported or ctx ends, and stops.
func (e *Exporter) Close(ctx context.Context, last uint64) {
	for e.Exported() < last && ctx.Err() == nil {
		wait.For(ctx, 10*time.Millisecond)
	}
	if left := last - min(last, e.Exported()); left > 0 {
		e.options.Log.Warn("some audit records will be exported only at the next start", zap.Uint64("records", left))
	}
	e.stop()
	e.reading.Wait()
}

// Exported returns the sequence up to which the log is known to be exported.
func (e *Exporter) Exported() uint64 { return e.exported.Load() }

// Lag returns the age of the oldest record that waits for the sink, or zero.
func (e *Exporter) Lag() time.Duration {
	if oldest := e.sending.Load(); oldest != nil {
		return max(time.Since(oldest.Time), 0)
	}
	return 0
}

// Problem says why the latest attempt failed, or is nil.
func (e *Exporter) Problem() error {
	if err := e.problem.Load(); err != nil {
		return fmt.Errorf("audit records are kept until they can be exported: %w", *err)
	}
	return nil
}

// report logs only the start and the end of an outage.
func (e *Exporter) report(err error) {
	if err == nil {
		if e.problem.Swap(nil) != nil {
			e.options.Log.Info("the audit export has recovered")
		}
	} else if e.problem.Swap(&err) == nil {
		e.options.Log.Error("the audit export failed and will be tried again", zap.Error(err))
	}
}

func (e *Exporter) read(ctx context.Context, after audit.Receipt, entries chan<- *audit.Entry) {
	defer close(entries)
	for ctx.Err() == nil {
		after = e.follow(ctx, after, entries)
		wait.For(ctx, time.Second)
	}
}

// follow passes over a damaged line, which will never be better. At a file that
// cannot be read just now it returns how far it got, so that nothing is skipped.
func (e *Exporter) follow(ctx context.Context, after audit.Receipt, entries chan<- *audit.Entry) audit.Receipt {
	for entry, err := range audit.Follow(ctx, e.options.Dir, after, audit.Filter{}) {
		if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
			e.report(err)
			break
		} else if err != nil {
			e.options.Log.Error("a damaged part of the audit log is not exported", zap.Error(err))
			continue
		}
		select {
		case entries <- entry:
			after = entry.Position
		case <-ctx.Done():
		}
	}
	return after
}

func (e *Exporter) deliver(ctx context.Context, entries <-chan *audit.Entry) {
	for first := range entries {
		// Only now is the saved position known to be in this log: Follow starts earlier if it is not.
		e.exported.Store(first.Sequence - 1)
		e.sending.Store(first)
		batch := gather(first, entries)
		if !e.insist(ctx, batch) {
			return
		}
		last := batch[len(batch)-1].Position
		e.report(savePosition(e.options.PositionFile, last))
		e.exported.Store(last.Sequence)
		e.sending.Store(nil)
	}
}

func gather(first *audit.Entry, entries <-chan *audit.Entry) []*audit.Entry {
	batch, size, late := []*audit.Entry{first}, len(first.Line), time.After(batchWait)
	for len(batch) < batchRecords && size < batchBytes {
		select {
		case entry, open := <-entries:
			if !open {
				return batch
			}
			batch, size = append(batch, entry), size+len(entry.Line)
		case <-late:
			return batch
		}
	}
	return batch
}

// insist reports whether the sink took the batch before ctx ended.
func (e *Exporter) insist(ctx context.Context, batch []*audit.Entry) bool {
	for delay := firstPause; ctx.Err() == nil; delay = min(2*delay, longestPause) {
		err := e.options.Sink(ctx, batch)
		if err == nil {
			return true
		}
		if ctx.Err() == nil {
			e.report(err)
		}
		wait.For(ctx, delay)
	}
	return false
}
