//go:build interop && unix

package operations_test

import (
	"testing"

	"github.com/postern/postern/internal/store/storetest"
)

func TestNothingRunsAgainAfterRestoringPostgreSQL(t *testing.T) {
	wantNothingToRunAgain(t, storetest.Postgres(t))
}
