//go:build interop && unix

package store_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/postern/postern/internal/store"
	"github.com/postern/postern/internal/store/storetest"
)

func TestReplicasMigrateAndWriteInTurn(t *testing.T) {
	db := storetest.Postgres(t)
	var wg sync.WaitGroup
	for range 4 {
		s := db.Open(t, "shop", notes)
		for range 25 {
			wg.Go(func() {
				if err := s.Update(t.Context(), addNext); err != nil {
					t.Error(err)
				}
			})
		}
	}
	wg.Wait()
	if n := count(t, db.Open(t, "shop", notes), "notes"); n != 100 {
		t.Errorf("%d rows, want 100", n)
	}
}

func TestAReplicaIsAliveUntilItEnds(t *testing.T) {
	db := storetest.Postgres(t)
	first, second := db.Open(t, "shop"), db.Open(t, "shop")
	var runner int64
	must(t, first.Update(t.Context(), func(tx *store.Tx) error { runner = tx.Runner(); return nil }))
	alive := func() (alive bool) {
		must(t, second.View(t.Context(), func(tx *store.Tx) (err error) { alive, err = tx.Alive(runner); return err }))
		return alive
	}
	if !alive() {
		t.Error("a running replica is taken for dead")
	}
	must(t, first.Close())
	storetest.Eventually(t, "the replica is seen to be gone", func() bool { return !alive() })
}

func TestOutlastsTheServer(t *testing.T) {
	server := storetest.NewServer(t)
	db := server.Database(t)
	server.Stop()
	s := db.Open(t, "shop", notes)
	for want := 1; want <= 2; want++ {
		if err := s.Update(t.Context(), addNext); !errors.Is(err, store.ErrUnavailable) || s.Health() == nil {
			t.Fatalf("with the server down: %v, health %v", err, s.Health())
		}
		must(t, server.Start())
		must(t, s.Update(t.Context(), addNext))
		if n := count(t, s, "notes"); n != want {
			t.Errorf("%d rows, want %d", n, want)
		}
		storetest.Eventually(t, "it is healthy", func() bool { return s.Health() == nil })
		server.Stop()
	}
}
