package policy

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/postern/postern/internal/yamlfile"
)

// Policy is a compiled policy. It never changes, and nothing that it returns may be changed.
type Policy struct {
	hash    string
	entries map[string]*Entry
	// bySubject has each subject as written, and bySubjectPrefix those that end in /*, without that.
	bySubject, bySubjectPrefix map[string]*Entry
	services                   []*Entry
	revoked                    map[string]bool
	roles                      map[string]*role
	issuers                    []UserIssuer
	dimensions                 map[string]Dimension
	tools                      []*toolEntry
	rules                      []*rule
	// fallback asks default_approvers. It is nil if there are none.
	fallback *rule
	// plans has a plan for each pattern in tools and rules. Every tool name shares the plan of the most
	// specific pattern that matches it, so names from peers cannot make it grow.
	plans patternIndex[func() *toolPlan]

	defined  map[definedName]yamlfile.Pos
	warnings func() []Warning
}

// Entry is one workload in the registry. It is a service if it has an origin, and may be a caller too.
type Entry struct {
	Name string
	// Subjects are SPIFFE IDs. Those of a mere caller may end in /*.
	Subjects []string
	Enabled  bool

	Origins []Origin
	// Grants are the service's tools that callers may use, as bare names or patterns.
	Grants []string
	// Auditors are the roles that may read the service's audit trail.
	Auditors []string
	// CardKeys are the SHA-256 hashes, in lower-case hex, of the keys that may sign its Agent Card.
	CardKeys []string

	Roles             []string
	Scope             Scope
	ReadOnly, DontAsk bool
	// Intents maps each intent to patterns. It is nil if the caller need not name one.
	Intents       map[string][]string
	MinConfidence float64
	// ActsFor is nil unless the caller acts for end users.
	ActsFor *ActsFor
	// RelaysApprovals is the audience of the user tokens that it may present with verdicts, if any.
	RelaysApprovals string

	grants patternSet
	roles  []*role
}

// ActsFor says which users a caller may act for. A nil list allows any; an empty one, none.
type ActsFor struct{ Roles, Portals []string }

// IsService reports whether the entry serves tools.
func (e *Entry) IsService() bool { return len(e.Origins) > 0 }

// Granted reports whether the registry grants the service's tool of that bare name.
func (e *Entry) Granted(tool string) bool { return e.grants.has(tool) }

// UserIssuer is an identity provider whose tokens name end users.
type UserIssuer struct {
	Issuer, Audience string
	// JWKS is a URL, a file, or empty for discovery. A relative file starts at File's directory.
	JWKS                    string
	RolesClaim, PortalClaim string
	// ScopeClaims maps a dimension to its claim.
	ScopeClaims map[string]string
	// File and Line say where it was defined.
	File string
	Line int
}

// Hash identifies the content of the policy's files: "sha256:" and hex. Their names, their order,
// a byte order mark and the kind of line ending make no difference.
func (p *Policy) Hash() string { return p.hash }

// Entry returns the registry entry of that name, or nil.
func (p *Policy) Entry(name string) *Entry { return p.entries[name] }

// EntryFor returns the most specific registry entry for a SPIFFE ID, enabled or not, or nil.
func (p *Policy) EntryFor(subject string) *Entry {
	if e := p.bySubject[subject]; e != nil {
		return e
	}
	for len(p.bySubjectPrefix) > 0 {
		slash := strings.LastIndexByte(subject, '/')
		if slash < 0 {
			break
		}
		subject = subject[:slash]
		if e := p.bySubjectPrefix[subject]; e != nil {
			return e
		}
	}
	return nil
}

// Entries returns the whole registry, sorted by name.
func (p *Policy) Entries() []*Entry { return slices.SortedFunc(maps.Values(p.entries), compareEntries) }

func compareEntries(a, b *Entry) int { return strings.Compare(a.Name, b.Name) }

// Services returns the entries that serve tools, enabled or not, sorted by name.
func (p *Policy) Services() []*Entry { return p.services }

// Revoked reports whether the key with that hash is in revoked_keys.
func (p *Policy) Revoked(keyHash string) bool { return p.revoked[keyHash] }

// UserIssuers returns the identity providers in the order in which they were written.
func (p *Policy) UserIssuers() []UserIssuer { return p.issuers }

// Dimension returns the dimension of that name. One that is not declared is exact.
func (p *Policy) Dimension(name string) Dimension {
	if d, declared := p.dimensions[name]; declared {
		return d
	}
	return Dimension{Name: name}
}

// Settings returns the settings of a tool, whether or not it exists.
func (p *Policy) Settings(service, tool string) Settings {
	return p.plan(service + "/" + tool).Settings
}

func (p *Policy) plan(tool string) *toolPlan {
	plan, _ := p.plans.best(tool) // The pattern * is always there.
	return plan()
}

// indexPlans fills plans. Each is merged when it is first needed.
func (p *Policy) indexPlans() {
	var tools patternIndex[*toolEntry]
	var rules patternIndex[[]*rule]
	byPattern := map[string][]*rule{"*": nil}
	for _, t := range p.tools {
		tools.put(t.pattern, t)
		byPattern[t.pattern] = nil
	}
	for _, r := range p.rules {
		for _, pattern := range r.tools {
			byPattern[pattern] = append(byPattern[pattern], r)
		}
	}
	for pattern, list := range byPattern {
		rules.put(pattern, list)
		p.plans.put(pattern, sync.OnceValue(func() *toolPlan {
			return newToolPlan(slices.Collect(tools.including(pattern)), slices.Concat(slices.Collect(rules.including(pattern))...))
		}))
	}
}
