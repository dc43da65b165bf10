package audit

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"
	"go.uber.org/zap"
)

// ErrClosed is the error of a Log after Close.
var ErrClosed = errors.New("the audit log is closed")

// Options says where a log is and whose it is.
type Options struct {
	// Dir holds the log. It is made if it is missing.
	Dir string
	// Service is the owner's registry name, which receipts carry.
	Service string
	// SVID returns the current identity, which signs checkpoints. A log keeps one SPIFFE ID for life.
	SVID func() (*x509svid.SVID, error)
	// KeyFile holds the key for Digest. By default one is made beside Dir, so that shipping the log does not ship it.
	KeyFile string
	// Retain is how long records are kept at least. Zero is for ever.
	Retain time.Duration
	// Exported, if set, returns the last sequence that Retain may delete.
	Exported func() uint64
	// Logger hears of failures and recoveries. It may be nil.
	Logger *zap.Logger

	segmentSize int64
	now         func() time.Time
}

// Log appends to one audit directory. It is safe for concurrent use.
type Log struct {
	options   Options
	id        string
	subject   string
	service   atomic.Pointer[string]
	lock      *flock.Flock
	digesters sync.Pool
	denials   denials

	syncSoon     *time.Timer
	syncNow      chan struct{}
	stopKeeping  func()
	stopSyncing  func()
	closeOnce    func() error
	housekeeping sync.Mutex // orders checkpoints with their head files

	queue queue

	mu       sync.Mutex // guards what follows; never held across an fsync
	tip      link
	tipTime  time.Time
	signed   uint64 // the sequence of the last checkpoint
	file     *openSegment
	finished []*openSegment // left behind, and not yet synced
	commit   *commit        // the next fsync; nil if nothing needs one
	scratch  []byte
	lines    []byte
	spare    []*pending // the queue's next backing array
	writeErr error      // why the last write failed
	failures uint64     // failed appends that no recovery record tells of yet
	fatal    error      // ends the writing for good
}

// Open opens or starts the log in options.Dir, and holds it against other
// processes until Close. It records what a crash left unfinished.
func Open(options Options) (*Log, error) {
	l, err := newLog(options)
	if err == nil {
		err = l.acquire()
	}
	if err == nil {
		err = l.start()
	}
	if err != nil {
		return nil, fmt.Errorf("audit log %s: %w", options.Dir, err)
	}
	return l, nil
}

func newLog(options Options) (*Log, error) {
	if options.Dir == "" || options.SVID == nil || len(options.Service) > maxText {
		return nil, fmt.Errorf("it needs a directory, an SVID and a service name of at most %d bytes", maxText)
	}
	svid, err := options.SVID()
	if err != nil {
		return nil, fmt.Errorf("no SVID to sign with: %w", err)
	}
	options.Logger = cmp.Or(options.Logger, zap.NewNop())
	options.segmentSize = cmp.Or(options.segmentSize, defaultSegmentSize)
	if options.now == nil {
		options.now = time.Now
	}
	options.Dir, err = filepath.Abs(options.Dir)
	l := &Log{options: options, subject: svid.ID.String(), syncNow: make(chan struct{}, 1)}
	l.service.Store(&options.Service)
	return l, err
}

func (l *Log) acquire() error {
	if err := os.MkdirAll(l.options.Dir, 0o700); err != nil {
		return err
	}
	_ = os.Chmod(l.options.Dir, 0o700) // a mounted volume may not be ours to change; the files are private anyway
	l.lock = flock.New(filepath.Join(l.options.Dir, ".lock"))
	locked, err := l.lock.TryLock()
	if err == nil && !locked {
		return errors.New("another process is writing to it; give each sidecar its own data_dir")
	}
	return err
}

func (l *Log) start() error {
	l.syncSoon = time.NewTimer(syncDelay)
	err := l.loadKey()
	if err == nil {
		err = l.resume()
	}
	if err != nil {
		return errors.Join(err, l.release())
	}
	l.stopSyncing = background(l.keepSyncing)
	l.complain("the audit log could not be signed", l.checkpoint())
	_ = syncDir(filepath.Dir(l.options.Dir)) // the parent need not be readable
	l.complain("the audit log could not be synced", syncDir(l.options.Dir))
	l.stopKeeping = background(l.keepHouse)
	l.closeOnce = sync.OnceValue(l.close)
	return nil
}

// background runs work until the returned function is called, which waits for it to end.
func background(work func(stop <-chan struct{})) func() {
	var running sync.WaitGroup
	stop := make(chan struct{})
	running.Go(func() { work(stop) })
	return func() { close(stop); running.Wait() }
}

// ID returns the log's random ID.
func (l *Log) ID() string { return l.id }

// Append adds a record, and neither keeps nor changes it. On return the record
// has reached the kernel, and it is synced within 100 ms. After an error the
// log is as it was, and a later Append may succeed.
func (l *Log) Append(r *Record) (Receipt, error) {
	written, err := l.append(r)
	return written.receipt, err
}

// AppendSynced is Append, but the record is on disk on return. Concurrent calls share one fsync.
func (l *Log) AppendSynced(r *Record) (Receipt, error) {
	written, err := l.append(r)
	if err == nil {
		err = l.await(written.commit)
	}
	if err != nil {
		return Receipt{}, err
	}
	return written.receipt, nil
}

type appended struct {
	receipt Receipt
	size    int
	commit  *commit
}

func (l *Log) append(r *Record) (appended, error) {
	if !r.Kind.appendable() {
		return appended{}, errors.New("audit: cannot append a record of kind \"" + string(r.Kind) + `"`)
	}
	return l.appendAny(r)
}

func (l *Log) receipt(of link) Receipt {
	return Receipt{*l.service.Load(), l.id, of.sequence, of.hash.String()}
}

// Err says why records cannot be written now, or is nil. The log keeps trying
// by itself, so a full disk's error clears within a second of there being room.
func (l *Log) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return cmp.Or(l.fatal, l.writeErr)
}

// Close writes what is still counted in memory and a last checkpoint, and syncs.
func (l *Log) Close() error { return l.closeOnce() }

func (l *Log) close() error {
	l.stopKeeping()
	err := errors.Join(l.summarize(), l.reportFailures(), l.checkpoint())
	l.mu.Lock()
	l.fatal = cmp.Or(l.fatal, ErrClosed)
	l.mu.Unlock()
	l.stopSyncing()
	return errors.Join(err, l.sync(), l.release())
}

func (l *Log) release() (err error) {
	l.syncSoon.Stop()
	for _, file := range append(l.finished, l.file) {
		if file != nil {
			err = errors.Join(err, file.Close())
		}
	}
	return errors.Join(err, l.lock.Unlock())
}

func (l *Log) complain(message string, err error) {
	if err != nil {
		l.options.Logger.Error(message, zap.String("dir", l.options.Dir), zap.Error(err))
	}
}
