package contracts_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/postern/postern/internal/fleet"
	"github.com/postern/postern/internal/store/storetest"
	"github.com/postern/postern/internal/testbed"
)

// BenchmarkReads sends 256 bytes through a pair of sidecars, with 64 calls in flight.
func BenchmarkReads(b *testing.B) {
	storetest.Run(b, func(b *testing.B, db *storetest.Database) {
		bed, args := testbed.New(b, repoPolicy), `{"files":["src/a"],"text":"`+strings.Repeat("x", 227)+`"}`
		spec := fleet.Service("repo", bed.Tools(testbed.Echo("read")...).Upstream())
		spec.More = fleet.Settings{"store": db.Setting()}
		lead := through(b, bed.Direct("lead", bed.Start(spec)))
		lead.issue(`task: free, holder: editor, tools: [repo/read], read_scope: {file: [src/]}`)
		lead.issue(`task: budgeted, holder: editor, tools: [repo/read], scope: {file: [src/]}, max_calls: 1000000000`)
		editor := through(b, bed.Agent("editor").Client)
		for _, task := range []string{"", "free", "budgeted"} {
			b.Run("task="+task, func(b *testing.B) { load(b, editor.on(task), args) })
		}
	})
}

func load(b *testing.B, caller party, args string) {
	calls := make(chan struct{})
	var callers sync.WaitGroup
	for range 64 {
		callers.Go(func() {
			for range calls {
				if result, err := caller.CallWith(b.Context(), "repo/read", args, caller.options); err != nil || string(result.Structured) != args {
					b.Error(result, err)
				}
			}
		})
	}
	for b.Loop() {
		calls <- struct{}{}
	}
	close(calls)
	callers.Wait()
}
