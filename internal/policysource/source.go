// Package policysource loads a policy and keeps it current.
//
// A [Source] holds the policy in force and takes new versions through [Source.Offer]. [Watch] feeds
// one from a file or a directory; [Follow] feeds one from a ConfigMap, which a [Release] writes.
package policysource

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern/postern/pkg/policy"
)

// Change is the outcome of an offer.
type Change struct {
	// Policy is the policy now in force: the new one, or the last good one if Err is set.
	Policy *policy.Policy
	// Err is why the new version was refused.
	Err error
}

// Source holds the policy in force. Its methods are safe for concurrent use.
type Source struct {
	state    atomic.Pointer[state]
	offering sync.Mutex // keeps changes, and the calls that report them, in order
	onChange func(Change)
}

type state struct {
	Change
	loadedAt time.Time
}

// New returns a Source that starts with the policy in files. onChange, which may be nil, hears of
// each later offer, one at a time and after it has taken effect. It must not make an offer itself.
func New(files []policy.File, onChange func(Change)) (*Source, error) {
	first, err := policy.Compile(files...)
	if err != nil {
		return nil, err
	}
	s := &Source{onChange: onChange}
	s.state.Store(&state{Change{Policy: first}, time.Now()})
	return s, nil
}

// Current returns the policy in force, which is never nil. It takes no lock.
func (s *Source) Current() *policy.Policy { return s.state.Load().Policy }

// Problem says why the latest version was refused. It is nil if that version is in force.
func (s *Source) Problem() error { return s.state.Load().Err }

// LoadedAt returns when the policy in force took effect.
func (s *Source) LoadedAt() time.Time { return s.state.Load().loadedAt }

// Offer puts the policy in files in force. If it is invalid, or if err says that it could not be
// fetched, the last good policy stays and Problem says why.
func (s *Source) Offer(files []policy.File, err error) {
	s.offering.Lock()
	defer s.offering.Unlock()
	var compiled *policy.Policy
	if err == nil {
		compiled, err = policy.Compile(files...)
	}
	next := *s.state.Load()
	if next.Err = err; err == nil {
		next.Policy, next.loadedAt = compiled, time.Now()
	}
	s.state.Store(&next)
	if s.onChange != nil {
		s.onChange(next.Change)
	}
}
