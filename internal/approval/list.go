package approval

import (
	"context"
	"slices"

	"github.com/postern/postern/internal/fanout"
	"github.com/postern/postern/internal/store"
	pb "github.com/postern/postern/proto/postern/v1"
)

// found is a visible approval that a scan came across, at a position.
type found struct {
	id string
	at int64
}

// scan reads the small columns of up to fanout.MaxScan rows, and returns at most limit
// that v sees. Last is the position of the last row read if there may be more.
func (v *viewer) scan(tx *store.Tx, query string, from int64, limit int, wanted func(State) bool) (hits []found, last int64, err error) {
	seen := map[string]bool{} // many approvals have the same audience
	for rows, batch := 0, limit; rows < fanout.MaxScan && len(hits) < limit; batch = min(4*batch, fanout.MaxScan-rows) {
		before := rows
		err = tx.Each(query, store.Args(from, batch), func(scan store.Scan) error {
			var r record
			var text []byte
			if len(hits) == limit {
				return nil
			}
			if err := scan(&r.id, &from, &r.state, &r.deadline, &text); err != nil {
				return err
			}
			if rows++; !wanted(r.stateAt(tx.Now())) {
				return nil
			}
			sees, err := v.seesEncoded(text, seen)
			if sees {
				hits = append(hits, found{r.id, from})
			}
			return err
		})
		if err != nil || rows-before < batch && len(hits) < limit {
			return hits, 0, err
		}
	}
	return hits, from, nil
}

func (v *viewer) seesEncoded(text []byte, seen map[string]bool) (bool, error) {
	sees, known := seen[string(text)]
	if known {
		return sees, nil
	}
	var a audience
	if err := decode(text, &a); err != nil {
		return false, err
	}
	seen[string(text)] = v.sees(a)
	return seen[string(text)], nil
}

// gather shows what a scan found, until the page is full.
func (v *viewer) gather(tx *store.Tx, hits []found, last int64) (p fanout.Page[*pb.Approval], err error) {
	p.Size, p.Next = len(hits), last
	var shown map[string]*pb.Approval
	for i, hit := range hits {
		if p.Full() {
			p.Next = hits[i-1].at
			break
		}
		if i%showBatch == 0 {
			if shown, err = v.showAbridged(tx, hits[i:]); err != nil {
				return p, err
			}
		}
		p.Add(shown[hit.id])
	}
	return p, nil
}

func (l *Ledger) list(ctx context.Context, v *viewer, states []State, before int64, size int) (p fanout.Page[*pb.Approval], err error) {
	if len(states) == 0 {
		states = []State{pending, needsInfo}
	}
	index := `state <= 3`
	if slices.ContainsFunc(states, func(s State) bool { return !isOpen(s) }) {
		index = `created IS NOT NULL`
	}
	query := `SELECT id, created, state, deadline, audience FROM calls WHERE ` + index + ` AND created < $1 ORDER BY created DESC LIMIT $2`
	err = l.store.View(ctx, func(tx *store.Tx) error {
		hits, last, err := v.scan(tx, query, before, size, func(s State) bool { return slices.Contains(states, s) })
		if err == nil {
			p, err = v.gather(tx, hits, last)
		}
		return err
	})
	return p, err
}

// changedSince returns visible approvals with a later revision, the revision to
// go on from, and whether there may be more at once.
func (l *Ledger) changedSince(ctx context.Context, v *viewer, revision int64) (changed []*pb.Approval, next int64, more bool, err error) {
	const query = `SELECT id, revision, state, deadline, audience FROM calls WHERE revision IS NOT NULL AND revision > $1 ORDER BY revision LIMIT $2`
	err = l.store.View(ctx, func(tx *store.Tx) error {
		if next, err = lastRevision(tx); err != nil || next <= revision {
			next = revision
			return err
		}
		hits, last, err := v.scan(tx, query, revision, fanout.PageSize(0), func(State) bool { return true })
		if err != nil {
			return err
		}
		p, err := v.gather(tx, hits, last)
		if changed, more = p.Items, p.Next != 0; more {
			next = p.Next
		}
		return err
	})
	return changed, next, more, err
}

func (l *Ledger) listRemembered(ctx context.Context, v *viewer, before int64) (p fanout.Page[*pb.RememberedRule], err error) {
	var rules []*remembered
	err = l.store.View(ctx, func(tx *store.Tx) (err error) {
		rules, err = loadRemembered(tx, `created < $2 AND uses_left >= 0 ORDER BY created DESC LIMIT $3`, before, fanout.MaxPageSize)
		return err
	})
	p.Size = fanout.MaxPageSize
	for i, m := range rules {
		if m.usesLeft > 0 && v.sees(m.Audience) {
			p.Add(m.message())
		}
		if p.Full() || i+1 == fanout.MaxPageSize {
			p.Next = m.created.UnixMicro()
			break
		}
	}
	return p, err
}
