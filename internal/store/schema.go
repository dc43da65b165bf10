package store

import (
	"context"
	"database/sql"
	"fmt"
	"time"
)

// Schema is the tables of one part of the sidecar.
type Schema struct {
	Name string
	// Migrations holds a script for each version. Released ones never change.
	Migrations []string
	// Purged names tables whose rows are deleted once their time has come. Each
	// has a primary key "id" and an indexed column "purge_at".
	Purged []string
}

const (
	purgeInterval = time.Minute
	purgeBatch    = 500
)

// migrate brings every schema up to date in one transaction. It is a write
// transaction, so replicas that start together take turns.
func (s *Store) migrate(db *sql.DB) error {
	ctx, cancel := s.engine.bound()
	defer cancel()
	session, err := newSession(ctx, db)
	if err != nil {
		return err
	}
	defer session.close()
	if _, err := s.engine.begin(ctx, session, true); err != nil {
		return err
	}
	tx := &Tx{store: s, ctx: ctx, session: session}
	if err := s.engine.prepare(tx); err != nil {
		return err
	}
	if _, err := tx.Exec(`CREATE TABLE IF NOT EXISTS versions (name TEXT PRIMARY KEY, version BIGINT NOT NULL)`); err != nil {
		return err
	}
	for _, schema := range append([]Schema{outboxSchema}, s.options.Schemas...) {
		if err := schema.migrate(tx); err != nil {
			return err
		}
	}
	return execAll(tx, "COMMIT")
}

func (schema Schema) migrate(tx *Tx) error {
	var version int
	if _, err := tx.Get(`SELECT version FROM versions WHERE name = $1`, Args(schema.Name), &version); err != nil {
		return err
	}
	known := len(schema.Migrations)
	if version > known {
		return fmt.Errorf("the database's %s tables are at version %d and this sidecar knows only %d; run a newer sidecar",
			schema.Name, version, known)
	}
	for ; version < known; version++ {
		if _, err := tx.session.conn.ExecContext(tx.ctx, schema.Migrations[version]); err != nil {
			return fmt.Errorf("migrating the %s tables to version %d: %w", schema.Name, version+1, err)
		}
		if _, err := tx.Exec(`INSERT INTO versions (name, version) VALUES ($1, $2)
			ON CONFLICT (name) DO UPDATE SET version = $2`, schema.Name, version+1); err != nil {
			return err
		}
	}
	return nil
}

// Purge deletes the rows whose time has come, a few in each transaction. The
// store does so by itself every minute.
func (s *Store) Purge(ctx context.Context) error {
	for _, schema := range s.options.Schemas {
		for _, table := range schema.Purged {
			query := fmt.Sprintf(`DELETE FROM %[1]s WHERE id IN (SELECT id FROM %[1]s WHERE purge_at <= $1 LIMIT %d)`, table, purgeBatch)
			for deleted := int64(purgeBatch); deleted == purgeBatch; {
				err := s.Update(ctx, func(tx *Tx) (err error) {
					deleted, err = tx.Exec(query, tx.Now())
					return err
				})
				if err != nil {
					return err
				}
			}
		}
	}
	return nil
}
