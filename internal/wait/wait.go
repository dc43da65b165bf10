// Package wait sleeps no longer than a context lasts.
package wait

import (
	"context"
	"time"
)

// For waits for d to pass, and reports false if ctx ends first.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
