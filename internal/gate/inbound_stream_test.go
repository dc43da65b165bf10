package gate

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/authn/devca"
	"github.com/postern/postern/pkg/policy"
)

const uploadPolicy = `version: 1
registry:
  shop: {subject: "spiffe://example.org/shop", origin: "https://shop.example", grants: [upload], roles: [clerk], scope: {shop: [A]}}
roles: {clerk: {can: [shop/upload]}}
tools: {shop/upload: {scoped_args: {shop: [shop]}}}
rules: [{id: uploads, tools: [shop/upload], effect: allow}]
`

// uploads is an inbound gate with its tool and its log, so that a test can order what happens around a stream.
type uploads struct {
	NoAudit
	t      *testing.T
	gate   *Inbound
	tool   *call.Tool
	policy atomic.Pointer[policy.Policy]

	policyReads, parsed, received, synced atomic.Int64
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newUploads(t *testing.T) *uploads {
	t.Parallel()
	ca := must(devca.Init(t.TempDir(), "example.org"))
	identity := must(authn.OpenFiles(must(authn.FilesIn(must(ca.Issue("shop", time.Hour)))), nil))
	t.Cleanup(identity.Close)
	u := &uploads{t: t}
	u.tool = &call.Tool{Definition: policy.Definition{Name: "upload"}, Method: &call.Method{
		ClientStreams: true, Canonical: func(args []byte) ([]byte, error) { u.parsed.Add(1); return args, nil },
	}}
	u.edit("", "")
	current := func() *policy.Policy { u.policyReads.Add(1); return u.policy.Load() }
	u.gate = NewInbound(Parts{Identity: identity, Policy: current, Audit: u, Log: zap.NewNop()}, Service{Tools: u})
	return u
}

func (u *uploads) edit(old, replacement string) {
	u.policy.Store(must(policy.Compile(policy.File{Name: "policy.yaml", Data: []byte(strings.Replace(uploadPolicy, old, replacement, 1))})))
}

func (u *uploads) AppendSynced(*audit.Record) (audit.Receipt, error) {
	u.synced.Add(1)
	return audit.Receipt{}, nil
}

func (u *uploads) Refresh(context.Context)       {}
func (u *uploads) Tools() ([]*call.Tool, string) { return []*call.Tool{u.tool}, "1" }

func (u *uploads) List(context.Context, *call.Call) ([]*call.Tool, error) {
	return []*call.Tool{u.tool}, nil
}

func (u *uploads) Call(_ context.Context, c *call.Call) (*call.Result, error) {
	for {
		if _, err := c.More(); err != nil {
			return nil, err
		}
		u.received.Add(1)
	}
}

// send makes a call with n messages. It runs before(i) ahead of the ith, and ahead of the end.
func (u *uploads) send(n int, before func(i int)) policy.Reason {
	ctx, cancel := context.WithTimeout(u.t.Context(), time.Minute)
	defer cancel()
	i := -1
	_, err := u.gate.Call(ctx, &call.Call{Tool: "upload", Peer: u.gate.Identity.Self(), More: func() ([]byte, error) {
		i++
		if before(i); i == n {
			return nil, io.EOF
		}
		return []byte(`{"shop":"A"}`), nil
	}})
	if d, denied := errors.AsType[*call.Denial](err); denied {
		return d.Reason
	}
	return ""
}

func TestAFirstMessageIsJudgedByThePolicyOfItsArrival(t *testing.T) {
	for want, edit := range map[policy.Reason][2]string{
		policy.CallerDisabled: {"grants:", "enabled: false, grants:"},
		policy.OutOfScope:     {"[A]", "[B]"},
		policy.RuleDenied:     {"effect: allow", "effect: deny"},
	} {
		t.Run(string(want), func(t *testing.T) {
			u := newUploads(t)
			if got := u.send(1, func(int) { u.edit(edit[0], edit[1]) }); got != want || u.received.Load() != 0 {
				t.Errorf("the reason is %q, and the tool got %d messages", got, u.received.Load())
			}
		})
	}
}

func TestAStreamThatHasSentNothingEndsWhenItsCallerIsDisabled(t *testing.T) {
	u := newUploads(t)
	got := u.send(0, func(int) {
		u.edit("grants:", "enabled: false, grants:")
		select {
		case <-u.t.Context().Done():
		case <-time.After(30 * time.Second):
			t.Error("the stream is still open")
		}
	})
	if got != policy.CallerDisabled {
		t.Errorf("the reason is %q", got)
	}
}

func TestTheDecisionOnEachMessageOfAWriteIsOnDisk(t *testing.T) {
	u := newUploads(t)
	u.send(3, func(int) {})
	if u.received.Load() != 3 || u.synced.Load() != 3 {
		t.Errorf("%d decisions were synced for %d messages", u.synced.Load(), u.received.Load())
	}
}

func TestAnIdleStreamsArgumentsAreNotParsedAgain(t *testing.T) {
	u := newUploads(t)
	u.send(1, func(i int) {
		parsed, goal := u.parsed.Load(), u.policyReads.Load()+int64(3*i)
		for end := time.Now().Add(time.Minute); u.policyReads.Load() < goal && time.Now().Before(end); {
			time.Sleep(10 * time.Millisecond)
		}
		if u.policyReads.Load() < goal || u.parsed.Load() != parsed {
			t.Errorf("rechecks parsed the arguments %d times, or never came", u.parsed.Load()-parsed)
		}
	})
}

func TestOneCallersArgumentsInFlightAreCapped(t *testing.T) {
	var f inFlight
	calls := 0
	for f.enter("a", call.MaxMessage) == nil {
		calls++
	}
	if calls != maxInFlightBytes/call.MaxMessage || f.enter("b", call.MaxMessage) != nil {
		t.Errorf("%d of the largest calls got in, or another caller's did not", calls)
	}
	if f.leave("a", call.MaxMessage); f.enter("a", call.MaxMessage) != nil {
		t.Error("a call that ended made no room")
	}
}
