package a2a

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
	a2apb "github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"

	"github.com/postern/postern/internal/a2awire"
	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/mcpwire"
)

// maxKeys bounds the keys that are taken from key sets.
const maxKeys = 16

// agent is what calls need of a vetted card.
type agent struct {
	// methods has the method of each operation, and "" for each skill.
	methods      map[string]string
	path, tenant string
	streams      bool
	signers      a2awire.Signers
}

// List fetches and vets the agent's card, and returns its tools.
func (u *Upstream) List(ctx context.Context, c *call.Call) ([]*call.Tool, error) {
	headers, err := u.headers(ctx, c)
	if err != nil {
		return nil, err
	}
	text, err := u.fetchCard(ctx, headers)
	if err != nil {
		return nil, fmt.Errorf("cannot get the Agent Card: %w", err)
	}
	tools, vetted, err := u.vet(ctx, text, headers)
	u.agent.Store(vetted)
	return tools, err
}

func (u *Upstream) vet(ctx context.Context, text []byte, headers call.Headers) ([]*call.Tool, *agent, error) {
	card, err := a2awire.ParseCard(text)
	if err != nil {
		return nil, nil, err
	}
	a := &agent{methods: map[string]string{}, streams: card.GetCapabilities().GetStreaming()}
	a.signers = card.Signers(append(u.publishedKeys(ctx, card, headers), u.Policy.OwnKey())...)
	if err := u.Policy.CheckCard(a.signers); err != nil {
		return nil, nil, err
	}
	if a.path, a.tenant, err = u.findInterface(card); err != nil {
		return nil, nil, err
	}
	tools := card.Tools(len(u.settings.PushURLs) > 0)
	for _, t := range tools {
		a.methods[t.Name] = a2awire.ExtraOf(t).Meta.Role.Method
	}
	return tools, a, nil
}

// findInterface takes no more than a path from the card: its hosts are never dialled.
func (u *Upstream) findInterface(card *a2awire.Card) (path, tenant string, err error) {
	protocol := a2a.TransportProtocolJSONRPC
	if u.settings.Binding == config.BindingGRPC {
		protocol = a2a.TransportProtocolGRPC
	}
	i := slices.IndexFunc(card.GetSupportedInterfaces(), func(i *a2apb.AgentInterface) bool {
		return i.GetProtocolBinding() == string(protocol) && a2awire.Version1(i.GetProtocolVersion())
	})
	if i < 0 {
		return "", "", fmt.Errorf("the Agent Card has no %s interface for A2A 1.0; check the upstream's binding", protocol)
	}
	found := card.GetSupportedInterfaces()[i]
	return pathOf(found.GetUrl()), found.GetTenant(), nil
}

func pathOf(address string) string {
	if parsed, err := url.Parse(address); err == nil && strings.HasPrefix(parsed.Path, "/") {
		return parsed.Path
	}
	return "/"
}

// cardURLs returns the places where the card may be, the likeliest first. An
// agent that speaks only gRPC has none.
func (u *Upstream) cardURLs() []*url.URL {
	if given, err := url.Parse(u.settings.Card); err == nil && u.settings.Card != "" {
		return []*url.URL{given}
	}
	if u.settings.Binding == config.BindingGRPC {
		return nil
	}
	below := at(u.address, strings.TrimSuffix(u.address.Path, "/")+a2awire.CardPath)
	return slices.CompactFunc([]*url.URL{below, at(u.address, a2awire.CardPath)}, func(a, b *url.URL) bool { return a.Path == b.Path })
}

func at(server *url.URL, path string) *url.URL {
	return &url.URL{Scheme: server.Scheme, Host: server.Host, Path: path}
}

func (u *Upstream) fetchCard(ctx context.Context, headers call.Headers) (text []byte, err error) {
	places := u.cardURLs()
	for _, place := range places {
		if text, err = u.get(ctx, place, headers); err == nil {
			break
		}
	}
	if places != nil {
		return text, err
	}
	keep := func(card []byte) error { text = card; return nil }
	if err := u.binding.exchange(ctx, request{method: a2awire.GetCard, headers: headers}, keep); err != nil {
		return nil, fmt.Errorf("%s: %w; if the agent serves its card over HTTP, give the URL as the upstream's card", a2awire.GetCard, err)
	}
	return text, nil
}

func (u *Upstream) get(ctx context.Context, place *url.URL, headers call.Headers) ([]byte, error) {
	if place.Hostname() != u.address.Hostname() || place.Scheme != u.address.Scheme {
		headers = nil // the credentials are for the agent
	}
	resp, err := u.web.Do(ctx, http.MethodGet, place, httpHeader(headers), nil)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: HTTP %d", place.Path, resp.StatusCode)
	}
	return mcpwire.ReadBody(resp.Body, resp.ContentLength)
}

// publishedKeys reads the key sets that the signatures name, by their paths,
// from the server of the card. One that cannot be read proves nothing.
func (u *Upstream) publishedKeys(ctx context.Context, card *a2awire.Card, headers call.Headers) (keys []jose.JSONWebKey) {
	places := u.cardURLs()
	if places == nil {
		return nil
	}
	for _, address := range card.KeySetURLs() {
		var set jose.JSONWebKeySet
		if text, err := u.get(ctx, at(places[0], pathOf(address)), headers); err == nil && json.Unmarshal(text, &set) == nil {
			keys = append(keys, set.Keys...)
		}
	}
	return keys[:min(len(keys), maxKeys)]
}
