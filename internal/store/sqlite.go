package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	_ "modernc.org/sqlite" // registers the driver
)

// sqlite keeps a service in DIR/store/SERVICE.db, which one process holds.
type sqlite struct {
	dir  string
	lock *flock.Flock
}

// secure_delete keeps purged arguments and results from lingering in the file.
var pragmas = url.Values{"_pragma": {
	"busy_timeout(10000)", "journal_mode(WAL)", "synchronous(FULL)", "fullfsync(ON)", "temp_store(MEMORY)",
	"secure_delete(ON)", "journal_size_limit(16777216)", "wal_autocheckpoint(4000)",
}}

func (e *sqlite) path(service string) string {
	return filepath.Join(e.dir, "store", url.QueryEscape(service)+".db")
}

func (e *sqlite) exists(service string) bool {
	_, err := os.Stat(e.path(service))
	return !errors.Is(err, fs.ErrNotExist)
}

func (e *sqlite) open(service string) (*sql.DB, error) {
	path, err := filepath.Abs(e.path(service))
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	e.lock = flock.New(path + ".lock")
	if locked, err := e.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("another sidecar is using %s; replicas need a PostgreSQL store", path)
	}
	if err := makePrivate(path); err != nil {
		e.close()
		return nil, err
	}
	location := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: pragmas.Encode()}
	return sql.Open("sqlite", location.String())
}

// makePrivate creates the file if need be. SQLite gives its other files the same mode.
func makePrivate(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Chmod(0o600)
}

func (*sqlite) begin(ctx context.Context, s *session, write bool) (time.Time, error) {
	statement := "BEGIN"
	if write {
		statement = "BEGIN IMMEDIATE"
	}
	_, err := s.exec(ctx, statement)
	return time.Now().UTC(), err
}

func (*sqlite) claim(context.Context, *session, int64) error { return nil }

func (*sqlite) prepare(*Tx) error { return nil }

// alive is false because the file's lock rules out any other runner.
func (*sqlite) alive(*Tx, int64) (bool, error) { return false, nil }

// bound sets no deadline: it would cost a goroutine for each statement.
func (*sqlite) bound() (context.Context, context.CancelFunc) { return context.Background(), func() {} }

func (e *sqlite) close() {
	if e.lock != nil {
		e.lock.Close()
	}
}
