package authn

import "time"

// SetClock applies to issuers that are configured afterwards.
func (u *Users) SetClock(now func() time.Time) { u.now = now }

func (u *Users) CachedTokens() int { return u.verified.Len() }

const CacheSize = cachedTokens
