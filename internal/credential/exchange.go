package credential

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/singleflight"
	"google.golang.org/grpc/codes"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/config"
)

const (
	maxUsers        = 2048
	exchangeTimeout = 10 * time.Second
	// unstatedLife is how long a token that comes with no expires_in is used.
	unstatedLife = time.Minute
	// A token is renewed this early, or at half its life if that is later.
	renewBefore = 30 * time.Second

	grantType       = "urn:ietf:params:oauth:grant-type:token-exchange"
	accessTokenType = "urn:ietf:params:oauth:token-type:access_token"
)

// exchanger trades a user's token for one that is meant for the tool server (RFC 8693).
type exchanger struct {
	*config.TokenExchange
	secret *file
	client *http.Client
	// tokens is keyed by a hash of the user's token, since two tokens of one
	// user may carry different authority.
	tokens   *lru.Cache[[sha256.Size]byte, exchanged]
	fetching singleflight.Group
}

type exchanged struct {
	token   string
	renewAt time.Time
}

func (s *Set) newExchanger(settings *config.TokenExchange) *exchanger {
	e := &exchanger{TokenExchange: settings, client: &http.Client{
		Timeout: exchangeTimeout,
		// A redirect would send the user's token somewhere that nobody configured.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if settings.ClientSecretFile != "" {
		e.secret = s.newFile(settings.ClientSecretFile)
	}
	e.tokens, _ = lru.New[[sha256.Size]byte, exchanged](maxUsers) // fails only for a size below one
	return e
}

func (e *exchanger) token(ctx context.Context, c *call.Call) (string, error) {
	switch {
	case c.Verified == nil || c.Verified.UserID == "":
		return "", nil
	case c.UserToken == "":
		return "", unauthenticated("this tool server must see the end user, and the call has no user token to exchange")
	}
	key, userToken := sha256.Sum256([]byte(c.UserToken)), c.UserToken
	if cached, ok := e.tokens.Get(key); ok && time.Now().Before(cached.renewAt) {
		return cached.token, nil
	}
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case fetched := <-e.fetching.DoChan(string(key[:]), func() (any, error) { return e.renew(key, userToken) }):
		token, _ := fetched.Val.(string)
		return token, fetched.Err
	}
}

// renew is shared by all the calls that wait for it, so none of them can cancel it.
func (e *exchanger) renew(key [sha256.Size]byte, userToken string) (string, error) {
	if cached, ok := e.tokens.Get(key); ok && time.Now().Before(cached.renewAt) {
		return cached.token, nil
	}
	request, err := e.request(userToken)
	if err != nil {
		return "", err
	}
	token, err := request.Token(context.WithValue(context.Background(), oauth2.HTTPClient, e.client))
	if err != nil {
		return "", explain(err)
	}
	if token.AccessToken == userToken {
		return "", errors.New("the token endpoint gave the user's own token back, which is never sent to a tool server")
	}
	life := unstatedLife
	if !token.Expiry.IsZero() {
		life = time.Until(token.Expiry)
	}
	e.tokens.Add(key, exchanged{token.AccessToken, time.Now().Add(max(life/2, life-renewBefore))})
	return token.AccessToken, nil
}

func (e *exchanger) request(userToken string) (request *clientcredentials.Config, err error) {
	request = &clientcredentials.Config{
		TokenURL: e.URL, ClientID: e.ClientID, Scopes: strings.Fields(e.Scope), AuthStyle: oauth2.AuthStyleInParams,
		EndpointParams: url.Values{
			"grant_type": {grantType}, "subject_token": {userToken},
			"subject_token_type": {accessTokenType}, "requested_token_type": {accessTokenType},
		},
	}
	if e.Audience != "" {
		request.EndpointParams.Set("audience", e.Audience)
	}
	if e.secret != nil {
		request.AuthStyle = oauth2.AuthStyleInHeader
		request.ClientSecret, err = e.secret.read()
	}
	return request, err
}

// The standard errors that blame the user's token, and those that blame the settings.
var (
	userErrors   = []string{"invalid_grant", "invalid_request", "access_denied"}
	clientErrors = []string{"invalid_client", "unauthorized_client", "unsupported_grant_type", "invalid_scope", "invalid_target"}
)

// explain repeats nothing of the endpoint's answer but a standard error code,
// since the answer may quote the request.
func explain(err error) error {
	if unreachable, ok := errors.AsType[*url.Error](err); ok {
		return unreachable
	}
	refusal, ok := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case !ok:
		return errors.New("the token endpoint's answer has no access_token")
	case slices.Contains(userErrors, refusal.ErrorCode):
		return unauthenticated("the identity provider would not exchange the user's token (" + refusal.ErrorCode + ")")
	case slices.Contains(clientErrors, refusal.ErrorCode):
		return fmt.Errorf("the token endpoint answered %s; check the settings of token_exchange", refusal.ErrorCode)
	}
	return fmt.Errorf("the token endpoint answered HTTP %d", refusal.Response.StatusCode)
}

func unauthenticated(message string) error {
	return &call.Failure{Code: codes.Unauthenticated, Message: message, NotSent: true}
}
