// Package credential makes the headers that a sidecar adds for a tool server,
// and keeps their values from everyone else.
package credential

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/config"
)

// JWTSource gives the sidecar's JWT-SVID for an audience.
type JWTSource interface {
	JWT(ctx context.Context, audience string) (string, error)
}

// Set is the credentials of one upstream. It is safe for concurrent use.
type Set struct {
	log        *zap.Logger
	vault      *vault
	lines      *vault // of secrets that have several; only the log needs them
	hasSecrets bool
	headers    []header
}

// source gives a header's value for a call, or "" if the call gets none.
type source func(context.Context, *call.Call) (string, error)

type header struct {
	name, prefix string
	value        source
}

// New prepares an upstream's credentials. Nothing is read or fetched until it is needed.
func New(upstream config.Upstream, jwts JWTSource, log *zap.Logger) *Set {
	s := &Set{log: log, vault: newVault(), lines: newVault()}
	for name, h := range upstream.Headers {
		s.headers = append(s.headers, header{name, h.Prefix, s.source(name, h, jwts)})
	}
	for name, value := range upstream.Env {
		s.keepIfSecret(name, value)
	}
	s.keepFromURL(cmp.Or(upstream.MCP, upstream.A2A))
	s.keepFromURL(upstream.Card)
	s.log = s.Logger(log)
	return s
}

func (s *Set) source(name string, h config.Header, jwts JWTSource) source {
	switch {
	case h.File != "":
		file := s.newFile(h.File)
		return s.rotating(name, func(context.Context, *call.Call) (string, error) { return file.read() })
	case h.JWTSVID != "":
		return s.rotating(name, func(ctx context.Context, _ *call.Call) (string, error) { return jwts.JWT(ctx, h.JWTSVID) })
	case h.TokenExchange != nil:
		return s.rotating(name, s.newExchanger(h.TokenExchange).token)
	case h.Env != "":
		h.Value = strings.TrimSpace(os.Getenv(h.Env))
		s.keep(name, h.Value)
	default:
		s.keepIfSecret(name, h.Value)
	}
	return func(context.Context, *call.Call) (string, error) { return h.Value, nil }
}

// rotating has the vault learn each value of a source before it is sent.
func (s *Set) rotating(name string, get source) source {
	s.hasSecrets = true
	return func(ctx context.Context, c *call.Call) (string, error) {
		value, err := get(ctx, c)
		for _, secret := range secretsIn(name, value) {
			s.vault.use(secret)
		}
		return value, err
	}
}

func (s *Set) keep(name, value string) {
	s.hasSecrets = true
	for _, secret := range secretsIn(name, value) {
		s.vault.keep(secret)
	}
	s.keepLines(value)
}

// minGuessed is the least length of a value that is taken for a secret without
// being declared one. Removing shorter ones would spoil ordinary results.
const minGuessed = 8

var secretEndings = []string{
	"key", "token", "secret", "password", "passwd", "_pass", "_pat", "auth", "authorization", "cookie", "credential", "credentials",
}

// keepIfSecret judges a literal, which may as well be a version or a path.
func (s *Set) keepIfSecret(name, value string) {
	s.keepIfNamedSo(name, value)
	s.keepFromURL(value)
}

func (s *Set) keepIfNamedSo(name, value string) {
	name = strings.ToLower(name)
	if len(value) >= minGuessed && slices.ContainsFunc(secretEndings, func(e string) bool { return strings.HasSuffix(name, e) }) {
		s.keep(name, value)
	}
}

// keepFromURL keeps a URL's password, and the keys that hosted servers take in its query.
func (s *Set) keepFromURL(address string) {
	u, err := url.Parse(address)
	if err != nil {
		return
	}
	if password, _ := u.User.Password(); password != "" {
		s.keep("password", ":"+password+"@")
		s.keepIfNamedSo("password", password)
	}
	for name, values := range u.Query() {
		for _, value := range values {
			s.keepIfNamedSo(name, value)
		}
	}
}

// secretsIn returns the parts of a header's value that are enough to use it.
func secretsIn(name, value string) []string {
	if value == "" {
		return nil
	}
	secrets := []string{value}
	if scheme, token, ok := strings.Cut(value, " "); ok && (name == "authorization" || strings.EqualFold(scheme, "bearer")) {
		secrets = []string{token}
	}
	if name == "authorization" {
		if pair, err := base64.StdEncoding.DecodeString(secrets[0]); err == nil {
			if _, password, _ := strings.Cut(string(pair), ":"); len(password) >= minGuessed {
				secrets = append(secrets, password)
			}
		}
	}
	if name == "cookie" {
		cookies, _ := http.ParseCookie(value) // what is not a list of cookies is one secret
		for _, cookie := range cookies {
			if len(cookie.Value) >= minGuessed {
				secrets = append(secrets, cookie.Value)
			}
		}
	}
	return secrets
}

// Headers returns the headers to add to a request for c, which replace any of
// the same name. A call with no user, such as a listing, gets no exchanged
// token. Its errors are a *call.Failure with NotSent.
func (s *Set) Headers(ctx context.Context, c *call.Call) (call.Headers, error) {
	if len(s.headers) == 0 {
		return nil, nil
	}
	headers := make(call.Headers, len(s.headers))
	for _, h := range s.headers {
		value, err := h.value(ctx, c)
		if err == nil && strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }) {
			err = errors.New("the value has a line break, or a character that is not printable ASCII")
		}
		switch {
		case err != nil:
			return nil, s.failure(ctx, h.name, err)
		case value != "":
			headers[h.name] = []string{h.prefix + value}
		default:
			headers[h.name] = nil // a caller's header of that name must not stand in for it
		}
	}
	return headers, nil
}

// failure logs the cause, which may name files and hosts, and tells the caller less.
func (s *Set) failure(ctx context.Context, name string, err error) *call.Failure {
	if ctx.Err() != nil {
		f := *call.AsFailure(ctx.Err())
		f.NotSent = true
		return &f
	}
	if f, ok := errors.AsType[*call.Failure](err); ok {
		return f
	}
	s.log.Warn("a credential for a tool server is unavailable", zap.String("header", name), zap.Error(err))
	return call.Unsentf("the service's sidecar has no credential for its tool server; its log has the cause")
}
