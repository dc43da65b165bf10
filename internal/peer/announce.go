package peer

import (
	"context"
	"time"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/wire"
	pb "github.com/postern/postern/proto/postern/v1"
)

const announcementTTL, announceTimeout = 5 * time.Second, 10 * time.Second

// announced is a server's announcement, and when and under which policy it was asked for.
type announced struct {
	catalog *call.Catalog
	policy  string
	asked   time.Time
}

// Catalog returns what the server announces. It asks again after a few seconds,
// when the hash of the caller's policy changes, and whenever missing names a tool
// that the last answer lacked or got wrong.
func (l *Link) Catalog(ctx context.Context, policy, missing string) (*call.Catalog, error) {
	oldest := time.Now()
	if missing == "" {
		oldest = oldest.Add(-announcementTTL)
	}
	serves := func(a *announced) bool { return a != nil && a.policy == policy && a.asked.After(oldest) }
	if a := l.announced.Load(); serves(a) {
		return a.catalog, nil
	}
	select {
	case l.asking <- struct{}{}:
		defer func() { <-l.asking }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	last := l.announced.Load()
	if serves(last) {
		return last.catalog, nil
	}
	next := &announced{policy: policy, asked: time.Now()}
	if last != nil {
		next.catalog = last.catalog
	}
	if err := l.ask(ctx, next, missing); err != nil {
		return nil, err
	}
	l.announced.Store(next)
	return next.catalog, nil
}

// ask replaces a's catalog unless the server says that it is current.
func (l *Link) ask(ctx context.Context, a *announced, missing string) error {
	ctx, cancel := context.WithTimeout(ctx, announceTimeout)
	defer cancel()
	request := &pb.AnnounceRequest{Missing: missing}
	if a.catalog != nil {
		request.Version = a.catalog.Version
	}
	answer, err := l.client.Announce(ctx, request)
	if err != nil {
		return l.harmless(wire.ParseStatus(err))
	}
	if a.catalog == nil || answer.GetAnnouncement() != nil {
		a.catalog = wire.ParseAnnouncement(answer.GetAnnouncement(), answer.GetVersion(), answer.GetHeaders())
	}
	return nil
}
