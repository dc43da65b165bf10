package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"github.com/postern/postern/pkg/audit"
)

var outboxSchema = Schema{Name: "outbox", Migrations: []string{`
	CREATE TABLE outbox (
		id       TEXT PRIMARY KEY,
		topic    TEXT NOT NULL,
		payload  BYTEA NOT NULL,
		created  BIGINT NOT NULL,
		due      BIGINT NOT NULL,
		attempts BIGINT NOT NULL
	);
	CREATE INDEX outbox_due ON outbox (topic, due)`,
}}

const (
	auditTopic     = "audit"
	auditLease     = 3 * time.Second
	outboxInterval = time.Second
	outboxBatch    = 16
	maxBackoff     = 10 * time.Minute
)

// Message is something that must be delivered because a transaction committed.
type Message struct {
	// ID is the same in each attempt.
	ID      string
	Payload []byte
	// Age is how long it has waited.
	Age time.Duration

	attempts int
}

// Send queues a message for the topic's Deliver if the transaction commits.
func (tx *Tx) Send(topic string, payload []byte) error {
	tx.AfterCommit(func() {
		select {
		case tx.store.waker(topic) <- struct{}{}:
		default:
		}
	})
	return tx.enqueue(topic, Message{ID: rand.Text(), Payload: payload}, tx.now)
}

// Audit records a change if the transaction commits. The record is in this
// sidecar's log when Update returns or, if that fails or the process dies, soon
// after in the log of any replica. A crash may repeat it, with the same EventID.
func (tx *Tx) Audit(record *audit.Record) error {
	record.EventID, record.EventTime = rand.Text(), tx.now
	payload, err := json.Marshal(record, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return fmt.Errorf("encoding an audit record: %w", err)
	}
	m := Message{ID: record.EventID, Payload: payload}
	tx.audited = append(tx.audited, m)
	return tx.enqueue(auditTopic, m, tx.now.Add(auditLease))
}

func (tx *Tx) enqueue(topic string, m Message, due time.Time) error {
	_, err := tx.Exec(`INSERT INTO outbox (id, topic, payload, created, due, attempts) VALUES ($1, $2, $3, $4, $5, 0)`,
		m.ID, topic, m.Payload, tx.now, due)
	return err
}

func (s *Store) waker(topic string) chan struct{} {
	wake, _ := s.wakers.LoadOrStore(topic, make(chan struct{}, 1))
	return wake.(chan struct{})
}

// Deliver hands each message of a topic to send, on one replica or another,
// until send returns nil. An attempt may take as long as lease; the wait after
// a failure doubles from a second to ten minutes.
func (s *Store) Deliver(topic string, lease time.Duration, send func(context.Context, Message) error) {
	s.repeat(outboxInterval, s.waker(topic), func(ctx context.Context) error {
		for {
			messages, err := s.lease(ctx, topic, lease)
			if err != nil || len(messages) == 0 {
				return err
			}
			if err := s.attempt(ctx, messages, lease, send); err != nil {
				return err
			}
		}
	})
}

// lease takes messages that are due. It looks before it queues with the writers.
func (s *Store) lease(ctx context.Context, topic string, lease time.Duration) (messages []Message, err error) {
	read := func(tx *Tx) error {
		messages = nil
		return tx.Each(`SELECT id, payload, created, attempts FROM outbox WHERE topic = $1 AND due <= $2 ORDER BY due LIMIT $3`,
			Args(topic, tx.now, outboxBatch), func(scan Scan) error {
				var m Message
				var created time.Time
				err := scan(&m.ID, &m.Payload, &created, &m.attempts)
				m.Age = tx.now.Sub(created)
				messages = append(messages, m)
				return err
			})
	}
	if err := s.View(ctx, read); err != nil || len(messages) == 0 {
		return nil, err
	}
	err = s.Update(ctx, func(tx *Tx) error {
		err := read(tx)
		for _, m := range messages {
			err = errors.Join(err, tx.postpone(m, lease))
		}
		return err
	})
	return messages, err
}

func (tx *Tx) postpone(m Message, by time.Duration) error {
	_, err := tx.Exec(`UPDATE outbox SET due = $1, attempts = $2 WHERE id = $3`, tx.now.Add(by), m.attempts+1, m.ID)
	return err
}

func (tx *Tx) dequeue(m Message) error {
	_, err := tx.Exec(`DELETE FROM outbox WHERE id = $1`, m.ID)
	return err
}

// attempt sends messages side by side, so that all end within their lease.
func (s *Store) attempt(ctx context.Context, messages []Message, lease time.Duration, send func(context.Context, Message) error) error {
	sending, cancel := context.WithTimeout(ctx, lease)
	defer cancel()
	results := make(chan error)
	for _, m := range messages {
		go func() {
			failure := send(sending, m)
			results <- errors.Join(failure, s.Update(ctx, func(tx *Tx) error {
				if failure != nil {
					return tx.postpone(m, min(time.Second<<min(m.attempts, 10), maxBackoff))
				}
				return tx.dequeue(m)
			}))
		}()
	}
	var last error
	for range messages {
		if err := <-results; err != nil {
			last = err
		}
	}
	return last
}

func (s *Store) deliverAudit(_ context.Context, m Message) error { return s.writeAudit([]Message{m}) }

func (s *Store) writeAudit(messages []Message) error {
	records := make([]*audit.Record, len(messages))
	for i, m := range messages {
		if err := json.Unmarshal(m.Payload, &records[i]); err != nil {
			return fmt.Errorf("decoding an audit record of the outbox: %w", err)
		}
	}
	return s.options.Audit(records)
}

// flushAudit logs the records of a transaction that has just committed.
func (s *Store) flushAudit(messages []Message) {
	if len(messages) == 0 {
		return
	}
	err := s.writeAudit(messages)
	if err == nil {
		err = s.Update(context.Background(), func(tx *Tx) (err error) {
			for _, m := range messages {
				err = errors.Join(err, tx.dequeue(m))
			}
			return err
		})
	}
	if err != nil {
		s.options.Log.Warn("audit records stay in the outbox and will be written again", zap.Error(err))
	}
}
