package gate

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"go.uber.org/zap"

	"github.com/postern/postern/internal/call"
	"github.com/postern/postern/pkg/authn"
	"github.com/postern/postern/pkg/policy"
)

// view is what the inbound gate derives from one policy and one list of tools.
type view struct {
	policy       *policy.Policy
	toolsVersion string
	// catalog has no name while the registry has none for this sidecar.
	catalog *call.Catalog
	// users is nil, and usersErr says why, if the policy's issuers cannot be used.
	users    *authn.Users
	usersErr error
}

func (g *Inbound) view(p *policy.Policy) *view {
	tools, version := g.service.Tools.Tools()
	current := func(v *view) bool { return v != nil && v.policy == p && v.toolsVersion == version }
	if v := g.latest.Load(); current(v) {
		return v
	}
	g.deriving.Lock()
	defer g.deriving.Unlock()
	last := g.latest.Load()
	if current(last) {
		return last
	}
	v := &view{policy: p, toolsVersion: version, catalog: g.catalog(p, tools, version)}
	if g.service.Named != nil && v.catalog.Name != "" {
		g.service.Named(v.catalog.Name)
	}
	if last != nil && last.users != nil {
		v.users, v.usersErr = last.users.Reconfigure(g.issuers(p))
	} else {
		v.users, v.usersErr = authn.NewUsers(g.issuers(p), g.Log)
	}
	if v.usersErr != nil {
		g.Log.Error("no user token can be verified under this policy", zap.Error(v.usersErr))
	}
	g.latest.Store(v)
	return v
}

func (g *Inbound) catalog(p *policy.Policy, tools []*call.Tool, version string) *call.Catalog {
	name, endpoint := "", g.service.Endpoint
	if own := p.EntryFor(g.Identity.Self().Subject()); own != nil && own.IsService() {
		name, endpoint = own.Name, cmp.Or(endpoint, own.Origins[0].String())
	}
	named := make([]*call.Tool, len(tools))
	for i, t := range tools {
		named[i] = &call.Tool{Service: name, Definition: t.Definition, Method: t.Method, ReadOnly: p.Settings(name, t.Name).ReadOnly}
	}
	return call.NewCatalog(name, endpoint, version+" "+p.Hash(), named, g.service.Headers)
}

// issuers leaves out one that cannot work, so that the users of the others are still served.
func (g *Inbound) issuers(p *policy.Policy) []authn.Issuer {
	var issuers []authn.Issuer
	for _, i := range p.UserIssuers() {
		keys := i.JWKS
		if keys != "" && !strings.Contains(keys, "://") && !filepath.IsAbs(keys) {
			keys = filepath.Join(filepath.Dir(i.File), keys)
		}
		issuer := authn.Issuer{
			Issuer: i.Issuer, Audience: i.Audience, JWKS: cmp.Or(g.service.JWKS[i.Issuer], keys),
			RolesClaim: i.RolesClaim, PortalClaim: i.PortalClaim, ScopeClaims: i.ScopeClaims,
		}
		if err := issuer.Validate(); err != nil {
			g.Log.Error("no user of this issuer can be verified", zap.String("file", i.File), zap.Int("line", i.Line), zap.Error(err))
			continue
		}
		issuers = append(issuers, issuer)
	}
	return issuers
}

func (v *view) verify(ctx context.Context, token, audience string) (*policy.User, error) {
	if v.users == nil {
		return nil, v.usersErr
	}
	u, err := v.users.Verify(ctx, token, audience)
	if err != nil {
		return nil, err
	}
	return &policy.User{Issuer: u.Issuer, ID: u.ID, Roles: u.Roles, Portal: u.Portal, Scope: u.Scope, Claims: u.Claims, Expires: u.Expiry}, nil
}

// VerifyUser returns the user whom token names, by the issuers of the policy in
// force. An audience, if given, takes the place of the issuer's own.
func (g *Inbound) VerifyUser(ctx context.Context, token, audience string) (*policy.User, error) {
	return g.view(g.Policy()).verify(ctx, token, audience)
}
