package authn

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"go.uber.org/zap"
)

// MaxTokenBytes is the size of the largest user token that is looked at.
const MaxTokenBytes = 32 << 10

const cachedTokens = 2048

// The reasons for which a token yields no user.
var (
	// ErrInvalidToken means that the token is at fault.
	ErrInvalidToken = errors.New("invalid user token")
	// ErrProviderUnreachable means that the keys needed to judge the token could
	// not be had. The same token may pass later. The error's text names files and
	// addresses, so it is for the operator and not for the caller.
	ErrProviderUnreachable = errors.New("the identity provider is unreachable")
)

// User is an end user whose token has been verified. Issuer and ID together
// name the user. Its slices and maps are shared, and must not be modified.
type User struct {
	Issuer string
	ID     string // the claim "sub"
	Roles  []string
	Portal string
	Scope  map[string][]string // by dimension; one whose claim is absent is left out
	Claims map[string]any      // decoded JSON, with numbers as encoding/json's Number
	Expiry time.Time
}

// Users verifies end users' OIDC tokens against a fixed list of issuers. It is
// safe for concurrent use, and needs no closing.
type Users struct {
	providers map[string]*provider // by issuer
	verified  *lru.Cache[tokenKey, *verifiedToken]
	log       *zap.Logger
	now       func() time.Time
}

// tokenKey holds a digest so that no token outlives its call.
type tokenKey struct {
	digest   [sha256.Size]byte
	audience string
}

// verifiedToken is a user, with what must still stand for it to be reused.
type verifiedToken struct {
	user     User
	provider *provider
	keys     *keySet
	signedBy keyIdentity
}

// NewUsers checks the issuers' settings. It contacts no provider: keys are
// fetched when a token first needs them. The logger may be nil.
func NewUsers(issuers []Issuer, log *zap.Logger) (*Users, error) {
	verified, err := lru.New[tokenKey, *verifiedToken](cachedTokens)
	if err != nil {
		return nil, err
	}
	return (&Users{verified: verified, log: orNop(log), now: time.Now}).Reconfigure(issuers)
}

// Reconfigure returns a verifier for a new list of issuers, and leaves u as it
// is. The two share the keys and verified tokens of issuers that are unchanged.
func (u *Users) Reconfigure(issuers []Issuer) (*Users, error) {
	next := *u
	next.providers = map[string]*provider{}
	for _, issuer := range issuers {
		if err := next.add(issuer, u.providers[issuer.Issuer]); err != nil {
			return nil, fmt.Errorf("user token issuer %q: %w", issuer.Issuer, err)
		}
	}
	for name, p := range next.providers {
		if old := u.providers[name]; old != nil && slices.EqualFunc(old.audiences, p.audiences, audience.equal) {
			next.providers[name] = old
		}
	}
	return &next, nil
}

// Verify returns the user whom token names. A non-empty audienceOverride is
// required of the token in place of the issuer's configured audience.
//
// The error wraps [ErrInvalidToken] or [ErrProviderUnreachable], and never
// contains the token. A result is reused until the token expires
// or its key leaves the issuer's key set.
func (u *Users) Verify(ctx context.Context, token, audienceOverride string) (User, error) {
	if len(token) > MaxTokenBytes {
		return User{}, invalidToken("it is over the limit of %d bytes", MaxTokenBytes)
	}
	key := tokenKey{sha256.Sum256([]byte(token)), audienceOverride}
	if cached, ok := u.verified.Get(key); ok && u.stands(ctx, cached) {
		return cached.user, nil
	}
	verified, err := u.verify(ctx, token, audienceOverride)
	if err != nil {
		return User{}, err
	}
	u.verified.Add(key, verified)
	return verified.user, nil
}

func (u *Users) stands(ctx context.Context, t *verifiedToken) bool {
	now := u.now()
	if u.providers[t.user.Issuer] != t.provider || now.After(t.user.Expiry) {
		return false
	}
	keys, err := t.keys.current(ctx, now)
	return err == nil && keys.has(t.signedBy)
}

func invalidToken(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalidToken, fmt.Sprintf(format, args...))
}
