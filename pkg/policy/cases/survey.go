package cases

import (
	"maps"
	"slices"
	"strings"

	"github.com/postern/postern/pkg/policy"
)

// Survey is the most that one caller can reach.
type Survey struct {
	Caller string `json:"caller"`
	// Roles and Scope are the caller's own. A user or a contract can only narrow them.
	Roles []string     `json:"roles"`
	Scope policy.Scope `json:"scope"`
	// Tools has each tool that the policy mentions. A name that ends in * stands for all other
	// tools with that prefix.
	Tools []Reach `json:"tools"`
}

// Reach says whether a caller can see one tool, under what conditions, and what then decides its calls.
type Reach struct {
	Tool    string `json:"tool"`
	Visible bool   `json:"visible"`
	// WhyNot is why no call can see the tool.
	WhyNot string `json:"why_not,omitempty"`

	// Roles are those of the caller that give it the tool.
	Roles []string `json:"roles,omitempty"`
	// A call needs one of each of these that is not empty: a role of its user, an intent, and the
	// issuer of its contract.
	UserRoles []string `json:"user_roles,omitempty"`
	Intents   []string `json:"intents,omitempty"`
	Issuers   []string `json:"contract_issuers,omitempty"`
	// FurtherUserRoles will do in place of UserRoles, but only for a user who also has a role in acts_for.
	FurtherUserRoles []string `json:"further_user_roles,omitempty"`

	ReadOnly bool `json:"read_only,omitzero"`
	// Scoped are the dimensions that confine its arguments.
	Scoped []string             `json:"scoped,omitempty"`
	Rules  []policy.RuleSummary `json:"rules,omitempty"`
	// Otherwise is the decision if no rule matches, and DontAsk says that every ask is a denial.
	Otherwise string `json:"otherwise,omitempty"`
	DontAsk   bool   `json:"dont_ask,omitzero"`
}

// Survey finds what a caller, named as in a Call, can reach with any user, intent and contract.
// For each tool it makes up the call that has the best chance, and has the policy judge that.
func (r *Runner) Survey(who string) (*Survey, error) {
	id, err := identify(r.policy, who)
	if err != nil {
		return nil, err
	}
	caller, d := r.policy.Caller(id)
	if d != nil {
		return nil, d
	}
	s := surveyor{Runner: r, id: id, caller: caller, roles: r.policy.RoleNames(), entries: r.policy.Entries()}
	survey := &Survey{Caller: caller.Name, Roles: caller.Roles, Scope: caller.Scope}
	for _, service := range r.policy.Services() {
		for _, name := range r.mentioned()[service.Name] {
			if !strings.HasSuffix(name, "*") || service.Granted(name) {
				survey.Tools = append(survey.Tools, s.reach(service.Name, name))
			}
		}
	}
	return survey, nil
}

type surveyor struct {
	*Runner
	id      policy.Identity
	caller  *policy.Entry
	roles   []string
	entries []*policy.Entry
}

func (s *surveyor) reach(service, name string) Reach {
	req := &policy.Request{Caller: s.id, Service: service, Tool: name, Confidence: 1, Now: s.now}
	reach := Reach{Tool: service + "/" + name}
	announced := s.policy.Suppose(service, "", []policy.Definition{{Name: name}})
	d := s.policy.Offer(req, nil, announced)
	if d == nil {
		s.addContract(req, &reach)
		s.addUser(req, &reach)
		s.addIntent(req, &reach)
		_, d = s.policy.Reach(req, announced)
	}
	if d != nil {
		return Reach{Tool: reach.Tool, WhyNot: whyNot(d, req)}
	}
	s.addRules(&reach, s.policy.Settings(service, name).ReadOnly)
	return reach
}

func whyNot(d *policy.Denial, req *policy.Request) string {
	switch {
	case d.Reason == policy.UserNotAllowed && req.User != nil:
		return "every user for whom it may act has a role with it in cannot"
	case d.Reason == policy.ToolNotFound:
		return d.Detail
	}
	return d.Error()
}

// having returns the roles whose stance on a tool passes a test.
func (s *surveyor) having(roles []string, tool string, test func(policy.Stance) bool) []string {
	return slices.DeleteFunc(slices.Clone(roles), func(role string) bool { return !test(s.policy.StanceOf(role, tool)) })
}

func can(s policy.Stance) bool           { return s.Can && !s.Cannot }
func canByContract(s policy.Stance) bool { return (s.Can || s.ByContract) && !s.Cannot }

// addContract adds a contract if the caller has the tool only under one.
func (s *surveyor) addContract(req *policy.Request, reach *Reach) {
	if reach.Roles = s.having(s.caller.Roles, reach.Tool, can); len(reach.Roles) > 0 {
		return
	}
	reach.Roles = s.having(s.caller.Roles, reach.Tool, canByContract)
	for _, issuer := range s.entries {
		if s.mayDelegate(issuer, reach.Tool, s.policy.Settings(req.Service, req.Tool).ReadOnly) {
			reach.Issuers = append(reach.Issuers, issuer.Name)
			req.Contract = &policy.Contract{Issuer: policy.Identity{Subject: issuer.Subjects[0]}, Holder: s.caller.Name, Tools: []string{reach.Tool}}
		}
	}
}

func (s *surveyor) mayDelegate(issuer *policy.Entry, tool string, readOnly bool) bool {
	var delegates, cannot bool
	for _, role := range issuer.Roles {
		stance := s.policy.StanceOf(role, tool)
		delegates, cannot = delegates || stance.Delegates, cannot || stance.Cannot
	}
	return issuer.Enabled && delegates && !cannot && (readOnly || !issuer.ReadOnly)
}

// addUser adds a user with every role that does not forbid the tool.
func (s *surveyor) addUser(req *policy.Request, reach *Reach) {
	if s.caller.ActsFor == nil {
		return
	}
	req.User = &policy.User{Roles: s.having(s.roles, reach.Tool, func(s policy.Stance) bool { return !s.Cannot })}
	if portals := s.caller.ActsFor.Portals; len(portals) > 0 {
		req.User.Portal = portals[0]
	}
	gives := can
	if req.Contract != nil {
		gives = canByContract
	}
	for _, role := range s.having(s.roles, reach.Tool, gives) {
		if served := s.caller.ActsFor.Roles; served == nil || slices.Contains(served, role) {
			reach.UserRoles = append(reach.UserRoles, role)
		} else {
			reach.FurtherUserRoles = append(reach.FurtherUserRoles, role)
		}
	}
}

// addIntent names an intent that has the tool, or else any.
func (s *surveyor) addIntent(req *policy.Request, reach *Reach) {
	for _, intent := range slices.Sorted(maps.Keys(s.caller.Intents)) {
		if slices.ContainsFunc(s.caller.Intents[intent], func(pattern string) bool { return policy.Matches(pattern, reach.Tool) }) {
			reach.Intents = append(reach.Intents, intent)
			req.Intent = intent
		} else if reach.Intents == nil {
			req.Intent = intent
		}
	}
}

func (s *surveyor) addRules(reach *Reach, readOnly bool) {
	roles := s.caller.Roles
	if s.caller.ActsFor != nil || reach.Issuers != nil { // A contract may bring a user too.
		roles = s.roles
	}
	reach.Visible, reach.ReadOnly, reach.DontAsk = true, readOnly, s.caller.DontAsk
	reach.Scoped, reach.Rules = s.policy.ScopedDimensions(reach.Tool), s.policy.RulesFor(reach.Tool, roles)
	otherwise := policy.EffectDeny
	if readOnly {
		otherwise = policy.EffectAllow
	} else if len(s.policy.DefaultApprovers()) > 0 {
		otherwise = policy.EffectAsk
	}
	reach.Otherwise = otherwise.String()
}
