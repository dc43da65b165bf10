package store

import (
	"context"
	"errors"
	"time"
)

// Tx is one transaction. It is valid only inside the function that it is given
// to. Once a statement has failed, so does the transaction.
//
// Statements are prepared once and kept, so their text must come from a fixed set.
type Tx struct {
	store    *Store
	ctx      context.Context
	session  *session
	now      time.Time
	localNow time.Time
	readOnly bool
	failure  error

	// savepoint is called before the first write, if it is set.
	savepoint func() error
	audited   []Message
	committed []func()
}

// Now is the database's time at the start of the transaction.
func (tx *Tx) Now() time.Time { return tx.now }

// Convert turns a time of this process's clock into the database's. It errs
// late, by at most the time that it took to begin the transaction.
func (tx *Tx) Convert(local time.Time) time.Time { return tx.now.Add(local.Sub(tx.localNow)) }

// Runner identifies this run of this sidecar, to mark work in progress.
func (tx *Tx) Runner() int64 { return tx.store.runner }

// Alive reports whether a Runner still runs and is in touch with the store.
// A replica whose host has vanished seems alive until PostgreSQL notices, so
// work in progress needs a deadline too.
func (tx *Tx) Alive(runner int64) (bool, error) {
	if runner == tx.Runner() {
		return true, nil
	}
	return tx.store.engine.alive(tx, runner)
}

// AfterCommit has Update call f once the transaction is durable.
func (tx *Tx) AfterCommit(f func()) { tx.committed = append(tx.committed, f) }

// Exec runs a statement that changes rows, and returns how many. Every change
// must be made through it.
func (tx *Tx) Exec(query string, args ...any) (changed int64, err error) {
	if tx.readOnly {
		return 0, errors.New("store: Exec inside View")
	}
	if mark := tx.savepoint; mark != nil {
		tx.savepoint = nil
		if err := mark(); err != nil {
			return 0, tx.fail(err)
		}
	}
	changed, err = tx.session.exec(tx.ctx, query, toColumns(args)...)
	return changed, tx.fail(err)
}

// Scan copies the columns of a row into variables.
type Scan func(into ...any) error

// Each calls row for every row of a query. Row must not use the transaction.
func (tx *Tx) Each(query string, args []any, row func(Scan) error) error {
	statement, err := tx.session.statement(tx.ctx, query)
	if err != nil {
		return tx.fail(err)
	}
	rows, err := statement.QueryContext(tx.ctx, toColumns(args)...)
	if err != nil {
		return tx.fail(err)
	}
	defer rows.Close()
	scan := func(into ...any) error { return tx.fail(rows.Scan(fromColumns(into)...)) }
	for rows.Next() {
		if err := row(scan); err != nil {
			return err
		}
	}
	return tx.fail(rows.Err())
}

// Get scans the only row of a query, and reports whether there was one.
func (tx *Tx) Get(query string, args []any, into ...any) (found bool, err error) {
	err = tx.Each(query, args, func(scan Scan) error {
		found = true
		return scan(into...)
	})
	return found, err
}

// Args lists the arguments of a query.
func Args(args ...any) []any { return args }

func (tx *Tx) fail(err error) error {
	if err = unavailable(err); tx.failure == nil {
		tx.failure = err
	}
	return err
}

// run returns a statement's failure even if body overlooked it.
func (tx *Tx) run(body func(*Tx) error) error {
	if err := body(tx); tx.failure == nil {
		return err
	}
	return tx.failure
}

func toColumns(args []any) []any {
	columns := make([]any, len(args))
	for i, arg := range args {
		if t, ok := arg.(time.Time); ok {
			arg = t.UnixMicro()
		}
		columns[i] = arg
	}
	return columns
}

func fromColumns(into []any) []any {
	targets := make([]any, len(into))
	for i, target := range into {
		if t, ok := target.(*time.Time); ok {
			target = (*microseconds)(t)
		}
		targets[i] = target
	}
	return targets
}

type microseconds time.Time

func (m *microseconds) Scan(column any) error {
	n, ok := column.(int64)
	if !ok {
		return errors.New("a time must be a BIGINT that is not null")
	}
	*m = microseconds(time.UnixMicro(n).UTC())
	return nil
}
