package cli

import (
	"context"

	"go.uber.org/zap"

	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/store"
)

func (s *sidecar) openContracts(db *store.Store) *contract.Ledger {
	ledger := contract.NewLedger(db, s.policy.Current)
	s.onClose(func() {
		if err := ledger.Settle(context.Background()); err != nil {
			s.log.Warn("the latest counts of calls under contracts could not be stored", zap.Error(err))
		}
	})
	return ledger
}

// openErrands lets the agent's half finish later what a service was out of reach for.
func (s *sidecar) openErrands() error {
	db, err := s.openStore()
	if err == nil {
		s.errands = contract.NewErrands(db, s.outbound, s.log)
	}
	return err
}
