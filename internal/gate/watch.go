package gate

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/postern/postern/internal/call"
)

// recheckEvery bounds how long a stream outlives the right to it.
const recheckEvery = 250 * time.Millisecond

// watch ends an open stream once a check that it passed would fail.
type watch struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	recheck func(context.Context) error
	once    sync.Once
	running sync.WaitGroup
}

func newWatch(ctx context.Context, recheck func(context.Context) error) *watch {
	w := &watch{recheck: recheck}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	return w
}

// start begins the rechecks. A call with one answer is left to finish, so this
// comes at once for a streaming tool, and otherwise with the first progress.
func (w *watch) start() {
	w.once.Do(func() { w.running.Go(w.loop) })
}

// noticed starts the rechecks if e shows that the call is a stream.
func (w *watch) noticed(e call.Event) {
	if e.Headers == nil {
		w.start()
	}
}

func (w *watch) loop() {
	ticker := time.NewTicker(recheckEvery)
	defer ticker.Stop()
	for {
		select {
		case <-w.ctx.Done():
			return
		case <-ticker.C:
			if err := w.recheck(w.ctx); err != nil {
				w.cancel(err)
			}
		}
	}
}

// end stops the rechecks. If a denial ended the stream, it takes the place of
// err, which only says that the call was cancelled.
func (w *watch) end(err error) error {
	w.cancel(nil)
	w.running.Wait()
	cause := context.Cause(w.ctx)
	if d, denied := errors.AsType[*call.Denial](cause); denied && err != nil {
		d.Executed = true
		return cause
	}
	return err
}
