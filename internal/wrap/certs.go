package wrap

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/postern/postern/internal/wait"
)

const (
	certificateLife = 24 * time.Hour
	renewAfter      = certificateLife / 3
)

func (h *Home) issue() error {
	for _, name := range []string{Client, Service, Developer} {
		if _, err := h.ca.Issue(name, certificateLife); err != nil {
			return err
		}
	}
	return nil
}

// Renew keeps the certificates fresh until ctx ends.
func (h *Home) Renew(ctx context.Context, log *zap.Logger) {
	h.renew(ctx, renewAfter, log)
}

// renew goes by the wall clock, since timers stand still while a laptop sleeps.
func (h *Home) renew(ctx context.Context, after time.Duration, log *zap.Logger) {
	for issued := time.Now().Round(0); wait.For(ctx, min(after, 5*time.Second)); {
		if time.Since(issued).Abs() < after {
			continue
		}
		if err := h.issue(); err != nil {
			log.Error("the certificates cannot be renewed", zap.Error(err))
			continue
		}
		issued = time.Now().Round(0)
	}
}
