package policysource

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/postern/postern/internal/kube"
)

const (
	// startWait is how long to wait at start for an API server that does not answer.
	startWait  = time.Minute
	firstPause = 100 * time.Millisecond
)

// Remote says which ConfigMap to follow.
type Remote struct {
	Ref kube.Ref
	// Connect is called again after a connection fails, so it may pick up a new CA.
	Connect func() (*kube.Client, error)
	// DenyAfter is how long a confirmation holds. The other times are fractions of it.
	DenyAfter time.Duration
	Log       *zap.Logger
}

func (r Remote) confirmEvery() time.Duration { return min(r.DenyAfter/20, 30*time.Second) }
func (r Remote) longestPause() time.Duration { return min(r.DenyAfter/20, 10*time.Second) }
func (r Remote) patience() time.Duration     { return min(r.DenyAfter/4, 20*time.Second) }

// Follower is a Source that follows a ConfigMap.
//
// A watch brings changes at once, but its silence proves nothing: it may hang, or come from an API
// server that has lost etcd. So the policy counts as confirmed only when a consistent read shows
// that the ConfigMap holds it. A ConfigMap that is missing or invalid confirms nothing.
type Follower struct {
	*Watcher
	remote    Remote
	confirmed atomic.Pointer[time.Time]
	trouble   atomic.Pointer[error]

	taking  sync.Mutex
	version string // of the ConfigMap last offered

	// The rest belongs to the goroutine that follows.
	client *kube.Client
	pause  time.Duration
}

// Follow loads the policy in a ConfigMap, and then follows it until Close. ctx bounds only the
// loading. onChange is as for [New].
func Follow(ctx context.Context, remote Remote, onChange func(Change)) (_ *Follower, err error) {
	f := &Follower{remote: remote}
	if f.client, err = remote.Connect(); err != nil {
		return nil, err
	}
	source, err := f.load(ctx, onChange)
	if err != nil {
		f.client.Close()
		return nil, err
	}
	f.Watcher = &Watcher{Source: source}
	f.start(f.run)
	return f, nil
}

// Confirmed reports whether the policy may still decide calls. It takes no lock.
func (f *Follower) Confirmed(now time.Time) bool {
	return now.Sub(*f.confirmed.Load()) < f.remote.DenyAfter
}

// Overdue is an error once the policy has gone unconfirmed for half of DenyAfter.
func (f *Follower) Overdue() error {
	age := time.Since(*f.confirmed.Load())
	if age < f.remote.DenyAfter/2 {
		return nil
	}
	return fmt.Errorf("the policy was last confirmed %s ago, and after %s every call is denied; restore the ConfigMap %s, or the way to it",
		age.Round(time.Second), f.remote.DenyAfter, f.remote.Ref)
}

// Trouble says why the ConfigMap is not being watched. It is nil while it is.
func (f *Follower) Trouble() error { return *f.trouble.Load() }

func (f *Follower) load(ctx context.Context, onChange func(Change)) (*Source, error) {
	asked := time.Now()
	snapshot, err := f.ask(ctx, f.client.Get)
	for giveUp := asked.Add(startWait); err != nil; snapshot, err = f.ask(ctx, f.client.Get) {
		if refused(err) || time.Now().After(giveUp) || !f.rest(ctx, err) {
			return nil, f.explain(err)
		}
		asked = time.Now()
	}
	files, err := unpack(f.remote.Ref, snapshot.ConfigMap)
	if err != nil {
		return nil, err
	}
	f.version = snapshot.Version()
	f.confirmed.Store(&asked)
	f.report(nil)
	return New(files, onChange)
}

func (f *Follower) run(ctx context.Context) {
	defer func() { f.client.Close() }()
	for {
		err := f.session(ctx)
		if kube.Code(err) == http.StatusGone {
			err = nil // the next session starts from the present
		}
		if broken(err) || err != nil && f.Overdue() != nil {
			f.reconnect()
		}
		if ctx.Err() != nil || !f.rest(ctx, err) {
			return
		}
	}
}

// session catches up, and then watches until the watch ends or is found to have missed a change.
func (f *Follower) session(ctx context.Context) error {
	cursor, err := f.catchUp(ctx)
	if err != nil {
		return err
	}
	changed, ended, stop := f.watch(ctx, cursor)
	defer stop()
	for due := time.NewTimer(jittered(f.remote.confirmEvery())); ; {
		select {
		case err := <-ended:
			return err
		case <-changed:
			if f.Overdue() != nil {
				due.Reset(jittered(firstPause)) // this may be the repair
			}
		case <-due.C:
			_, missed, err := f.confirm(ctx)
			if broken(err) {
				return err
			}
			if f.pause = 0; missed {
				return nil
			}
			f.report(err) // a server that is shedding load may still deliver changes, so the watch stays
			due.Reset(jittered(f.remote.confirmEvery()))
		}
	}
}

// watch loads each change itself, so that none waits for a slow confirmation.
func (f *Follower) watch(ctx context.Context, cursor string) (_ <-chan struct{}, _ <-chan error, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	changed, ended := make(chan struct{}, 1), make(chan error, 1)
	var watching sync.WaitGroup
	watching.Go(func() {
		ended <- f.client.Watch(ctx, f.remote.Ref, cursor, func() { f.report(nil) }, func(m *kube.ConfigMap) {
			f.take(m)
			select {
			case changed <- struct{}{}:
			default:
			}
		})
	})
	return changed, ended, func() { cancel(); watching.Wait() }
}

// catchUp fetches the content only if it is not that in hand. No watch may be open, since one
// that lags would put an older version over it.
func (f *Follower) catchUp(ctx context.Context) (cursor string, err error) {
	cursor, missed, err := f.confirm(ctx)
	if !missed {
		return cursor, err
	}
	asked := time.Now()
	snapshot, err := f.ask(ctx, f.client.Get)
	if err != nil {
		return "", err
	}
	f.take(snapshot.ConfigMap)
	f.confirmAsOf(asked)
	return snapshot.Cursor, nil
}

// confirm asks for the ConfigMap's version alone. The watch may bring a newer one meanwhile.
func (f *Follower) confirm(ctx context.Context) (cursor string, missed bool, err error) {
	before, asked := f.inHand(), time.Now()
	snapshot, err := f.ask(ctx, f.client.Peek)
	if err != nil {
		return "", false, err
	}
	if stored := snapshot.Version(); stored != before && stored != f.inHand() {
		return "", true, nil
	}
	f.confirmAsOf(asked)
	return snapshot.Cursor, false, nil
}

// confirmAsOf is for when the version in hand is no older than the ConfigMap was at asked.
func (f *Follower) confirmAsOf(asked time.Time) {
	if f.Problem() == nil {
		f.confirmed.Store(&asked)
	}
}

func (f *Follower) ask(ctx context.Context, read func(context.Context, kube.Ref) (kube.Snapshot, error)) (kube.Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, f.remote.patience())
	defer cancel()
	return read(ctx, f.remote.Ref)
}

// inHand returns the version last offered, once it has been loaded or refused.
func (f *Follower) inHand() string {
	f.taking.Lock()
	defer f.taking.Unlock()
	return f.version
}

func (f *Follower) take(m *kube.ConfigMap) {
	f.taking.Lock()
	defer f.taking.Unlock()
	if m.Version() != f.version {
		f.version = m.Version()
		f.Offer(unpack(f.remote.Ref, m))
	}
}
