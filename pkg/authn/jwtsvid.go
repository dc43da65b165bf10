package authn

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/svid/jwtsvid"
	"github.com/spiffe/go-spiffe/v2/workloadapi"
)

const jwtFetchTimeout = 3 * time.Second

// ErrNoJWT is what [Source.JWT] returns for an identity that comes from files.
var ErrNoJWT = errors.New("JWT-SVIDs come only from the SPIFFE Workload API, and this identity comes from files; set the identity's socket")

// JWT returns a JWT-SVID of this workload for audience. A token is reused for
// half of its life, and for the rest of it if the agent cannot give a new one.
func (s *Source) JWT(ctx context.Context, audience string) (string, error) {
	if s.jwts == nil {
		return "", ErrNoJWT
	}
	return s.jwts.get(ctx, s.identity.Load().svid.ID, audience)
}

type jwtCache struct {
	client     *workloadapi.Client
	byAudience sync.Map // of cachedJWT
}

type cachedJWT struct {
	token           string
	renewAt, expiry time.Time
}

func (c *jwtCache) get(ctx context.Context, id spiffeid.ID, audience string) (string, error) {
	entry, _ := c.byAudience.Load(audience)
	cached, _ := entry.(cachedJWT)
	if time.Now().Before(cached.renewAt) {
		return cached.token, nil
	}
	fresh, err := c.fetch(ctx, id, audience)
	switch {
	case err == nil:
		c.byAudience.Store(audience, fresh)
		return fresh.token, nil
	case time.Now().Before(cached.expiry):
		return cached.token, nil
	}
	return "", fmt.Errorf("no JWT-SVID for the audience %q: %w", audience, err)
}

func (c *jwtCache) fetch(ctx context.Context, id spiffeid.ID, audience string) (cachedJWT, error) {
	ctx, cancel := context.WithTimeout(ctx, jwtFetchTimeout)
	defer cancel()
	svid, err := c.client.FetchJWTSVID(ctx, jwtsvid.Params{Subject: id, Audience: audience})
	if err != nil {
		return cachedJWT{}, err
	}
	return cachedJWT{svid.Marshal(), time.Now().Add(time.Until(svid.Expiry) / 2), svid.Expiry}, nil
}
