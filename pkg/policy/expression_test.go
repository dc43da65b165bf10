package policy

import (
	"fmt"
	"strings"
	"testing"
)

func withDenyRule(t failer, when string) *Policy {
	t.Helper()
	return mustCompile(t, basePolicy+fmt.Sprintf("tools: {svc/t: {read_only: true}}\nrules: [{id: r, tools: [svc/t], effect: deny, when: %q}]", when))
}

func TestConditions(t *testing.T) {
	const yes, no, fails, ambiguous = "RULE_DENIED", "allow", "RULE_ERROR", "INVALID_ARGUMENTS"
	for _, c := range [][3]string{
		{`args.env == "prod"`, `{"env":"prod"}`, yes},
		{`args.env == "prod"`, `{"env":"pro\u0064"}`, yes},
		{`args.env == "prod"`, `{"env":"dev"}`, no},
		{`args.env == "prod"`, `{}`, fails},
		{`args.env == "prod"`, `{"env":null}`, fails},
		{`args.env == "prod"`, `{"env":["prod"]}`, fails},
		{`args.env == "prod"`, `{"env":{"0":"prod"}}`, fails},
		{`!(args.env != "prod")`, `{"env":1}`, fails},
		{`args.env == ["prod"]`, `{"env":[["prod"]]}`, fails},
		{`args.env == ["prod"]`, `{"env":["prod"]}`, yes},
		{`args.env == {"a": 1}`, `{"env":{"a":1.0}}`, yes},
		{`args.env == {"a": 1}`, `{"env":{"a":"1"}}`, fails},
		{`args.env == null`, `{"env":"x"}`, no},
		{`args.env == null`, `{"env":null}`, yes},
		{`args.a == args.b`, `{"a":null,"b":1}`, fails},
		{`size(args.a) + args.s.size() == 3`, `{"a":[1],"s":"éé"}`, yes},
		{`size(args.a) > 1`, `{"a":7}`, fails},
		{`args.force`, `{"force":"true"}`, fails},
		{`args.force == true`, `{"force":1}`, fails},
		{`args.force || false`, `{"force":1}`, fails},

		{`args.env in ["prod", "live"]`, `{"env":"live"}`, yes},
		{`args.env in ["prod", "live"]`, `{"env":"dev"}`, no},
		{`args.env in ["prod", "live"]`, `{"env":["prod"]}`, fails},
		{`args.env in ["prod", "live"]`, `{"env":null}`, fails},
		{`args.env in ["prod", null]`, `{"env":"dev"}`, no},
		{`args.env in {"prod": 1}`, `{"env":7}`, fails},
		{`"prod" in args.envs`, `{"envs":["dev",["prod"]]}`, fails},
		{`"prod" in args.envs`, `{"envs":"prod"}`, fails},
		{`"prod" in args.envs`, `{"envs":{"0":"prod"}}`, fails},
		{`"prod" in args.envs`, `{"envs":[]}`, no},
		{`"prod" in args.envs.keys()`, `{"envs":{"prod":1}}`, yes},
		{`"force" in args`, `{"force":0}`, yes},
		{`"env" in args.labels && args.labels.env == "prod"`, `{"labels":{"env":"prod"}}`, yes},
		{`args.files.exists(f, f.startsWith("prod/"))`, `{"files":{"a":"prod/x"}}`, fails},
		{`args.files.exists(f, f.startsWith("prod/"))`, `{"files":["a","prod/x"]}`, yes},
		{`args.labels.exists(k, args.labels[k] == "prod")`, `{"labels":{"a":"prod"}}`, yes},
		{`has(args.opts.force)`, `{"opts":"force"}`, fails},
		{`has(args.opts.force)`, `{"opts":[{"force":1}]}`, fails},
		{`has(args.opts.force)`, `{"opts":null}`, fails},
		{`has(args.opts.force)`, `{"opts":{}}`, no},
		{`args.?n.orValue(0) > 5`, `{}`, no},
		{`args.?n.orValue(0) > 5`, `{"n":"9"}`, fails},
		{`args.?n == optional.of(5)`, `{"n":"5"}`, fails},
		{`args.?n == optional.of(5)`, `{"n":5}`, yes},
		{`args.?n == optional.of(5)`, `{}`, no},

		{`args.n == 9007199254740992`, `{"n":9007199254740993}`, no},
		{`args.n == 9007199254740992.0`, `{"n":9007199254740993}`, no},
		{`args.n > 9007199254740992.0`, `{"n":9007199254740993}`, yes},
		{`args.n == 9007199254740993`, `{"n":9007199254740993.0}`, yes},
		{`args.n in [9007199254740992]`, `{"n":9007199254740993}`, no},
		{`args.a == args.b`, `{"a":18446744073709551617,"b":18446744073709551616}`, no},
		{`args.n == 18446744073709551615u`, `{"n":18446744073709551615}`, yes},
		{`args.n > 100`, `{"n":100.00000000000000000001}`, yes},
		{`args.n > 100`, `{"n":1e399}`, yes},
		{`args.n > 0`, `{"n":1e-399}`, yes},
		{`args.n == 0.1`, `{"n":0.10}`, yes},
		{`type(args.n) == int && args.n % 3 == 1`, `{"n":1.0e2}`, yes},
		{`args.n > 100`, `{"n":"101"}`, fails},
		{`double(args.n) > 100.0`, `{"n":"NaN"}`, fails},
		{`args.price * args.n > 19`, `{"price":9.99,"n":2}`, yes},
		{`2.0 * args.price > 0.2`, `{"price":0.200000000000000000001}`, yes},
		{`args.n * 2 > 5`, `{"n":9223372036854775807}`, fails},
		{`args.n > 100`, `{"n":1e999999999}`, ambiguous},

		{`args.env == "prod"`, `{"env":"dev","Env":"prod"}`, ambiguous},
		{`has(args.force)`, `{"FORCE":true}`, ambiguous},
		{`"force" in args`, `{"Force":true}`, ambiguous},
		{`args["sku"] == "x"`, "{\"sku\":\"y\",\"s\u212au\":\"x\"}", ambiguous},
		{`has(args.id)`, `{"ıd":1}`, ambiguous},
		{`has(args.id) || has(args.ID)`, `{"ID":1}`, yes},
		{`has(args.id) || has(args.ID)`, `{"ID":1,"id":2}`, ambiguous},
		{`args.items.exists(i, i.shop == "B")`, `{"items":[{"shop":"A","Shop":"B"}]}`, ambiguous},
		{`args.items.filter(i, true).map(i, i.o).exists(o, has(o.shop))`, `{"items":[{"o":{"Shop":"B"}}]}`, ambiguous},
		{`(args.a + args.b).exists(i, has(i.shop))`, `{"a":[],"b":[{"Shop":"B"}]}`, ambiguous},
		{`has((args.c ? args.a : args.b).shop)`, `{"c":false,"b":{"Shop":"B"}}`, ambiguous},
		{`args.?o.?shop.orValue("") == "B"`, `{"o":{"Shop":"B"}}`, ambiguous},
		{`args.env == "prod"`, `{"env":"dev","other":{"Env":1}}`, no},

		{`caller.name == "agent" && "agent" in caller.roles && caller.subject.endsWith("/agent")`, `{}`, yes},
		{`tool == "svc/t" && "A" in scope.shop && user == null && contract == null && risk == 0`, `{}`, yes},
		{`now - duration("1h") < timestamp(args.at)`, `{"at":"2027-01-01T00:00:00Z"}`, yes},
		{`user.id == "u"`, `{}`, fails},
		{`args.q.lowerAscii().matches("^drop\\s")`, `{"q":"DROP table"}`, yes},
	} {
		d := decide(withDenyRule(t, c[0]), request("agent", "t", c[1]))
		expect(t, fmt.Sprintf("%s on %s (%+v)", c[0], c[1], d.Denial), outcome(d), c[2])
	}
}

func TestCostLimit(t *testing.T) {
	list := func(n int, item string) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }
	args := fmt.Sprintf(`{"a":%s,"b":%s,"s":%q}`, list(5000, "1"), list(5000, "2"), strings.Repeat("x", 100_000))
	for _, when := range []string{`args.a.exists(x, args.b.exists(y, x == y))`, `args.a.exists(x, x in args.b)`, `args.a.exists(x, size(args.s) == x)`} {
		d := decide(withDenyRule(t, when), request("agent", "t", args))
		if outcome(d) != "RULE_ERROR" {
			t.Fatalf("%s: %s", when, outcome(d))
		}
		expectText(t, d.Denial.Detail, "cost limit")
	}
	d := decide(withDenyRule(t, `args.a.map(x, x + 1).exists(x, x == 3)`), request("agent", "t", args))
	expect(t, "a linear loop", outcome(d), "allow")
}

func TestUserClaimsInExpressions(t *testing.T) {
	p := mustCompile(t, strings.Replace(basePolicy, "roles: [agent]", "roles: [agent], acts_for: {}", 1)+
		`rules: [{id: r, tools: ["*"], effect: allow, when: 'user.claims.org.level % 2 == 1 && "x" in user.claims.groups && user.portal == "web"'}]`)
	req := request("agent", "t", "")
	req.User = &User{ID: "u", Roles: []string{"agent"}, Portal: "web", Claims: map[string]any{"org": map[string]any{"level": 3.0}, "groups": []any{"x"}}}
	expect(t, "outcome", outcome(decide(p, req)), "allow")
}
