package authn

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// claims is a token's payload.
type claims map[string]any

// parseClaims refuses a payload that two JSON parsers could read differently.
func parseClaims(payload []byte) (claims, error) {
	var c claims
	decoder := json.NewDecoder(bytes.NewReader(payload))
	decoder.UseNumber()
	if !jsontext.Value(payload).IsValid() || decoder.Decode(&c) != nil {
		return nil, invalidToken("its payload is not a JSON object with distinct names")
	}
	for name := range c {
		// go-oidc matches these without regard to case.
		for _, registered := range []string{"iss", "sub", "aud", "exp", "nbf"} {
			if name != registered && strings.EqualFold(name, registered) {
				return nil, invalidToken("its claim %q could be taken for %q", name, registered)
			}
		}
	}
	return c, nil
}

func (c claims) user(issuer Issuer, expiry time.Time) (User, error) {
	id, _ := c["sub"].(string)
	if id == "" {
		return User{}, invalidToken("it has no sub claim")
	}
	roles, rolesErr := c.list(issuer.RolesClaim)
	portal, portalErr := c.single(issuer.PortalClaim)
	scope, scopeErr := c.scope(issuer.ScopeClaims)
	if err := errors.Join(rolesErr, portalErr, scopeErr); err != nil {
		return User{}, err
	}
	return User{Issuer: issuer.Issuer, ID: id, Roles: roles, Portal: portal, Scope: scope, Claims: c, Expiry: expiry}, nil
}

func (c claims) scope(paths map[string]string) (map[string][]string, error) {
	scope := make(map[string][]string, len(paths))
	for dimension, path := range paths {
		values, err := c.list(path)
		if err != nil {
			return nil, err
		}
		if len(values) > 0 {
			scope[dimension] = values
		}
	}
	return scope, nil
}

func (c claims) single(path string) (string, error) {
	values, err := c.list(path)
	switch {
	case len(values) == 0:
		return "", err
	case len(values) > 1:
		return "", invalidToken("its claim %q must have one value, and has %d", path, len(values))
	}
	return values[0], nil
}

// list returns the values at a claim path, and none if it is absent or null.
func (c claims) list(path string) ([]string, error) {
	found := lookup(c, path)
	switch {
	case path == "" || len(found) == 0:
		return nil, nil
	case len(found) > 1:
		return nil, invalidToken("more than one of its claims has the path %q", path)
	}
	values, ok := stringsOf(found[0])
	if !ok {
		return nil, invalidToken("its claim %q must be a string, an integer or a list of them", path)
	}
	return values, nil
}

// lookup returns every value that path can mean: each dot in it is either part
// of a name or a step into an object.
func lookup(object map[string]any, path string) (found []any) {
	if value := object[path]; value != nil {
		found = append(found, value)
	}
	for i, char := range path {
		if char != '.' {
			continue
		}
		if inner, ok := object[path[:i]].(map[string]any); ok {
			found = append(found, lookup(inner, path[i+1:])...)
		}
	}
	return found
}

func stringsOf(value any) ([]string, bool) {
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	var values []string
	for _, item := range items {
		text, ok := item.(string)
		if number, isNumber := item.(json.Number); isNumber {
			text, ok = number.String(), !strings.ContainsAny(number.String(), ".eE")
		}
		if !ok {
			return nil, false
		}
		values = append(values, text)
	}
	return values, true
}
