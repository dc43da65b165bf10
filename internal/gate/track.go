package gate

import (
	"errors"
	"sync"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/policy"
)

// trackRecords counts, by service, how calls have ended.
type trackRecords struct {
	mu      sync.Mutex
	records map[string]*call.TrackRecord
}

func (t *trackRecords) count(service string, result *call.Result, err error) {
	d, denied := errors.AsType[*call.Denial](err)
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.records[service]
	if r == nil {
		r = &call.TrackRecord{}
		t.records[service] = r
	}
	switch {
	case err == nil && !result.IsError && !result.Degraded:
		r.Succeeded++
	case !denied:
		r.Failed++
	case d.Reason == policy.ResultRefused:
		r.ResultsRefused++
	case isMismatch(d.Reason):
		r.Distrusted++
	default:
		r.Denied++
	}
}

func (t *trackRecords) of(service string) call.TrackRecord {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.records[service]; r != nil {
		return *r
	}
	return call.TrackRecord{}
}
