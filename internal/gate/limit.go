package gate

import (
	"sync"
	"time"

	"github.com/postern/postern/pkg/policy"
)

// maxInFlight is how many calls one workload may have running at one sidecar.
const maxInFlight = 2048

// inFlight counts running calls by the caller's SPIFFE ID.
type inFlight struct {
	mu     sync.Mutex
	counts map[string]int
}

func (f *inFlight) enter(subject string) *policy.Denial {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.counts[subject] >= maxInFlight {
		return policy.Deny(policy.RateLimited, "This caller has %d calls in flight. Wait for some to finish.", maxInFlight)
	}
	if f.counts == nil {
		f.counts = map[string]int{}
	}
	f.counts[subject]++
	return nil
}

func (f *inFlight) leave(subject string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.counts[subject]--; f.counts[subject] == 0 {
		delete(f.counts, subject)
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

// window holds when each counted call stops counting, oldest first.
type window struct{ until []time.Time }

func (w *window) expire(now time.Time) {
	for len(w.until) > 0 && !now.Before(w.until[0]) {
		w.until = w.until[1:]
	}
}

// take counts one call, unless the limit is used up.
func (r *rates) take(key rateKey, limit policy.Limit, now time.Time) *policy.Denial {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sweep(now)
	w := r.window(key)
	if w.expire(now); len(w.until) >= limit.Calls {
		wait := w.until[len(w.until)-limit.Calls].Sub(now).Truncate(time.Millisecond) + time.Millisecond
		return policy.Deny(policy.RateLimited, "This tool's limit is %s. Try again in %s.", limit, wait)
	}
	w.until = append(w.until, now.Add(limit.Per))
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
		if w.expire(now); len(w.until) == 0 {
			delete(r.windows, key)
		}
	}
}
