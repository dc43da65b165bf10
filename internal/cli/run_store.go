package cli

import (
	"time"

	"github.com/postern/postern/internal/approval"
	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/store"
	a2aupstream "github.com/postern/postern/internal/upstream/a2a"
	"github.com/postern/postern/pkg/audit"
)

// openStore opens the store that both halves share. Calls that need none go on while it is down.
func (s *sidecar) openStore() (*store.Store, error) {
	if s.store != nil {
		return s.store, nil
	}
	schemas := []store.Schema{contract.ErrandSchema}
	if s.config.Serve != nil {
		schemas = append(schemas, approval.Schema, contract.Schema, a2aupstream.Schema)
	}
	db, err := store.Open(store.Options{
		URL: s.config.Store.Postgres(), Dir: s.config.DataDir, Service: s.name, Audit: s.appendSynced, Log: s.log, Schemas: schemas,
	})
	if err != nil {
		return nil, err
	}
	s.onClose(func() { _ = db.Close() }) // every commit is on disk already
	s.watch("store", false, db.Health)
	s.store = db
	return db, nil
}

// appendSynced syncs once, after the last of the records.
func (s *sidecar) appendSynced(records []*audit.Record) (err error) {
	for i := 0; i < len(records)-1 && err == nil; i++ {
		_, err = s.audit.Append(records[i])
	}
	if err == nil {
		_, err = s.audit.AppendSynced(records[len(records)-1])
	}
	return err
}

func (s *sidecar) openLedger(db *store.Store) (_ *approval.Ledger, err error) {
	limits := s.config.Serve.Approvals
	options := approval.Options{
		Store: db, Policy: s.policy.Current, Log: s.log,
		Keep: time.Duration(limits.Keep), MaxPending: limits.MaxPending, MaxStored: int64(limits.MaxStoredMB) << 20,
	}
	if hook := s.config.Serve.Webhook; hook != nil {
		if options.Webhook, err = approval.NewWebhook(hook.URL, hook.SecretFile); err != nil {
			return nil, err
		}
	}
	return approval.NewLedger(options), nil
}
