package gate

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
)

// stream is a running call that has events or more than one message.
type stream struct {
	*arrival
	watch *watch
	// judged is the call as the newest policy admits it, whose result rules apply.
	judged atomic.Pointer[arrival]
	// rechecked is the call as it last passed checks 10 and 11. Only the watch uses it.
	rechecked *arrival
}

// takeFirstMessage waits for a client stream's first message. The caller decides
// how long that takes, so checks 1 to 9 are made anew once it has come.
func (a *arrival) takeFirstMessage(ctx context.Context) error {
	first, err := a.awaitMessage(ctx)
	empty := errors.Is(err, io.EOF)
	if err != nil && !empty {
		return err
	}
	*a = *a.inbound.arrive(a.call)
	a.request.Args, a.messages, a.tookFirst = first, a.call.More, !empty
	if empty {
		a.messages = func() ([]byte, error) { return nil, io.EOF }
	}
	if denial := a.reachAnew(ctx); denial != nil {
		return a.refuse(denial)
	}
	return nil
}

// awaitMessage gives up once the caller has lost the right to be here.
func (a *arrival) awaitMessage(ctx context.Context) ([]byte, error) {
	var message []byte
	more, came := a.call.More, make(chan error, 1)
	go func() {
		var err error
		message, err = more()
		came <- err
	}()
	for ticks := time.Tick(recheckEvery); ; {
		select {
		case err := <-came:
			return message, err
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-ticks:
			if err := a.stillAdmitted(ctx); err != nil {
				return nil, err
			}
		}
	}
}

func (a *arrival) stream(ctx context.Context, c *call.Call) (*call.Result, error) {
	s := &stream{arrival: a, rechecked: a}
	s.judged.Store(a)
	s.watch = newWatch(ctx, s.recheck)
	if a.tool.Streams() {
		s.watch.start()
	}
	if a.call.Emit != nil {
		c.Emit = s.emit
	}
	if a.call.More != nil {
		c.Args, c.More = nil, s.next
	}
	result, err := a.inbound.service.Tools.Call(s.watch.ctx, c)
	err = s.watch.end(err)
	a.admitted = s.judged.Load().admitted
	return result, err
}

func (s *stream) emit(e call.Event) error {
	s.watch.noticed(e)
	e, err := filterEvent(s.judged.Load().admitted, e)
	if err != nil {
		s.watch.cancel(err)
		return err
	}
	return s.call.Emit(e)
}

// next gives the tool the message that was judged with the call, if any, and
// then each later one that passes.
func (s *stream) next() (args []byte, err error) {
	if s.tookFirst {
		s.tookFirst = false
		return s.request.Args, nil
	}
	if args, err = s.messages(); err != nil {
		return nil, err
	}
	if args, err = s.checkMessage(args); err != nil {
		s.watch.cancel(err)
	}
	return args, err
}

// again runs checks 1 to 11 on args by today's policy and the time now.
func (a *arrival) again(ctx context.Context, c *call.Call, args []byte) (*arrival, *policy.Denial) {
	next := a.inbound.arrive(c)
	next.request.Args = args
	if denial := next.reachAnew(ctx); denial != nil {
		return next, denial
	}
	return next, next.admit()
}

// reachAnew runs checks 1 to 9 on a call that has passed them before.
func (a *arrival) reachAnew(ctx context.Context) *policy.Denial {
	if denial := a.checkParties(); denial != nil {
		return denial
	}
	return a.reach(ctx)
}

func (s *stream) checkMessage(args []byte) ([]byte, error) {
	next, denial := s.again(s.watch.ctx, s.call, args)
	if denial != nil {
		return nil, next.refuse(denial)
	}
	if next.decide(s.watch.ctx); next.decision.Effect != policy.EffectAllow {
		return nil, next.refuse(next.cannotRun())
	}
	r := next.evidence(audit.Allow)
	write := s.Audit.Append // the decision on disk for the call stands for messages that the policy does not read
	if settings := next.access.Settings; settings.ReadsArguments && !settings.ReadOnly {
		write = s.Audit.AppendSynced
	}
	if _, err := write(&r); err != nil {
		return nil, auditDown()
	}
	return next.request.Args, nil
}

// recheck ends the stream unless the call would be let in now. Rules are run
// again only under a new policy, which may not turn an allow into an ask either.
func (s *stream) recheck(ctx context.Context) error {
	next := s.inbound.arrive(s.call)
	next.request.Args = s.request.Args
	denial := next.reachAnew(ctx)
	if denial == nil && !next.admitsLike(s.rechecked) {
		denial, s.rechecked = next.admit(), next
	}
	if denial == nil && next.admitted != nil && next.policy != s.judged.Load().policy {
		if next.decide(ctx); next.decision.Effect == policy.EffectAllow || next.decision.Effect == s.decision.Effect {
			s.judged.Store(next)
		} else {
			denial = next.cannotRun()
		}
	}
	if denial != nil && ctx.Err() == nil {
		return next.refuse(denial)
	}
	return nil
}

// admitsLike reports whether checks 10 and 11 would go as they did for other.
// It spares an idle stream the parsing of its arguments several times a second.
func (a *arrival) admitsLike(other *arrival) bool {
	return a.view == other.view && maps.EqualFunc(a.access.Scope, other.access.Scope, slices.Equal)
}
