package console

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	sessionLife = 8 * time.Hour
	maxSessions = 4096
	// One person's share. Everyone's requests go to a service over one connection, which has only so many streams.
	maxSessionsEach, maxRequestsEach = 16, 32
)

// session is one signed-in browser. It lives only in memory.
type session struct {
	// Name is whom the page says that it acts as, and CSRF is in each of its forms.
	Name, CSRF string
	// person is the user's subject, and requests has a slot for each one under way in any of their sessions.
	person   string
	requests chan struct{}
	// token is the user's, and empty only where the console acts as itself.
	token string
	// expires is by the wall clock, which goes on while a laptop sleeps.
	expires time.Time
	ctx     context.Context
	end     context.CancelFunc
}

type sessions struct {
	ctx    context.Context
	cookie http.Cookie
	open   *lru.Cache[[sha256.Size]byte, *session]
	// adding is held while a person's sessions are counted.
	adding sync.Mutex
}

func newSessions(ctx context.Context, path string, secure bool) *sessions {
	s := &sessions{ctx: ctx, cookie: http.Cookie{Name: "postern", Path: path, Secure: secure, HttpOnly: true, SameSite: http.SameSiteLaxMode}}
	if secure {
		s.cookie.Name = "__Host-postern"
	}
	s.open, _ = lru.NewWithEvict(maxSessions, func(_ [sha256.Size]byte, ended *session) { ended.end() }) // the size is positive
	return s
}

// begin signs a browser in, for at most sessionLife.
func (s *sessions) begin(w http.ResponseWriter, person, name, token string, life time.Duration) {
	begun := &session{Name: name, CSRF: rand.Text(), person: person, token: token, expires: time.Now().Add(min(life, sessionLife)).Round(0)}
	begun.ctx, begun.end = context.WithDeadline(s.ctx, begun.expires)
	cookie := s.cookie
	cookie.Value = rand.Text()
	s.add(sha256.Sum256([]byte(cookie.Value)), begun)
	http.SetCookie(w, &cookie)
}

// add makes room among the person's own sessions, so that signing in over and over signs nobody else out.
func (s *sessions) add(key [sha256.Size]byte, begun *session) {
	s.adding.Lock()
	defer s.adding.Unlock()
	begun.requests = make(chan struct{}, maxRequestsEach)
	own := 1
	for _, known := range slices.Backward(s.open.Keys()) {
		if other, ok := s.open.Peek(known); ok && other.person == begun.person {
			begun.requests = other.requests
			if own++; own > maxSessionsEach {
				s.open.Remove(known)
			}
		}
	}
	s.open.Add(key, begun)
	context.AfterFunc(begun.ctx, func() { s.open.Remove(key) })
}

// of tries every cookie of the name, since a page on another port can add one.
func (s *sessions) of(r *http.Request) *session {
	for _, cookie := range r.CookiesNamed(s.cookie.Name) {
		if found, ok := s.open.Get(sha256.Sum256([]byte(cookie.Value))); ok && found.ctx.Err() == nil && time.Now().Before(found.expires) {
			return found
		}
	}
	return nil
}

func same(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

// signedIn serves a visit to those who have a session and, to change anything, its form token.
func (c *Console) signedIn(serve func(*visit) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := &visit{console: c, w: w, r: r, ctx: r.Context(), session: c.sessions.of(r)}
		switch {
		case v.session == nil:
			c.askToSignIn(w, r)
		case r.ParseForm() != nil:
			v.fail(mistake(http.StatusBadRequest, "The request is malformed, or over 64 KiB. Go back and shorten it."))
		case r.Method == http.MethodPost && !same(r.PostForm.Get("csrf"), v.CSRF):
			v.fail(mistake(http.StatusForbidden, "That form is not from this session, so nothing was done. Reload the page and try again."))
		default:
			v.fail(v.withinShare(serve))
		}
	}
}

func (v *visit) withinShare(serve func(*visit) error) error {
	select {
	case v.requests <- struct{}{}:
		defer func() { <-v.requests }()
		return serve(v)
	default:
		return mistake(http.StatusTooManyRequests, "You have %d requests under way, so nothing was done. Close some pages and try again.", maxRequestsEach)
	}
}

func (c *Console) signOut(v *visit) error {
	v.end()
	cookie := c.sessions.cookie
	cookie.MaxAge = -1
	http.SetCookie(v.w, &cookie)
	return v.redirect("/", nil)
}

// door is the page for those who are not signed in.
type door struct {
	Team bool
	// Next is the page to come back to.
	Next, Notice string
}

func (c *Console) askToSignIn(w http.ResponseWriter, r *http.Request) {
	d := door{}
	if r.Method == http.MethodGet {
		d.Next = r.URL.RequestURI()
	} else {
		d.Notice = "You are not signed in, so nothing was done."
	}
	c.showDoor(w, r, http.StatusUnauthorized, d)
}

func (c *Console) showDoor(w http.ResponseWriter, r *http.Request, code int, d door) {
	if d.Team = c.team; !c.team {
		d.Next = ""
	}
	v := &visit{console: c, w: w, r: r, ctx: r.Context()}
	v.fail(v.render(code, "door", frame{Title: "Sign in", Page: d}))
}
