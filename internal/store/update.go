package store

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

// maxBatch is the most transactions that share a commit.
const maxBatch = 256

var errClosed = unavailable(errors.New("it is closed"))

// write is one call of Update on its way through the writer.
type write struct {
	body func(*Tx) error
	// taken is set by the writer to run it, or by Update to abandon it.
	taken atomic.Bool
	done  chan struct{}
	tx    Tx
	err   error
}

// Update runs body at most once, alone among the service's writers, and returns
// when its changes are durable. If body returns an error, nothing is changed and
// Update returns that error. Body holds up every other writer, so it must not
// wait for anything or use the Store. Once body has begun, ctx no longer counts.
func (s *Store) Update(ctx context.Context, body func(*Tx) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w := &write{body: body, done: make(chan struct{})}
	if err := s.submit(ctx, w); err != nil {
		return err
	}
	s.flushAudit(w.tx.audited)
	for _, f := range w.tx.committed {
		f()
	}
	return nil
}

func (s *Store) submit(ctx context.Context, w *write) error {
	for queue := s.writes; ; queue = nil {
		var gaveUp error
		select {
		case queue <- w:
			continue
		case <-w.done:
			return w.err
		case <-ctx.Done():
			gaveUp = ctx.Err()
		case <-s.ctx.Done():
			gaveUp = errClosed
		}
		if w.taken.CompareAndSwap(false, true) {
			return gaveUp
		}
		<-w.done
		return w.err
	}
}

func (s *Store) writeBatches() {
	var writer *session
	defer func() { writer.close() }()
	for {
		select {
		case first := <-s.writes:
			s.writeBatch(&writer, first)
		case <-s.ctx.Done():
			return
		}
	}
}

// writeBatch commits first together with all that arrive before it is done.
func (s *Store) writeBatch(writer **session, first *write) {
	batch := []*write{first}
	err := s.transact(writer, true, func(shared *Tx) error {
		for i := 0; i < len(batch); i++ {
			if err := batch[i].runIn(shared); err != nil {
				return err
			}
			if len(batch) < maxBatch && len(s.writes) > 0 {
				batch = append(batch, <-s.writes)
			}
		}
		return nil
	})
	for err != nil && len(batch) < maxBatch && len(s.writes) > 0 {
		batch = append(batch, <-s.writes) // or each would wait out a dead database in turn
	}
	for _, w := range batch {
		if err != nil { // even a refusal may rest on changes that are now undone
			w.err = err
		}
		close(w.done)
	}
}

// runIn runs w under a savepoint. It returns an error if the database fails.
func (w *write) runIn(shared *Tx) error {
	if !w.taken.CompareAndSwap(false, true) {
		return nil
	}
	w.tx = *shared
	w.tx.savepoint = func() error { return execAll(shared, "SAVEPOINT write") }
	w.err = w.tx.run(w.body)
	switch wrote := w.tx.savepoint == nil; {
	case !wrote:
		return w.tx.failure
	case w.err != nil:
		if execAll(shared, "ROLLBACK TO write", "RELEASE write") != nil && w.tx.failure != nil {
			shared.failure = w.tx.failure // the cause, such as a full disk
		}
		return shared.failure
	case shared.store.Shared():
		return nil // an open savepoint costs PostgreSQL less than a round trip does
	}
	return execAll(shared, "RELEASE write")
}

func execAll(tx *Tx, statements ...string) error {
	for _, statement := range statements {
		if _, err := tx.Exec(statement); err != nil {
			return err
		}
	}
	return nil
}

// Insist is Update for a change that records what has already happened. If the
// database fails, Insist returns, and tries again each second for ten minutes or
// until the store closes. So body must be safe to commit twice.
func (s *Store) Insist(body func(*Tx) error) {
	err := s.Update(context.Background(), body)
	if err == nil {
		return
	}
	go func() {
		for attempts := 600; attempts > 0 && errors.Is(err, ErrUnavailable) && s.ctx.Err() == nil; attempts-- {
			select {
			case <-time.After(time.Second):
				err = s.Update(s.ctx, body)
			case <-s.ctx.Done():
			}
		}
		if err != nil {
			s.options.Log.Error("the end of a call could not be stored", zap.Error(err))
		}
	}()
}
