package trail

import (
	"cmp"
	"slices"
	"strings"

	"github.com/postern/postern/pkg/audit"
	"github.com/postern/postern/pkg/policy"
	"github.com/postern/postern/pkg/policy/cases"
	pb "github.com/postern/postern/proto/postern/v1"
)

// accessCase is one caller and one tool.
type accessCase struct {
	cases.Reach
	scope policy.Scope
}

// newCase corrects a survey, which supposes that the tool is offered as it was pinned.
func newCase(surveyed cases.Reach, tool *pb.ToolStanding, scope policy.Scope) accessCase {
	switch {
	case !surveyed.Visible:
	case !tool.GetAdvertised():
		surveyed.Visible, surveyed.WhyNot = false, "NOT_ADVERTISED: the service does not offer it now."
	case Changed(tool):
		surveyed.Visible, surveyed.WhyNot = false, "DEFINITION_CHANGED: its definition is not the pinned one."
	}
	return accessCase{surveyed, scope}
}

// A stronger effect beats a weaker one.
var strengths = []string{audit.Allow, audit.Ask, audit.Deny}

func (c accessCase) strength(effect string) int {
	if effect == audit.Ask && c.DontAsk {
		effect = audit.Deny
	}
	return slices.Index(strengths, effect)
}

// reach supposes that each condition may hold or not, and that a rule for roles may not apply.
func (c accessCase) reach() pb.Reach {
	if !c.Visible {
		return pb.Reach_REACH_NONE
	}
	if len(c.Issuers) > 0 {
		return pb.Reach_REACH_CONTRACT
	}
	least := -1
	for _, rule := range c.Rules {
		if c.always(rule) {
			least = max(least, c.strength(rule.Effect))
		}
	}
	usual := least
	if least < 0 {
		usual = c.strength(c.Otherwise)
	}
	if slices.ContainsFunc(c.Rules, func(r policy.RuleSummary) bool { return c.strength(r.Effect) > least && c.strength(r.Effect) != usual }) {
		return pb.Reach_REACH_DEPENDS
	}
	return [...]pb.Reach{pb.Reach_REACH_ALLOW, pb.Reach_REACH_ASK, pb.Reach_REACH_DENY}[usual]
}

func (c accessCase) always(rule policy.RuleSummary) bool {
	return rule.When == "" && (len(rule.Roles) == 0 || slices.ContainsFunc(rule.Roles, func(role string) bool { return slices.Contains(c.Roles, role) }))
}

// explain leaves out the rules' conditions unless told, since they may name data of any scope.
func (c accessCase) explain(conditions bool) *pb.Explanation {
	e := &pb.Explanation{Reach: c.reach()}
	add := func(label, text string) {
		if text != "" {
			e.Grounds = append(e.Grounds, &pb.Ground{Label: label, Text: text})
		}
	}
	add("Why not", c.WhyNot)
	if !c.Visible {
		return e
	}
	add("By its role", either(c.Roles))
	add("For a user who is", either(c.UserRoles))
	add("For one who is also", either(c.FurtherUserRoles))
	add("With the intent", either(c.Intents))
	add("By contract from", either(c.Issuers))
	for _, name := range c.Scoped {
		add("Within its scope", name+": "+cmp.Or(strings.Join(c.scope[name], ", "), "nothing"))
	}
	for _, rule := range c.Rules {
		add("Rule "+rule.ID, describe(rule, conditions))
	}
	add("If no rule matches", c.Otherwise)
	if c.DontAsk {
		add("It cannot ask", "every ask is a denial")
	}
	return e
}

func describe(rule policy.RuleSummary, conditions bool) string {
	text := strings.TrimSpace(rule.Effect + " " + either(rule.Approvers))
	if len(rule.Roles) > 0 {
		text += ", for " + either(rule.Roles)
	}
	switch {
	case rule.When == "":
		return text
	case conditions:
		return text + ", when " + strings.TrimSpace(rule.When)
	}
	return text + ", on a condition"
}

func either(names []string) string { return strings.Join(names, " or ") }
