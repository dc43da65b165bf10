// Package storetest runs one test on every kind of store: on SQLite always, and
// with the build tag "interop" also on a PostgreSQL server that it starts.
package storetest

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/pkg/audit"
)

// Database is an empty database that lasts as long as its test.
type Database struct {
	// URL is empty for SQLite, whose files go under Dir.
	URL, Dir string
	// AuditError, while it is set, makes the audit log refuse records.
	AuditError atomic.Pointer[error]

	skew    atomic.Int64
	mu      sync.Mutex
	records []*audit.Record
}

// Run runs test once for each kind of store. A package that uses it calls Main
// from its TestMain.
func Run[T interface {
	testing.TB
	Run(string, func(T)) bool
}](t T, test func(T, *Database)) {
	for _, kind := range kinds {
		t.Run(kind.name, func(t T) { test(t, kind.create(t)) })
	}
}

type kind struct {
	name   string
	create func(testing.TB) *Database
}

// SQLite returns an embedded database.
func SQLite(t testing.TB) *Database { return &Database{Dir: t.TempDir()} }

// Setting is the value of `store` in sidecar.yaml.
func (d *Database) Setting() string {
	if d.URL == "" {
		return "embedded"
	}
	return d.URL
}

// Options returns the options with which Open opens the database.
func (d *Database) Options(service string, schemas ...store.Schema) store.Options {
	return store.Options{
		URL: d.URL, Dir: d.Dir, Service: func() string { return service }, Schemas: schemas, Audit: d.audit, Log: zap.NewNop(),
		Clock: func(now time.Time) time.Time { return now.Add(time.Duration(d.skew.Load())) },
	}
}

// Open opens a service's store until the test ends. To restart, close it and
// open it again; only PostgreSQL lets one service have several at once.
func (d *Database) Open(t testing.TB, service string, schemas ...store.Schema) *store.Store {
	t.Helper()
	s, err := store.Open(d.Options(service, schemas...))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

// Advance moves the database's clock forward, for stores that Open opened.
func (d *Database) Advance(by time.Duration) { d.skew.Add(int64(by)) }

// Records returns what those stores have written to the audit log.
func (d *Database) Records() []*audit.Record {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.records)
}

func (d *Database) audit(records []*audit.Record) error {
	if err := d.AuditError.Load(); err != nil {
		return *err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.records = append(d.records, records...)
	return nil
}

// Eventually fails the test unless done becomes true within a minute.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
