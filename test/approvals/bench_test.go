package approvals_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/store/storetest"
	"github.com/postern/postern/internal/testbed"
)

// BenchmarkCalls sends 256 bytes through a pair of sidecars, with 64 calls in flight.
func BenchmarkCalls(b *testing.B) {
	storetest.Run(b, func(b *testing.B, db *storetest.Database) {
		bed, args := testbed.New(b, shopPolicy), `{"text":"`+strings.Repeat("x", 245)+`"}`
		spec := fleet.Service("shop", bed.Tools(testbed.Echo("read", "note")...).Upstream())
		spec.More = fleet.Settings{"store": db.Setting()}
		bed.Start(spec)
		clerk, keys := bed.Agent("clerk"), 0
		for _, kind := range []struct{ name, tool string }{{"read", "shop/read"}, {"write", "shop/note"}, {"keyed", "shop/note"}} {
			b.Run(kind.name, func(b *testing.B) {
				calls := make(chan call.Options)
				var callers sync.WaitGroup
				for range 64 {
					callers.Go(func() {
						for options := range calls {
							if result, err := clerk.CallWith(b.Context(), kind.tool, args, options); err != nil || string(result.Structured) != args {
								b.Error(result, err)
							}
						}
					})
				}
				for options := (call.Options{}); b.Loop(); calls <- options {
					if keys++; kind.name == "keyed" {
						options.Key = fmt.Sprint(keys)
					}
				}
				close(calls)
				callers.Wait()
			})
		}
	})
}
