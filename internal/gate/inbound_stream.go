package gate

import (
	"context"
	"sync/atomic"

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
}

func (a *arrival) stream(ctx context.Context, c *call.Call) (*call.Result, error) {
	s := &stream{arrival: a}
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
	if denial := next.checkParties(); denial != nil {
		return next, denial
	}
	if denial := next.reach(ctx); denial != nil {
		return next, denial
	}
	return next, next.admit()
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
	if _, err := s.Audit.Append(&r); err != nil {
		return nil, auditDown()
	}
	return next.request.Args, nil
}

// recheck ends the stream unless the call would be let in now. Rules are run
// again only under a new policy, which may not turn an allow into an ask either.
func (s *stream) recheck(ctx context.Context) error {
	next, denial := s.again(ctx, s.call, s.request.Args)
	if denial == nil && next.policy != s.judged.Load().policy {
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
