package authn

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"go.uber.org/zap"
	"golang.org/x/time/rate"
)

const (
	urlRefresh   = time.Minute
	fileRefresh  = 500 * time.Millisecond
	fetchTimeout = 5 * time.Second
	// maxOutage is how long keys are believed while their provider cannot confirm them.
	maxOutage = 24 * time.Hour

	// Tokens that no known key verifies cause this many fetches, then one each interval.
	missBurst    = 3
	missInterval = 5 * time.Second
)

// keySet keeps one issuer's signing keys current. It fetches only when tokens
// arrive, and one fetch at a time.
type keySet struct {
	issuer   Issuer
	interval time.Duration
	misses   *rate.Limiter
	log      *zap.Logger
	now      func() time.Time
	latest   atomic.Pointer[fetched]

	mu       sync.Mutex
	fetching chan struct{} // closed when the fetch in progress ends; nil if there is none
}

// fetched is the state after an attempt to fetch keys.
type fetched struct {
	signingKeys
	tried, confirmed time.Time
	err              error
}

func newKeySet(issuer Issuer, log *zap.Logger, now func() time.Time) *keySet {
	k := &keySet{issuer: issuer, interval: urlRefresh, misses: rate.NewLimiter(rate.Every(missInterval), missBurst), log: log, now: now}
	k.latest.Store(new(fetched))
	if issuer.keysInFile() {
		k.interval = fileRefresh
		k.fetch() // so that a wrong path is logged at start-up
	}
	return k
}

// current returns the keys. After one interval it refreshes them in the
// background, so that steady traffic never waits. After two it waits, so that a
// quiet spell does not keep a withdrawn key alive.
func (k *keySet) current(ctx context.Context, now time.Time) (*fetched, error) {
	latest := k.latest.Load()
	switch age := now.Sub(latest.tried); {
	case age > 2*k.interval:
		return k.await(ctx, k.refresh(latest, false))
	case age > k.interval:
		k.refresh(latest, false)
	}
	return latest, nil
}

// signer returns the key that signed a token. If no known key did, the provider
// may have a new one, so it looks again.
func (k *keySet) signer(ctx context.Context, signed *jose.JSONWebSignature) (keyIdentity, error) {
	before := k.latest.Load()
	keys, err := k.current(ctx, k.now())
	if err != nil {
		return keyIdentity{}, err
	}
	if key, ok := keys.signerOf(signed); ok {
		return key, nil
	}
	if keys, err = k.await(ctx, k.refresh(before, true)); err != nil {
		return keyIdentity{}, err
	}
	if key, ok := keys.signerOf(signed); ok {
		return key, nil
	}
	return keyIdentity{}, keys.refusal(signed.Signatures[0].Header.KeyID)
}

func (f *fetched) refusal(keyID string) error {
	switch {
	case f.hasID(keyID):
		return invalidToken("its signature is wrong")
	case f.err != nil:
		return fmt.Errorf("%w: %w", ErrProviderUnreachable, f.err)
	}
	return invalidToken("none of the issuer's %d usable keys signed it", len(f.signingKeys))
}

// refresh returns the fetch to wait for, and starts one if none has ended since
// seen. The result is nil if there is nothing to wait for.
func (k *keySet) refresh(seen *fetched, forMiss bool) <-chan struct{} {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.fetching != nil || k.latest.Load() != seen || forMiss && !k.misses.AllowN(k.now(), 1) {
		return k.fetching
	}
	k.fetching = make(chan struct{})
	go func() {
		k.fetch()
		k.mu.Lock()
		defer k.mu.Unlock()
		close(k.fetching)
		k.fetching = nil
	}()
	return k.fetching
}

func (k *keySet) await(ctx context.Context, done <-chan struct{}) (*fetched, error) {
	if done != nil {
		select {
		case <-done:
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: waiting for the keys of %s: %w", ErrProviderUnreachable, k.issuer.Issuer, ctx.Err())
		}
	}
	return k.latest.Load(), nil
}

// fetch has a context of its own, since many calls may be waiting for it.
func (k *keySet) fetch() {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	keys, err := k.issuer.loadKeys(ctx)
	old, now := k.latest.Load(), k.now()
	next := &fetched{signingKeys: keys, tried: now, confirmed: now, err: err}
	if err != nil && !errors.Is(err, errNoUsableKey) {
		next.confirmed = old.confirmed
		if now.Sub(old.confirmed) < maxOutage {
			next.signingKeys = old.signingKeys
		}
	}
	k.logChange(old.err, err)
	k.latest.Store(next)
}

func (k *keySet) logChange(old, err error) {
	switch issuer := zap.String("issuer", k.issuer.Issuer); {
	case err != nil && old == nil:
		k.log.Warn("cannot load the keys for user tokens", issuer, zap.Error(err))
	case err == nil && old != nil:
		k.log.Info("the keys for user tokens load again", issuer)
	}
}
