package policy

import (
	"cmp"
	"time"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"
)

// variables is what expressions see of one call. Evaluation changes it, so each goroutine needs a copy.
type variables struct {
	args *value
	// tool is service/name.
	tool                string
	callerName, subject string
	roles               []string
	user                *User
	scope               Scope
	contract            *Contract
	now                 time.Time
	// facts is an object of the facts that were fetched, or nil if there are none.
	facts *value
	// risk is a number, or an error if it could not be computed. Nil means 0.
	risk   ref.Val
	result *value
	meter  meter
}

var emptyObject = &value{kind: objectKind}

func (v *variables) Parent() interpreter.Activation { return nil }

func (v *variables) ResolveName(name string) (any, bool) {
	switch name {
	case meterName:
		return &v.meter, true
	case "args":
		return v.args.cel(), true
	case "facts":
		return cmp.Or(v.facts, emptyObject).cel(), true
	case "result":
		return cmp.Or(v.result, &value{}).cel(), true
	case "risk":
		return cmp.Or[ref.Val](v.risk, types.IntZero), true
	case "tool":
		return types.String(v.tool), true
	case "now":
		return types.Timestamp{Time: v.now.UTC()}, true
	case "scope":
		return toCEL{}.NativeToValue(map[string][]string(v.scope)), true
	case "caller":
		return celFields(map[string]any{"name": v.callerName, "subject": v.subject, "roles": v.roles}), true
	case "user":
		return celUser(v.user), true
	case "contract":
		return celContract(v.contract), true
	}
	return nil, false
}

func celFields(fields map[string]any) ref.Val { return types.NewStringInterfaceMap(toCEL{}, fields) }

func celUser(u *User) ref.Val {
	if u == nil {
		return types.NullValue
	}
	return celFields(map[string]any{"id": u.ID, "issuer": u.Issuer, "roles": u.Roles, "portal": u.Portal, "claims": u.Claims})
}

func celContract(c *Contract) ref.Val {
	if c == nil {
		return types.NullValue
	}
	return celFields(map[string]any{
		"task": c.Task, "goal": c.Goal, "issuer": c.Issuer.Subject, "holder": c.Holder,
		"tools": c.Tools, "forbidden": c.Forbidden,
		"scope": map[string][]string(c.Scope), "read_scope": map[string][]string(c.ReadScope),
	})
}
