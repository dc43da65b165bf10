package policy

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"github.com/postern/postern/internal/yamlfile"
)

// role is what one role allows and forbids.
type role struct {
	name                               string
	can, cannot, byContract, delegates patternSet
}

func (c *compiler) compileRole(e yamlfile.Entry[roleSpec]) {
	c.define("role", e.Key, e.Pos)
	if e.Key == UserApprover {
		c.fail(e.Pos, "the role name %q is reserved for the user for whom a call is made; choose another", e.Key)
	}
	set := func(patterns []word) patternSet { return newPatternSet(mapped(patterns, c.pattern)) }
	c.policy.roles[e.Key] = &role{
		name: e.Key, can: set(e.Value.Can), cannot: set(e.Value.Cannot),
		byContract: set(e.Value.ByContract), delegates: set(e.Value.Delegates),
	}
}

// roleNames checks that roles are defined. It keeps nil and empty apart.
func (c *compiler) roleNames(names []word) []string {
	for _, name := range names {
		if c.policy.roles[name.Value] == nil {
			unknown(c, "role", name, c.policy.roles)
		}
	}
	return yamlfile.Values(names)
}

// appendRoles appends the roles of those names. A user's token may name roles that the policy does not.
func (p *Policy) appendRoles(roles []*role, names []string) []*role {
	for _, name := range names {
		if r := p.roles[name]; r != nil {
			roles = append(roles, r)
		}
	}
	return roles
}

func (c *compiler) compileDimension(e yamlfile.Entry[dimensionSpec]) {
	c.define("dimension", e.Key, e.Pos)
	kind := e.Value.Kind
	d := Dimension{Name: e.Key, IsPath: kind.Value == "path", Exclusive: e.Value.Exclusive}
	if kind.IsSet() && kind.Value != "exact" && !d.IsPath {
		c.fail(kind.Pos, "unknown kind %q; use exact or path", kind.Value)
	}
	for _, glob := range e.Value.Except {
		d.except = append(d.except, c.exceptGlobs(d, glob)...)
	}
	c.policy.dimensions[e.Key] = d
}

// exceptGlobs returns the globs for one exception. Excepting a directory excepts all that is in it.
func (c *compiler) exceptGlobs(d Dimension, text word) []string {
	glob := folded(text.Value)
	if glob == "" || !doublestar.ValidatePattern(glob) {
		c.fail(text.Pos, "%q is not a glob; write something like **/.env or secrets/**", text.Value)
	}
	if !d.IsPath {
		return []string{glob}
	}
	glob = path.Clean(glob)
	return []string{glob, path.Join(glob, "**")}
}

func (c *compiler) compileIssuer(s issuerSpec) {
	c.define("user issuer", s.Issuer+" for "+s.Audience, s.Pos)
	if s.Issuer == "" || s.Audience == "" {
		c.fail(s.Pos, "issuer and audience must not be empty")
	}
	c.policy.issuers = append(c.policy.issuers, UserIssuer{
		Issuer: s.Issuer, Audience: s.Audience, JWKS: s.JWKS, File: s.Pos.File, Line: s.Pos.Line,
		RolesClaim: s.Claims.Roles, PortalClaim: s.Claims.Portal, ScopeClaims: s.Claims.Scope,
	})
}

func (c *compiler) compileEntry(e yamlfile.Entry[entrySpec]) {
	c.define("registry entry", e.Key, e.Pos)
	if !isRegistryName(e.Key) {
		c.fail(e.Pos, "%q is not a registry name; use letters, digits, '.', '-' and single '_' between them", e.Key)
	}
	entry := &Entry{Name: e.Key, Enabled: e.Value.Enabled == nil || *e.Value.Enabled}
	c.policy.entries[e.Key] = entry
	c.compileService(entry, &e.Value, e.Pos)
	c.compileSubjects(entry, e.Value.Subject, e.Pos)
	c.compileCaller(entry, &e.Value)
	c.compileIntents(entry, &e.Value)
}

// isRegistryName keeps out what would make service/tool or service__tool ambiguous.
func isRegistryName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
	return strings.Trim(name, ".") != "" && strings.Trim(name, allowed) == "" && !strings.Contains(name+"_", "__")
}

func (c *compiler) compileSubjects(entry *Entry, subjects []word, at yamlfile.Pos) {
	if len(subjects) == 0 {
		c.fail(at, "%s has no subject; give its SPIFFE ID", entry.Name)
	}
	entry.Subjects = yamlfile.Values(subjects)
	for _, subject := range subjects {
		c.define("subject", subject.Value, subject.Pos)
		id, isPrefix := strings.CutSuffix(subject.Value, "/*")
		switch _, err := spiffeid.FromString(id); {
		case err != nil:
			c.fail(subject.Pos, "%q is not a SPIFFE ID: %w; write spiffe://trust-domain/path", subject.Value, err)
		case isPrefix && entry.IsService():
			c.fail(subject.Pos, "a service's subject cannot end in /*; list each SPIFFE ID that may serve %s", entry.Name)
		case isPrefix:
			c.policy.bySubjectPrefix[id] = entry
		default:
			c.policy.bySubject[id] = entry
		}
	}
}

func (c *compiler) compileService(entry *Entry, s *entrySpec, at yamlfile.Pos) {
	if len(s.Origin) == 0 {
		if s.Origin != nil || s.Grants != nil || s.Auditors != nil || s.CardKeys != nil {
			c.fail(at, "%s has no origin, which a service needs; add origin: https://host:port", entry.Name)
		}
		return
	}
	entry.Origins = mapped(s.Origin, c.origin)
	entry.Grants = mapped(s.Grants, func(grant word) string { return c.grant(entry.Name, grant) })
	entry.grants = newPatternSet(entry.Grants)
	entry.Auditors = c.roleNames(s.Auditors)
	entry.CardKeys = mapped(s.CardKeys, c.hash)
	c.policy.services = append(c.policy.services, entry)
}

func (c *compiler) grant(service string, grant word) string {
	c.policy.defined[definedName{"grant", service + "/" + grant.Value}] = grant.Pos
	if err := CheckPattern(service + "/" + grant.Value); err != nil {
		c.fail(grant.Pos, "%q is not a grant; write a tool's bare name, or a prefix that ends in *", grant.Value)
	}
	return grant.Value
}

func (c *compiler) compileCaller(entry *Entry, s *entrySpec) {
	entry.Roles = c.roleNames(s.Roles)
	entry.roles = c.policy.appendRoles(nil, entry.Roles)
	entry.Scope = c.scope(s.Scope)
	entry.ReadOnly, entry.DontAsk = s.ReadOnly, s.DontAsk
	entry.RelaysApprovals = s.RelaysApprovals.Value
	if s.ActsFor != nil {
		entry.ActsFor = &ActsFor{Roles: c.roleNames(s.ActsFor.Roles), Portals: s.ActsFor.Portals}
	}
	if relays := s.RelaysApprovals; relays.IsSet() {
		c.checkRelay(entry, relays)
	}
}

// checkRelay keeps a token that an agent holds from also serving to approve that agent's calls.
func (c *compiler) checkRelay(entry *Entry, audience word) {
	switch {
	case entry.ActsFor != nil:
		c.fail(audience.Pos, "%s has both acts_for and relays_approvals, so it could approve its own calls; use two workloads", entry.Name)
	case audience.Value == "":
		c.fail(audience.Pos, "relays_approvals is empty; give the audience of the tokens that approvers log in with")
	}
}

func (c *compiler) scope(spec yamlfile.Map[yamlfile.List[word]]) Scope {
	if len(spec) == 0 {
		return nil
	}
	scope := make(Scope, len(spec))
	for _, e := range spec {
		d := c.policy.Dimension(e.Key)
		for _, text := range e.Value {
			if _, err := d.Clean(text.Value); err != nil && text.Value != Everything {
				c.fail(text.Pos, "%s cannot be in the scope of %s: %w", quoted(text.Value), e.Key, err)
			}
		}
		scope[e.Key] = slices.Clip(d.set(yamlfile.Values(e.Value)))
	}
	return scope
}

func (c *compiler) compileIntents(entry *Entry, s *entrySpec) {
	if s.Intents != nil {
		entry.Intents = make(map[string][]string, len(s.Intents))
	}
	for _, intent := range s.Intents {
		entry.Intents[intent.Key] = mapped(intent.Value, c.pattern)
	}
	least := s.MinConfidence
	entry.MinConfidence = least.Value
	if least.IsSet() && s.Intents == nil {
		c.fail(least.Pos, "min_confidence has no effect without intents; add them or remove it")
	}
	if !isConfidence(least.Value) {
		c.fail(least.Pos, "min_confidence is %v; it must be between 0 and 1", least.Value)
	}
}

func isConfidence(f float64) bool { return f >= 0 && f <= 1 }
