package approval

import (
	"context"
	"errors"

	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/pkg/policy"
)

const (
	// rowSize is charged for a row and its index entries.
	rowSize = 256
	// upkeepBatch is the most rows that upkeep changes in one transaction.
	upkeepBatch = 200
)

// checkRoom refuses new records rather than forget old keys, which could make a call run twice.
func (l *Ledger) checkRoom(tx *store.Tx, c *Call) error {
	var size int64
	if _, err := tx.Get(`SELECT size FROM stored WHERE subject = $1`, store.Args(c.Caller.Identity.Subject), &size); err != nil {
		return err
	}
	if size >= l.options.MaxStored {
		return refuse(policy.RateLimited, "This caller's stored approvals and results have reached %d bytes; "+
			"wait for old ones to be deleted, or have serve.approvals.max_stored_mb raised", l.options.MaxStored)
	}
	return nil
}

func (l *Ledger) checkPending(tx *store.Tx, c *Call) error {
	var open int
	if _, err := tx.Get(`SELECT count(*) FROM calls WHERE owner = $1 AND state <= 3`, store.Args(c.Caller.owner()), &open); err != nil {
		return err
	}
	if open >= l.options.MaxPending {
		return refuse(policy.RateLimited, "This caller already has %d open approvals; wait until some are judged and resumed, or expire", open)
	}
	return nil
}

func charge(tx *store.Tx, subject string, size int) error {
	_, err := tx.Exec(`INSERT INTO stored (subject, size) VALUES ($1, $2)
		ON CONFLICT (subject) DO UPDATE SET size = stored.size + $2`, subject, size)
	return err
}

// sweep stores what stateNow already says, so that watchers and the audit log learn of it.
func (l *Ledger) sweep(ctx context.Context) error {
	for {
		var lapsed []*record
		find := func(tx *store.Tx) (err error) { lapsed, err = lapsedApprovals(tx); return err }
		if err := l.store.View(ctx, find); err != nil || len(lapsed) == 0 {
			return err
		}
		err := l.store.Update(ctx, func(tx *store.Tx) error {
			err := find(tx)
			for _, r := range lapsed {
				err = errors.Join(err, l.move(tx, r, r.state, StateName(r.state)))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
}

func lapsedApprovals(tx *store.Tx) (lapsed []*record, err error) {
	const live = `SELECT id FROM calls WHERE state <= 4 AND created IS NOT NULL AND `
	late, err := selectIDs(tx, live+`state IN (1, 2, 3, 4) AND deadline <= $1 LIMIT $2`, tx.Now(), upkeepBatch)
	if err == nil && len(late) == 0 {
		late, err = selectIDs(tx, live+`state = 4 AND runner <> $1`, tx.Runner())
	}
	for i := 0; i < len(late) && err == nil; i++ {
		var r *record
		if r, err = approvalByID(tx, late[i]); err == nil && r.state != running {
			lapsed = append(lapsed, r)
		}
	}
	return lapsed, err
}

func selectIDs(tx *store.Tx, query string, args ...any) (ids []string, err error) {
	err = tx.Each(query, args, func(scan store.Scan) error {
		ids = append(ids, "")
		return scan(&ids[len(ids)-1])
	})
	return ids, err
}

// purge deletes old records, and gives their callers the room back.
func (l *Ledger) purge(ctx context.Context) error {
	for deleted := upkeepBatch; deleted == upkeepBatch; {
		if err := l.store.Update(ctx, func(tx *store.Tx) (err error) { deleted, err = purgeBatch(tx); return err }); err != nil {
			return err
		}
	}
	return l.store.Update(ctx, func(tx *store.Tx) error {
		_, err := tx.Exec(`DELETE FROM stored WHERE size = 0`)
		return err
	})
}

func purgeBatch(tx *store.Tx) (deleted int, err error) {
	var ids []string
	freed := map[string]int{}
	err = tx.Each(`SELECT id, subject, size FROM calls WHERE purge_at <= $1 LIMIT $2`, store.Args(tx.Now(), upkeepBatch), func(scan store.Scan) error {
		var id, subject string
		var size int
		err := scan(&id, &subject, &size)
		ids, freed[subject] = append(ids, id), freed[subject]+size
		return err
	})
	for i := 0; i < len(ids) && err == nil; i++ {
		_, err = tx.Exec(`DELETE FROM calls WHERE id = $1`, ids[i])
	}
	for subject, size := range freed {
		err = errors.Join(err, charge(tx, subject, -size))
	}
	return len(ids), err
}
