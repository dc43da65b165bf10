package store_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/store/storetest"
	"github.com/postern/postern/pkg/audit"
)

func TestMain(m *testing.M) { os.Exit(storetest.Main(m)) }

var notes = store.Schema{Name: "notes", Purged: []string{"notes"}, Migrations: []string{
	`CREATE TABLE notes (id TEXT PRIMARY KEY, purge_at BIGINT NOT NULL); CREATE INDEX notes_purge ON notes (purge_at)`,
}}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func add(id string) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		_, err := tx.Exec(`INSERT INTO notes (id, purge_at) VALUES ($1, $2)`, id, tx.Now().Add(time.Hour))
		return err
	}
}

func countIn(tx *store.Tx, table string) (n int, err error) {
	_, err = tx.Get(`SELECT count(*) FROM `+table, nil, &n)
	return n, err
}

func count(t *testing.T, s *store.Store, table string) (n int) {
	t.Helper()
	must(t, s.View(t.Context(), func(tx *store.Tx) (err error) { n, err = countIn(tx, table); return err }))
	return n
}

// addNext collides with any transaction that runs beside it.
func addNext(tx *store.Tx) error {
	n, err := countIn(tx, "notes")
	return errors.Join(err, add(fmt.Sprint(n))(tx))
}

func TestWritersTakeTurnsAndFailAlone(t *testing.T) {
	storetest.Run(t, func(t *testing.T, db *storetest.Database) {
		s, refusal := db.Open(t, "shop", notes), errors.New("no")
		var wg sync.WaitGroup
		for range 50 {
			expect := func(want error, body func(*store.Tx) error) {
				wg.Go(func() {
					if err := s.Update(t.Context(), body); !errors.Is(err, want) {
						t.Errorf("got %v, want %v", err, want)
					}
				})
			}
			expect(nil, addNext)
			expect(refusal, func(tx *store.Tx) error { return errors.Join(add("undone")(tx), refusal) })
			expect(store.ErrUnavailable, func(tx *store.Tx) error { _, _ = add("twice")(tx), add("twice")(tx); return nil })
		}
		wg.Wait()
		must(t, s.Close())
		if n := count(t, db.Open(t, "shop", notes), "notes"); n != 50 {
			t.Errorf("%d rows after a restart, want 50", n)
		}
	})
}

func TestCancelledUpdateNeverRuns(t *testing.T) {
	s := storetest.SQLite(t).Open(t, "shop", notes)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	must(t, s.Update(t.Context(), func(*store.Tx) error {
		if err := s.Update(ctx, add("late")); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		return nil
	}))
	must(t, s.Update(t.Context(), add("next")))
	if n := count(t, s, "notes"); n != 1 {
		t.Errorf("%d rows, want 1", n)
	}
}

func TestServicesDoNotShareRows(t *testing.T) {
	storetest.Run(t, func(t *testing.T, db *storetest.Database) {
		long := strings.Repeat("x", 70)
		for _, service := range []string{"shop", "shop.eu", `a"b`, long + "1", long + "2"} {
			s := db.Open(t, service, notes)
			must(t, s.Update(t.Context(), add("same")))
			if n := count(t, s, "notes"); n != 1 {
				t.Errorf("%s sees %d rows", service, n)
			}
		}
	})
}

func TestMigratesForwardAndRefusesANewerDatabase(t *testing.T) {
	storetest.Run(t, func(t *testing.T, db *storetest.Database) {
		next := notes
		next.Migrations = append(next.Migrations[:1:1], `ALTER TABLE notes ADD COLUMN body BYTEA`)
		for _, schema := range []store.Schema{notes, next} {
			s := db.Open(t, "shop", schema)
			must(t, s.Update(t.Context(), addNext))
			must(t, s.Close())
		}
		s, err := store.Open(db.Options("shop", notes))
		if err == nil {
			defer s.Close()
			err = s.Update(t.Context(), addNext)
		}
		if err == nil || !strings.Contains(err.Error(), "version 2 and this sidecar knows only 1") {
			t.Errorf("got %v", err)
		}
		if n := count(t, db.Open(t, "shop", next), "notes WHERE body IS NULL"); n != 2 {
			t.Errorf("%d rows, want 2", n)
		}
	})
}

func TestPurgeFollowsTheDatabasesClock(t *testing.T) {
	storetest.Run(t, func(t *testing.T, db *storetest.Database) {
		s := db.Open(t, "shop", notes)
		must(t, s.Update(t.Context(), func(tx *store.Tx) (err error) {
			for i := range 600 {
				err = errors.Join(err, add(fmt.Sprint(i))(tx))
			}
			return err
		}))
		db.Advance(2 * time.Hour)
		must(t, s.Update(t.Context(), add("young")))
		must(t, s.Purge(t.Context()))
		if n := count(t, s, "notes"); n != 1 {
			t.Errorf("%d rows, want 1", n)
		}
	})
}

func TestAuditRecordsCommitWithTheirChange(t *testing.T) {
	storetest.Run(t, func(t *testing.T, db *storetest.Database) {
		s, full := db.Open(t, "shop"), errors.New("disk full")
		record := func(rule string, result error) error {
			return s.Update(t.Context(), func(tx *store.Tx) error { return errors.Join(tx.Audit(&audit.Record{Rule: rule}), result) })
		}
		must(t, record("first", nil))
		if record("undone", errors.New("no")) == nil || len(db.Records()) != 1 {
			t.Fatalf("got %v", db.Records())
		}
		db.AuditError.Store(&full)
		must(t, record("held", nil))
		must(t, s.Close())
		db.AuditError.Store(nil)
		db.Advance(time.Minute)
		s = db.Open(t, "shop")
		storetest.Eventually(t, "the outbox is empty", func() bool { return count(t, s, "outbox") == 0 })
		if got := db.Records(); len(got) != 2 || got[1].Rule != "held" {
			t.Errorf("got %v", got)
		}
	})
}

func TestMessagesAreRetriedUntilDelivered(t *testing.T) {
	storetest.Run(t, func(t *testing.T, db *storetest.Database) {
		s := db.Open(t, "shop")
		var attempts atomic.Int32
		s.Deliver("news", time.Minute, func(_ context.Context, m store.Message) error {
			if attempts.Add(1) == 1 || string(m.Payload) != "hello" {
				return errors.New("down")
			}
			return nil
		})
		must(t, s.Update(t.Context(), func(tx *store.Tx) error { return tx.Send("news", []byte("hello")) }))
		storetest.Eventually(t, "the outbox is empty", func() bool { return count(t, s, "outbox") == 0 })
		if attempts.Load() != 2 {
			t.Errorf("%d attempts, want 2", attempts.Load())
		}
	})
}

func TestEmbeddedFilesArePrivateAndHeldByOneSidecar(t *testing.T) {
	db := storetest.SQLite(t)
	db.Dir = filepath.Join(db.Dir, "a #b%20")
	must(t, db.Open(t, "shop", notes).Update(t.Context(), add("a")))
	must(t, filepath.Walk(db.Dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
	if _, err := store.Open(db.Options("shop", notes)); err == nil || !strings.Contains(err.Error(), "another sidecar") {
		t.Errorf("got %v", err)
	}
}

func TestMalformedURLIsNotQuoted(t *testing.T) {
	_, err := store.Open((&storetest.Database{URL: "postgres://me:hunter2#@127.0.0.1:port/db"}).Options("shop"))
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
