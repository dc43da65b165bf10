package config

import (
	"errors"
	"net/url"
	"strings"
)

// Store says where approvals, idempotency keys and contracts are kept. The zero value is the
// embedded store. Printing or logging one never shows a password.
type Store struct{ postgres *url.URL }

// Postgres returns the connection URL, password included, or "" for the embedded store.
func (s Store) Postgres() string {
	if s.postgres == nil {
		return ""
	}
	return s.postgres.String()
}

// String returns "embedded", or the URL without its user info and query.
func (s Store) String() string {
	if s.postgres == nil {
		return "embedded"
	}
	return (&url.URL{Scheme: s.postgres.Scheme, Host: s.postgres.Host, Path: s.postgres.Path}).String()
}

// MarshalText returns what String does.
func (s Store) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads "embedded" or a PostgreSQL URL. Its errors never quote the text.
func (s *Store) UnmarshalText(text []byte) error {
	if string(text) == "embedded" {
		*s = Store{}
		return nil
	}
	parsed, err := url.Parse(string(text))
	switch {
	case err != nil || spillsPassword(parsed):
		return errors.New("the URL is malformed; write postgres://USER:PASSWORD@HOST/DATABASE, and percent-encode any of @/?#% in the password")
	case parsed.Scheme != "postgres" && parsed.Scheme != "postgresql" || parsed.Opaque != "":
		return errors.New("this is not a kind of store; write embedded, or postgres://USER:PASSWORD@HOST/DATABASE")
	}
	s.postgres = parsed
	return nil
}

// spillsPassword reports whether an unescaped / ? or # in a password has ended the authority early,
// so that its pieces would pass for a port and a path, and be printed.
func spillsPassword(u *url.URL) bool {
	return u.Fragment != "" || strings.Contains(u.EscapedPath(), "@") ||
		u.Path == "" && u.User == nil && u.Port() != "" && strings.Contains(u.RawQuery, "@")
}
