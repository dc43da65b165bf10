package console

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	pb "github.com/postern/postern/proto/postern/v1"
)

const linkLife = 15 * time.Minute

// NewPersonal returns a console for one person on loopback, which acts as the identity behind
// options.Conn. It calls announce with a link that signs a browser in once, and again when a visitor asks for another.
//
// Browsers send a cookie to every port of a host, so the pages are under a random
// path, which only a redeemed link reveals, and the cookie is for that path alone.
func NewPersonal(ctx context.Context, options Options, announce func(link string)) (*Console, error) {
	c := newConsole(ctx, options, "/"+rand.Text()+"/")
	self, err := c.status.GetStatus(ctx, &pb.GetStatusRequest{})
	if err != nil {
		return nil, fmt.Errorf("the sidecar did not say who it is: %w", err)
	}
	l := &links{console: c, name: cmp.Or(self.GetName(), self.GetIdentity().GetSubject()), announce: announce, asked: rate.Sometimes{Interval: 2 * time.Second}}
	c.mux.HandleFunc("GET /enter", l.enter)
	c.mux.HandleFunc("POST /link", l.another)
	l.issue()
	return c, nil
}

// links hands out one-time links. One is valid at a time.
type links struct {
	console  *Console
	name     string
	announce func(string)
	asked    rate.Sometimes

	mu      sync.Mutex
	code    string
	expires time.Time
}

// issue repeats a link that is still valid, so that a stranger who asks cannot spoil it.
func (l *links) issue() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Now().After(l.expires) {
		l.code, l.expires = rand.Text(), time.Now().Add(linkLife).Round(0)
	}
	l.announce(l.console.options.URL.String() + "/enter?code=" + l.code)
}

func (l *links) redeem(code string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !same(code, l.code) || time.Now().After(l.expires) {
		return false
	}
	l.expires = time.Time{}
	return true
}

func (l *links) enter(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet || !l.redeem(r.URL.Query().Get("code")) {
		l.console.showDoor(w, r, http.StatusUnauthorized, door{Notice: "That link has been used, or has expired."})
		return
	}
	l.console.sessions.begin(w, l.name, l.name, "", sessionLife)
	http.Redirect(w, r, l.console.sessions.cookie.Path+"inbox", http.StatusSeeOther)
}

func (l *links) another(w http.ResponseWriter, r *http.Request) {
	l.asked.Do(l.issue)
	l.console.showDoor(w, r, http.StatusOK, door{Notice: "A link has been printed where the console runs."})
}
