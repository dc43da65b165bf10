// Package store keeps one service's durable state, in an embedded SQLite file
// or in PostgreSQL, behind one transaction API.
//
// Write transactions of a service run one at a time, across all its replicas,
// so that logic may read, decide and write without thought of races. Those that
// arrive together share one commit, and one sync of the disk.
//
// SQL must suit both databases: $1 placeholders, and columns of type TEXT,
// BIGINT or BYTEA. PostgreSQL refuses TEXT with a NUL or invalid UTF-8, so text
// from a caller is validated or stored as BYTEA. A time.Time is stored as BIGINT
// microseconds. Each service has a file or a PostgreSQL schema of its own, so
// tables need no column for it.
package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/postern/postern/pkg/audit"
)

// ErrUnavailable is in every error that comes from the database. A write that
// fails with it may or may not have been committed.
var ErrUnavailable = errors.New("the store is unavailable")

func unavailable(err error) error {
	if err == nil || errors.Is(err, ErrUnavailable) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

// Options says where a store is and what it holds.
type Options struct {
	// URL is a PostgreSQL URL. If it is empty the store is embedded, under Dir.
	URL, Dir string
	// Service returns the sidecar's name in the registry, or "" while it has
	// none. The store stays with the first name that it is used under.
	Service func() string
	Schemas []Schema
	// Audit writes records to the audit log, and returns once they are on disk.
	Audit func([]*audit.Record) error
	Log   *zap.Logger
	// Clock, if set, adjusts the database's time.
	Clock func(time.Time) time.Time
}

// Store is safe for concurrent use.
type Store struct {
	options Options
	engine  engine
	runner  int64

	connecting sync.Mutex
	link       atomic.Pointer[link]
	health     atomic.Pointer[error]

	writes  chan *write
	readers chan *session // nil stands for one that is not open yet
	wakers  sync.Map      // topic → chan struct{}

	ctx     context.Context
	stop    context.CancelFunc
	working sync.WaitGroup
}

// link is a database that has been reached and migrated.
type link struct {
	db      *sql.DB
	service string
}

// engine is all that differs between the databases.
type engine interface {
	// exists is false for a database that need not be made until it is used.
	exists(service string) bool
	open(service string) (*sql.DB, error)
	// claim marks s as the writing session of a live runner.
	claim(ctx context.Context, s *session, runner int64) error
	// begin starts a transaction, alone among writers if it is to write.
	begin(ctx context.Context, s *session, write bool) (now time.Time, err error)
	// prepare makes room for the service's tables.
	prepare(tx *Tx) error
	alive(tx *Tx, runner int64) (bool, error)
	// bound limits how long a transaction waits for the database.
	bound() (context.Context, context.CancelFunc)
	close()
}

const maxReaders = 4

// Open returns a store at once, whatever the state of PostgreSQL: transactions
// fail, and Health says why, until it answers. An embedded database that exists
// is checked now; otherwise the first transaction makes it.
func Open(options Options) (*Store, error) {
	s := &Store{
		options: options, engine: &sqlite{dir: options.Dir}, runner: randomID(),
		writes: make(chan *write, maxBatch), readers: make(chan *session, maxReaders),
	}
	for range maxReaders {
		s.readers <- nil
	}
	var err error
	if s.Shared() {
		s.engine, err = newPostgres(options.URL)
	} else if s.inUse() {
		_, err = s.connect()
	}
	if err != nil {
		return nil, err
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.working.Go(s.writeBatches)
	s.Every(purgeInterval, s.Purge)
	s.Deliver(auditTopic, auditLease, s.deliverAudit)
	return s, nil
}

// Shared reports whether other replicas may change the store.
func (s *Store) Shared() bool { return s.options.URL != "" }

// Health returns the database's error in the latest transaction, or nil. An
// idle store is tried about once a second.
func (s *Store) Health() error {
	if err := s.health.Load(); err != nil {
		return *err
	}
	return nil
}

// report notes whether the database works, and logs each change of that.
func (s *Store) report(err error) {
	if !errors.Is(err, ErrUnavailable) {
		if s.health.Load() != nil && s.health.Swap(nil) != nil {
			s.options.Log.Info("the store is available again")
		}
	} else if s.health.Swap(&err) == nil {
		s.options.Log.Error("calls that need the store will fail", zap.Error(err))
	}
}

// Close waits for the transactions in progress and for background jobs.
func (s *Store) Close() error {
	if s.ctx.Err() != nil {
		return nil
	}
	s.stop()
	s.working.Wait()
	for range maxReaders {
		(<-s.readers).close()
	}
	defer s.engine.close()
	if l := s.link.Load(); l != nil {
		return l.db.Close()
	}
	return nil
}

func (s *Store) inUse() bool {
	service := s.options.Service()
	return s.link.Load() != nil || service != "" && s.engine.exists(service)
}

// connect returns the database, which it opens and migrates the first time.
func (s *Store) connect() (*sql.DB, error) {
	service := s.options.Service()
	if service == "" {
		return nil, errors.New("this sidecar's SPIFFE ID is not in the registry")
	}
	l, err := s.link.Load(), error(nil)
	if l == nil {
		if l, err = s.establish(service); err != nil {
			return nil, err
		}
	}
	if l.service != service {
		return nil, fmt.Errorf("the service was renamed from %s to %s; restart the sidecar", l.service, service)
	}
	return l.db, nil
}

func (s *Store) establish(service string) (*link, error) {
	s.connecting.Lock()
	defer s.connecting.Unlock()
	if l := s.link.Load(); l != nil {
		return l, nil
	}
	db, err := s.engine.open(service)
	if err != nil {
		return nil, err
	}
	if err := s.migrate(db); err != nil {
		db.Close()
		s.engine.close()
		return nil, err
	}
	s.link.Store(&link{db, service})
	return s.link.Load(), nil
}

// Every runs job now and then at intervals, until the store closes. It does not
// run while an embedded database has not been made.
func (s *Store) Every(interval time.Duration, job func(context.Context) error) {
	s.repeat(interval, nil, job)
}

func (s *Store) repeat(interval time.Duration, wake <-chan struct{}, job func(context.Context) error) {
	s.working.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for s.ctx.Err() == nil {
			if s.inUse() {
				if err := job(s.ctx); err != nil && s.ctx.Err() == nil && !errors.Is(err, ErrUnavailable) {
					s.options.Log.Warn("a background job of the store failed and will be tried again", zap.Error(err))
				}
			}
			select {
			case <-ticker.C:
			case <-wake:
			case <-s.ctx.Done():
			}
		}
	})
}

func randomID() int64 {
	var b [8]byte
	rand.Read(b[:])
	return int64(binary.BigEndian.Uint64(b[:])>>1) | 1
}
