package gate

import (
	"sync"
	"time"

	"github.com/postern/postern/pkg/policy"
)

// One workload may have this many calls running at one sidecar, with this many bytes of arguments between them.
const maxInFlight, maxInFlightBytes = 2048, 512 << 20

// inFlight counts running calls by the caller's SPIFFE ID.
type inFlight struct {
	mu    sync.Mutex
	loads map[string]load
}

type load struct{ calls, bytes int }

func (f *inFlight) enter(subject string, bytes int) *policy.Denial {
	f.mu.Lock()
	defer f.mu.Unlock()
	l := f.loads[subject]
	if l.calls >= maxInFlight || l.bytes+bytes > maxInFlightBytes {
		return policy.Deny(policy.RateLimited, "This caller has %d calls in flight, with %d MiB of arguments. Wait for some to finish.", l.calls, l.bytes>>20)
	}
	if f.loads == nil {
		f.loads = map[string]load{}
	}
	f.loads[subject] = load{l.calls + 1, l.bytes + bytes}
	return nil
}

func (f *inFlight) leave(subject string, bytes int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if l := f.loads[subject]; l.calls > 1 {
		f.loads[subject] = load{l.calls - 1, l.bytes - bytes}
	} else {
		delete(f.loads, subject)
	}
}

// rates enforces `limit` exactly: no span of a limit's length holds more than
// its number of calls. Memory follows the calls made within that span.
type rates struct {
	mu      sync.Mutex
	windows map[rateKey]*window
	swept   time.Time
}

type rateKey struct{ owner, tool string }

// window holds when each counted call was made, oldest first, and the span of the latest limit.
type window struct {
	made []time.Time
	span time.Duration
}

func (w *window) expire(now time.Time) {
	for len(w.made) > 0 && now.Sub(w.made[0]) >= w.span {
		w.made = w.made[1:]
	}
}

// take counts one call, unless the limit is used up.
func (r *rates) take(key rateKey, limit policy.Limit, now time.Time) *policy.Denial {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sweep(now)
	w := r.window(key)
	w.span = limit.Per
	if w.expire(now); len(w.made) >= limit.Calls {
		wait := w.made[len(w.made)-limit.Calls].Add(w.span).Sub(now).Truncate(time.Millisecond) + time.Millisecond
		return policy.Deny(policy.RateLimited, "This tool's limit is %s. Try again in %s.", limit, wait)
	}
	w.made = append(w.made, now)
	return nil
}

func (r *rates) window(key rateKey) *window {
	if r.windows == nil {
		r.windows = map[rateKey]*window{}
	}
	if r.windows[key] == nil {
		r.windows[key] = &window{}
	}
	return r.windows[key]
}

// sweep forgets, once a minute, the callers who have gone quiet.
func (r *rates) sweep(now time.Time) {
	if now.Sub(r.swept) < time.Minute {
		return
	}
	r.swept = now
	for key, w := range r.windows {
		if w.expire(now); len(w.made) == 0 {
			delete(r.windows, key)
		}
	}
}
