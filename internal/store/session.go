package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"time"
)

// session is one connection with its prepared statements.
type session struct {
	conn       *sql.Conn
	statements map[string]*sql.Stmt
}

func newSession(ctx context.Context, db *sql.DB) (*session, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	return &session{conn: conn, statements: map[string]*sql.Stmt{}}, nil
}

func (s *session) statement(ctx context.Context, query string) (*sql.Stmt, error) {
	if statement := s.statements[query]; statement != nil {
		return statement, nil
	}
	statement, err := s.conn.PrepareContext(ctx, query)
	if err == nil {
		s.statements[query] = statement
	}
	return statement, err
}

func (s *session) exec(ctx context.Context, query string, args ...any) (changed int64, err error) {
	statement, err := s.statement(ctx, query)
	if err != nil {
		return 0, err
	}
	result, err := statement.ExecContext(ctx, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// close ends the connection, and so rolls back whatever it had begun.
func (s *session) close() {
	if s == nil {
		return
	}
	for _, statement := range s.statements {
		statement.Close()
	}
	_ = s.conn.Raw(func(any) error { return driver.ErrBadConn }) // keeps it out of the pool
}

// transact runs body in a transaction on *slot, and commits unless body fails.
// It opens a session if the slot is empty, and empties the slot if the session
// can no longer be trusted.
func (s *Store) transact(slot **session, write bool, body func(*Tx) error) (err error) {
	defer func() { s.report(err) }()
	db, err := s.connect()
	if err != nil {
		return unavailable(err)
	}
	ctx, cancel := s.engine.bound()
	defer cancel()
	localNow := time.Now()
	now, err := s.begin(ctx, db, slot, write)
	if err != nil {
		return unavailable(err)
	}
	tx := &Tx{store: s, ctx: ctx, session: *slot, now: now, localNow: localNow, readOnly: !write}
	err, end := tx.run(body), "COMMIT"
	if err != nil {
		end = "ROLLBACK"
	}
	if _, failed := tx.session.exec(ctx, end); failed != nil {
		discard(slot)
		return unavailable(failed)
	}
	return err
}

// begin tries twice, since an idle connection may have died unnoticed.
func (s *Store) begin(ctx context.Context, db *sql.DB, slot **session, write bool) (now time.Time, err error) {
	for fresh := false; !fresh; discard(slot) {
		if fresh = *slot == nil; fresh {
			if *slot, err = newSession(ctx, db); err == nil && write {
				err = s.engine.claim(ctx, *slot, s.runner)
			}
			if err != nil {
				continue
			}
		}
		if now, err = s.engine.begin(ctx, *slot, write); err == nil {
			if s.options.Clock != nil {
				now = s.options.Clock(now)
			}
			return now.Truncate(time.Microsecond), nil
		}
	}
	return now, err
}

func discard(slot **session) {
	(*slot).close()
	*slot = nil
}

// View runs body on one snapshot of the store, beside any writes.
func (s *Store) View(ctx context.Context, body func(*Tx) error) error {
	select {
	case reader := <-s.readers:
		defer func() { s.readers <- reader }()
		return s.transact(&reader, false, body)
	case <-ctx.Done():
		return ctx.Err()
	case <-s.ctx.Done():
		return errClosed
	}
}
