package gate

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/postern/postern/internal/call"
)

// staleBytes bounds the memory of all kept results, and staleOverhead is charged for each.
const staleBytes, staleOverhead = 8 << 20, 256

// staleResults keeps the last good results of tools with `stale_for`, as the
// tool gave them: they are filtered by the policy of the day that they are served.
type staleResults struct {
	mu      sync.Mutex
	results *simplelru.LRU[staleKey, staleResult]
	bytes   int
}

type staleKey [sha256.Size]byte

type staleResult struct {
	structured []byte
	content    [][]byte
	made       time.Time
	bytes      int
}

func newStaleResults() *staleResults {
	s := &staleResults{}
	s.results, _ = simplelru.NewLRU(math.MaxInt, func(_ staleKey, r staleResult) { s.bytes -= r.bytes }) // fails only for a size below 1
	return s
}

// staleKeyOf covers whom the tool server answered, and about what. A forwarded
// header may name a tenant; those of tracing differ on every call.
func staleKeyOf(c *call.Call, canonicalArgs []byte) staleKey {
	headers := maps.Clone(c.Headers)
	delete(headers, "traceparent")
	delete(headers, "tracestate")
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q %s", c.Verified.Owner(), c.Verified.Scope, c.Task, c.Tool, headers, canonicalArgs))
}

func (s *staleResults) keep(key staleKey, r *call.Result) {
	kept := staleResult{r.Structured, r.Content, time.Now(), staleOverhead + len(r.Structured)}
	for _, block := range r.Content {
		kept.bytes += len(block)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.results.Remove(key)
	if kept.bytes > staleBytes/8 {
		return
	}
	s.results.Add(key, kept)
	for s.bytes += kept.bytes; s.bytes > staleBytes; {
		s.results.RemoveOldest()
	}
}

// find returns the result kept under key if it is no older than age, or nil.
func (s *staleResults) find(key staleKey, age time.Duration) *call.Result {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept, found := s.results.Get(key)
	if !found || time.Since(kept.made) > age {
		return nil
	}
	return &call.Result{Structured: kept.structured, Content: kept.content, Degraded: true}
}
