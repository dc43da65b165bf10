package a2a

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/postern/postern/internal/a2awire"
	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/upstream/web"
)

const (
	// keepFor is how long after its last message a task or context stays its owner's. Then it is nobody's.
	keepFor = 30 * 24 * time.Hour
	// keepMessages is how many of an owner's latest messages keep theirs.
	keepMessages = 100_000
)

// Schema is the table that says whose each task and context is. A row with no
// task is for a context in which the agent answered with a message.
var Schema = store.Schema{Name: "a2a", Purged: []string{"a2a_owned"}, Migrations: []string{`
	CREATE TABLE a2a_owned (
		id TEXT PRIMARY KEY, owner TEXT NOT NULL, turn BIGINT NOT NULL, task TEXT NOT NULL, skill TEXT NOT NULL,
		context TEXT NOT NULL, agent_context TEXT NOT NULL, purge_at BIGINT NOT NULL);
	CREATE INDEX a2a_owned_turn ON a2a_owned (owner, turn);
	CREATE INDEX a2a_owned_context ON a2a_owned (owner, context, turn);
	CREATE INDEX a2a_owned_purge ON a2a_owned (purge_at)`,
}}

// entry is a task, or a context alone, that belongs to someone.
type entry struct {
	task, skill string
	// context is the ID that the owner knows, and agentContext the one that the agent does.
	context, agentContext string
}

// ledger is one owner's view of one agent's tasks.
type ledger struct {
	store        *store.Store
	agent, owner string
}

func newLedger(s *store.Store, agent, owner string) ledger {
	return ledger{s, agent, digest(agent, owner)}
}

func digest(fields ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", fields))
	return hex.EncodeToString(sum[:])
}

func (l ledger) key(e entry) string {
	if e.task == "" {
		return digest("context", l.owner, e.context)
	}
	return digest("task", l.agent, e.task)
}

// view reads before anything is sent.
func (l ledger) view(ctx context.Context, body func(*store.Tx) error) error {
	err := l.store.View(ctx, body)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, store.ErrUnavailable):
		return call.Unsentf("the service's store, which says whose each task is, is unavailable; try again later")
	}
	return web.Unsent(err)
}

// task gives the same error for another's task as for one that there never was.
func (l ledger) task(tx *store.Tx, id string) (entry, error) {
	e := entry{task: id}
	found, err := tx.Get(`SELECT skill, context, agent_context FROM a2a_owned WHERE id = $1 AND owner = $2 AND task <> ''`,
		store.Args(l.key(e), l.owner), &e.skill, &e.context, &e.agentContext)
	if err == nil && !found {
		err = a2awire.Unsentf(a2a.ErrTaskNotFound, "task not found")
	}
	return e, err
}

// agentContext returns the agent's ID for a context that the owner names. One
// that the agent did not give to this owner stands for an ID that is the owner's
// alone, so that to name another's context is to start a new one.
func (l ledger) agentContext(tx *store.Tx, context string) (string, error) {
	h := digest("chosen", l.owner, context)
	id := strings.Join([]string{h[:8], h[8:12], "4" + h[12:15], "8" + h[15:18], h[18:30]}, "-") // some agents want a UUID
	_, err := tx.Get(`SELECT agent_context FROM a2a_owned WHERE owner = $1 AND context = $2 ORDER BY turn DESC LIMIT 1`,
		store.Args(l.owner, context), &id)
	return id, err
}

var errTaken = errors.New("the task is another's")

// claim makes e the owner's, unless it is someone else's or another skill's.
// It holds even if the caller has gone, who may then find the task in a list.
func (l ledger) claim(ctx context.Context, e entry) error {
	return l.store.Update(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		var turn int64
		if _, err := tx.Get(`SELECT turn FROM a2a_owned WHERE owner = $1 ORDER BY turn DESC LIMIT 1`, store.Args(l.owner), &turn); err != nil {
			return err
		}
		changed, err := tx.Exec(`INSERT INTO a2a_owned (id, owner, turn, task, skill, context, agent_context, purge_at)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
			ON CONFLICT (id) DO UPDATE SET turn = excluded.turn, purge_at = excluded.purge_at
			WHERE a2a_owned.owner = excluded.owner AND (a2a_owned.skill = excluded.skill OR a2a_owned.task = '')`,
			l.key(e), l.owner, turn+1, e.task, e.skill, e.context, e.agentContext, tx.Now().Add(keepFor))
		if err == nil && changed == 0 {
			return errTaken
		}
		if err == nil && turn >= keepMessages {
			_, err = tx.Exec(`DELETE FROM a2a_owned WHERE owner = $1 AND turn <= $2`, l.owner, turn+1-keepMessages)
		}
		return err
	})
}

// page is some of an owner's tasks, latest first.
type page struct {
	entries []entry
	total   int
	// next is the turn before which the next page starts, or zero.
	next int64
}

// page lists tasks from before a turn, in one context or, for "", in all.
func (l ledger) page(tx *store.Tx, context string, before int64, size int) (p page, err error) {
	const tasks = ` FROM a2a_owned WHERE owner = $1 AND task <> '' AND (context = $2 OR $2 = '')`
	if _, err := tx.Get(`SELECT COUNT(*)`+tasks, store.Args(l.owner, context), &p.total); err != nil {
		return p, err
	}
	var turn int64
	err = tx.Each(`SELECT turn, task, skill, context, agent_context`+tasks+` AND turn < $3 ORDER BY turn DESC LIMIT $4`,
		store.Args(l.owner, context, before, size+1), func(scan store.Scan) error {
			if len(p.entries) == size {
				p.next = turn
				return nil
			}
			var e entry
			err := scan(&turn, &e.task, &e.skill, &e.context, &e.agentContext)
			p.entries = append(p.entries, e)
			return err
		})
	return p, err
}
