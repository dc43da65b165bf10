package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	connectTimeout     = 3 * time.Second
	transactionTimeout = 15 * time.Second
	maxIdentifier      = 63
)

// postgres keeps a service in the schema postern_SERVICE. Writers take turns by
// an advisory lock, and each runner holds another for as long as it lives.
type postgres struct {
	config     *pgx.ConnConfig
	schema     string
	beginWrite string
}

func newPostgres(url string) (*postgres, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil { // its text may quote the password
		return nil, errors.New("store: the PostgreSQL URL is malformed, or names a file that cannot be read; " +
			"write postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	// A replica that freezes must not keep the writers' lock.
	config.RuntimeParams["idle_in_transaction_session_timeout"] = "10s"
	return &postgres{config: config}, nil
}

func (*postgres) exists(string) bool { return true }

func (e *postgres) open(service string) (*sql.DB, error) {
	hash := sha256.Sum256([]byte(service))
	if e.schema = "postern_" + service; len(e.schema) > maxIdentifier {
		e.schema = fmt.Sprintf("postern_%x", hash[:20])
	}
	// Each statement takes a new snapshot, so all of them see the lock's last holder.
	e.beginWrite = fmt.Sprintf(`BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(%d);
		SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'`,
		binary.BigEndian.Uint64(hash[:])>>1&^1) // even, while runners are odd
	config := e.config.Copy()
	config.RuntimeParams["search_path"] = pgx.Identifier{e.schema}.Sanitize()
	return stdlib.OpenDB(*config), nil
}

func (e *postgres) begin(ctx context.Context, s *session, write bool) (now time.Time, err error) {
	script := "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
	if write {
		script = e.beginWrite
	}
	if _, err := s.conn.ExecContext(ctx, script); err != nil {
		return now, err
	}
	err = s.conn.QueryRowContext(ctx, "SELECT clock_timestamp()").Scan(&now)
	return now.UTC(), err
}

func (*postgres) claim(ctx context.Context, s *session, runner int64) error {
	_, err := s.exec(ctx, "SELECT pg_advisory_lock_shared($1)", runner)
	return err
}

// prepare looks first, so that a role that may not create schemas can use one made for it.
func (e *postgres) prepare(tx *Tx) error {
	found, err := tx.Get("SELECT 1 FROM pg_namespace WHERE nspname = $1", Args(e.schema), new(int))
	if err != nil || found {
		return err
	}
	return execAll(tx, "CREATE SCHEMA "+pgx.Identifier{e.schema}.Sanitize())
}

func (*postgres) alive(tx *Tx, runner int64) (alive bool, err error) {
	_, err = tx.Get("SELECT NOT pg_try_advisory_xact_lock($1)", Args(runner), &alive)
	return alive, err
}

func (*postgres) bound() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), transactionTimeout)
}

func (*postgres) close() {}
