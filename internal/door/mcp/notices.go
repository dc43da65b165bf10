package mcp

import (
	"context"
	"errors"
	"hash/maphash"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/mcpwire"
)

const pollEvery = time.Second

// topics are the lists whose changes a client can follow.
var topics = []string{"tools", "prompts", "resources"}

// subscription follows what one client may see. It asks the gate again and
// again, since a policy, a service, a token or a contract may change that.
type subscription struct {
	door    *Door
	request *request
	seed    maphash.Seed
	seen    map[string]uint64 // a digest for each topic
}

// subscribe notes what r may see now. The subscription must then be followed.
func (d *Door) subscribe(ctx context.Context, r *request) (*subscription, *mcpwire.Error) {
	if !d.subscribers.TryAcquire(1) {
		return nil, mcpwire.Errorf(mcpwire.CodeInternal, "%d subscriptions are open already", maxSubscribers)
	}
	s := &subscription{door: d, request: r, seed: maphash.MakeSeed()}
	s.seen = s.look(ctx)
	return s, nil
}

// look digests the visible lists. A denial empties them; a passing failure changes nothing.
func (s *subscription) look(ctx context.Context) map[string]uint64 {
	tools, _, err := s.door.visible(ctx, s.request)
	if _, denied := errors.AsType[*call.Denial](err); err != nil && !denied {
		return s.seen
	}
	digests := map[string]uint64{}
	for _, t := range tools {
		var h maphash.Hash
		h.SetSeed(s.seed)
		for _, part := range [][]byte{[]byte(t.FullName()), []byte(t.Description), t.InputSchema, t.OutputSchema, t.Extra} {
			_, _ = h.Write(part)
			_ = h.WriteByte(0)
		}
		kind, _ := mcpwire.KindOf(t.Name)
		digests[mcpwire.Listings[kind].Capability] += h.Sum64()
	}
	return digests
}

// follow sends a notice with params for each change to a wanted topic, until
// the client or the door goes.
func (s *subscription) follow(ctx context.Context, wanted []string, params any, send sender) {
	defer s.door.subscribers.Release(1)
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.door.closed.Done():
			return
		case <-time.After(pollEvery):
		}
		now := s.look(ctx)
		for _, topic := range wanted {
			notice := mcpwire.Outgoing{Method: "notifications/" + topic + "/list_changed", Params: params}
			if now[topic] != s.seen[topic] && send(notice) != nil {
				return
			}
		}
		s.seen = now
	}
}

// listen serves subscriptions/listen.
func (d *Door) listen(ctx context.Context, r *request, send sender) (any, error) {
	if send == nil || r.params.Notifications == nil {
		return nil, mcpwire.Errorf(mcpwire.CodeInvalidParams, `a subscription needs "notifications", and a client that accepts %s`, mcpwire.TypeEvents)
	}
	s, err := d.subscribe(ctx, r)
	if err != nil {
		return nil, err
	}
	var wanted []string
	agreed := map[string]bool{}
	for _, topic := range topics {
		if filter := topic + "ListChanged"; r.params.Notifications[filter].Kind() == 't' {
			wanted, agreed[filter] = append(wanted, topic), true
		}
	}
	id := mcpwire.Object{mcpwire.MetaSubscription: r.ID}
	acknowledgement := map[string]any{"notifications": agreed, "_meta": id}
	_ = send(mcpwire.Outgoing{Method: "notifications/subscriptions/acknowledged", Params: acknowledgement}) // a client that is gone ends ctx
	s.follow(ctx, wanted, map[string]any{"_meta": id}, send)
	return r.complete(map[string]any{"_meta": id}), nil
}
