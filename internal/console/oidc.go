package console

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
)

// Provider is the OpenID provider at which a team signs in.
type Provider struct {
	Issuer string
	// ClientID is the audience of its ID tokens, and so the console's relays_approvals. A public client has no secret.
	ClientID, ClientSecret string
	// Scopes are asked for besides openid.
	Scopes []string
}

const (
	loginCookie = "__Host-postern-login"
	loginLife   = 10 * time.Minute
)

// NewTeam returns a console at an https URL whose users sign in with the code flow
// and PKCE. It relays each one's ID token, and never acts as itself.
func NewTeam(ctx context.Context, options Options, p Provider) (*Console, error) {
	client := &http.Client{Timeout: 15 * time.Second}
	provider, err := oidc.NewProvider(oidc.ClientContext(ctx, client), p.Issuer)
	if err != nil {
		return nil, fmt.Errorf("cannot discover the OpenID provider %s: %w", p.Issuer, err)
	}
	c := newConsole(ctx, options, "/")
	c.team = true
	l := &login{console: c, client: client, verifier: provider.Verifier(&oidc.Config{ClientID: p.ClientID}), config: oauth2.Config{
		ClientID: p.ClientID, ClientSecret: p.ClientSecret, Endpoint: provider.Endpoint(),
		RedirectURL: options.URL.String() + "/callback", Scopes: append([]string{oidc.ScopeOpenID}, p.Scopes...),
	}}
	if p.ClientSecret == "" {
		l.config.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	c.mux.HandleFunc("GET /login", l.begin)
	c.mux.HandleFunc("GET /callback", l.finish)
	return c, nil
}

// login keeps an attempt's secrets in the browser, so that strangers cost the console no memory.
type login struct {
	console  *Console
	client   *http.Client
	config   oauth2.Config
	verifier *oidc.IDTokenVerifier
}

func setAttempt(w http.ResponseWriter, attempt url.Values, maxAge int) {
	http.SetCookie(w, &http.Cookie{
		Name: loginCookie, Value: attempt.Encode(), Path: "/", MaxAge: maxAge, Secure: true, HttpOnly: true, SameSite: http.SameSiteLaxMode,
	})
}

func (l *login) begin(w http.ResponseWriter, r *http.Request) {
	state, nonce, verifier := rand.Text(), rand.Text(), oauth2.GenerateVerifier()
	setAttempt(w, url.Values{"state": {state}, "nonce": {nonce}, "verifier": {verifier}, "next": {ownPage(r.URL.Query().Get("next"))}}, int(loginLife.Seconds()))
	http.Redirect(w, r, l.config.AuthCodeURL(state, oidc.Nonce(nonce), oauth2.S256ChallengeOption(verifier)), http.StatusSeeOther)
}

// ownPage keeps a link to the sign-in from leading anywhere but to a page of the console.
func ownPage(next string) string {
	if regexp.MustCompile(`^/(inbox|remembered|activity|call|access|contracts)(\?[!-~]{0,1000})?$`).MatchString(next) {
		return next
	}
	return "/inbox"
}

func (l *login) finish(w http.ResponseWriter, r *http.Request) {
	var attempt url.Values
	if cookie, err := r.Cookie(loginCookie); err == nil {
		attempt, _ = url.ParseQuery(cookie.Value) // a damaged one has no state
	}
	setAttempt(w, nil, -1)
	token, raw, err := l.exchange(oidc.ClientContext(r.Context(), l.client), attempt, r.URL.Query())
	if err != nil {
		l.console.showDoor(w, r, http.StatusUnauthorized, door{Notice: "Signing in failed: " + err.Error() + "."})
		return
	}
	var names struct{ Name, Email string }
	_ = token.Claims(&names) // they are only for show
	l.console.sessions.begin(w, token.Subject, cmp.Or(names.Name, names.Email, token.Subject), raw, time.Until(token.Expiry))
	http.Redirect(w, r, ownPage(attempt.Get("next")), http.StatusSeeOther)
}

func (l *login) exchange(ctx context.Context, attempt, answer url.Values) (*oidc.IDToken, string, error) {
	if state := attempt.Get("state"); state == "" || !same(state, answer.Get("state")) {
		return nil, "", errors.New("it was not begun in this browser, or took too long")
	}
	if refusal := answer.Get("error"); refusal != "" {
		return nil, "", fmt.Errorf("the provider said %s", cmp.Or(answer.Get("error_description"), refusal))
	}
	tokens, err := l.config.Exchange(ctx, answer.Get("code"), oauth2.VerifierOption(attempt.Get("verifier")))
	if refusal, refused := errors.AsType[*oauth2.RetrieveError](err); refused {
		return nil, "", fmt.Errorf("the provider refused the code (%s)", cmp.Or(refusal.ErrorCode, refusal.Response.Status))
	} else if err != nil {
		return nil, "", errors.New("the provider gave no usable answer")
	}
	raw, _ := tokens.Extra("id_token").(string)
	token, err := l.verifier.Verify(ctx, raw)
	if err == nil && !same(token.Nonce, attempt.Get("nonce")) {
		err = errors.New("the ID token is from another sign-in")
	}
	return token, raw, err
}
