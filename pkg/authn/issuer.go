package authn

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Issuer says whose user tokens are accepted, and how to read them. One issuer
// may be listed several times with different audiences.
//
// A claim path is a claim's name, or names joined by dots for a nested claim:
// "realm_access.roles". Names may contain dots themselves, as in
// "https://example.com/roles". An empty path reads nothing.
type Issuer struct {
	Issuer   string // must equal the token's "iss"
	Audience string // must be among the token's "aud"
	// JWKS is the URL or the file of the signing keys. If it is empty they are
	// found by OIDC discovery. URLs must be https, except on loopback.
	JWKS        string
	RolesClaim  string
	PortalClaim string
	ScopeClaims map[string]string // dimension to claim path
}

// Validate reports settings that cannot work. It does no I/O.
func (i Issuer) Validate() error {
	switch {
	case i.Issuer == "":
		return errors.New("issuer is missing; set it to the tokens' iss claim")
	case i.Audience == "":
		return errors.New("audience is missing; set it to the tokens' aud claim")
	case i.keysInFile():
		return nil
	}
	return checkProviderURL(i.keysAt())
}

// provider holds the entries of one issuer, in the order in which they are listed.
type provider struct{ audiences []audience }

type audience struct {
	Issuer
	keys *keySet
}

func (a audience) equal(b audience) bool {
	return a.keys == b.keys && a.Audience == b.Audience && a.RolesClaim == b.RolesClaim &&
		a.PortalClaim == b.PortalClaim && maps.Equal(a.ScopeClaims, b.ScopeClaims)
}

// add lists issuer. It takes over the keys that old has from the same place, so
// that a reload does not lose them while the provider is down.
func (u *Users) add(issuer Issuer, old *provider) error {
	if err := issuer.Validate(); err != nil {
		return err
	}
	p := u.providers[issuer.Issuer]
	if p == nil {
		p = new(provider)
		u.providers[issuer.Issuer] = p
	}
	if slices.ContainsFunc(p.audiences, func(a audience) bool { return a.Audience == issuer.Audience }) {
		return fmt.Errorf("it is listed twice with the audience %q; remove one", issuer.Audience)
	}
	keys := keysFrom(issuer.JWKS, p, old)
	if keys == nil {
		keys = newKeySet(issuer, u.log, u.now)
	}
	issuer.ScopeClaims = maps.Clone(issuer.ScopeClaims)
	p.audiences = append(p.audiences, audience{issuer, keys})
	return nil
}

func keysFrom(jwks string, providers ...*provider) *keySet {
	for _, p := range providers {
		if p == nil {
			continue
		}
		if i := slices.IndexFunc(p.audiences, func(a audience) bool { return a.JWKS == jwks }); i >= 0 {
			return p.audiences[i].keys
		}
	}
	return nil
}

// entryFor picks the first entry whose audience the token claims, or else the first of all.
func (p *provider) entryFor(c claims) audience {
	claimed, _ := stringsOf(c["aud"]) // a malformed aud fails verification
	i := slices.IndexFunc(p.audiences, func(a audience) bool { return slices.Contains(claimed, a.Audience) })
	return p.audiences[max(i, 0)]
}
