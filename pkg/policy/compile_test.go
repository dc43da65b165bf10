package policy

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func entry(fields string) string {
	return "version: 1\nregistry:\n  x: {" + fields + "}"
}

func TestCompileErrors(t *testing.T) {
	const subject = `subject: "spiffe://td/x", `
	tool := func(fields string) string { return "version: 1\ntools:\n  svc/t: {" + fields + "}" }
	rule := func(fields string) string { return "version: 1\nrules:\n  - {id: r, tools: [svc/t], " + fields + "}" }
	for text, want := range map[string]string{
		"\n\nversion: 2":                                            "version 2",
		"version: 1\n\nrule: []":                                    `did you mean "rules"`,
		"version: 1\n\nrevoked_keys: [abc]":                         "not a SHA-256",
		"version: 1\n\ndefault_approvers: [bos]":                    `did you mean "boss"`,
		"version: 1\nroles:\n  agent: {}":                           "already defined at base.yaml:6",
		"version: 1\nroles:\n  user: {}":                            "reserved",
		"version: 1\nroles:\n  r: {can: [sv/t]}":                    `unknown service "sv"`,
		"version: 1\nroles:\n  r: {cannot: [agent/*]}":              `unknown service "agent"`,
		"version: 1\nroles:\n  r: {cannot: [delete*]}":              "unknown service",
		"version: 1\nroles:\n  r: {cannot: [delete]}":               "write service/tool",
		"version: 1\nroles:\n  r: {cannot: ['*/delete']}":           "only come once",
		"version: 1\ndimensions:\n  d: {kind: paths}":               "exact or path",
		"version: 1\ndimensions:\n  d: {except: ['[']}":             "not a glob",
		"version: 1\nregistry:\n  a__b: {subject: 'spiffe://td/x'}": "not a registry name",

		entry(`subject: "spiffe://td/agent"`):                      "already defined at base.yaml:4",
		entry(`subject: td/x`):                                     "not a SPIFFE ID",
		entry(`subject: "spiffe://td/x*"`):                         "not a SPIFFE ID",
		entry(`subject: []`):                                       "no subject",
		entry(`subject: "spiffe://td/x/*", origin: "https://x"`):   "cannot end in /*",
		entry(subject + `origin: "http://x"`):                      "https://",
		entry(subject + `origin: "https://x/path"`):                "has a path",
		entry(subject + `origin: "https://x:0"`):                   "port",
		entry(subject + `grants: [t]`):                             "no origin",
		entry(subject + `origin: "https://x", auditors: [nobody]`): "unknown role",
		entry(subject + `origin: "https://x", card_keys: [1]`):     "not a SHA-256",
		entry(subject + `roles: [agnet]`):                          `did you mean "agent"`,
		entry(subject + `scope: {shop: [""]}`):                     "empty",
		entry(subject + `min_confidence: 0.5`):                     "without intents",
		entry(subject + `intents: {}, min_confidence: 70`):         "between 0 and 1",
		entry(subject + `acts_for: {}, relays_approvals: console`): "both acts_for and relays_approvals",
		tool(`limit: 600`):                                         "not a rate",
		tool(`timeout: 0s`):                                        "longer than 0",
		tool(`schema: {type: text}`):                               "schema is not valid",
		tool(`schema: {$ref: other.json}`):                         "never fetched",
		tool(`scoped_args: {shop: []}`):                            "no path",
		tool(`scoped_args: {shop: ["items[*].shop"]}`):             "not a path",
		tool(`facts: {f: {tool: write}}`):                          "read-only tool",
		tool(`facts: {f: {tool: t, args: {a: facts.f}}}`):          "facts is not known yet",
		tool(`risk: risk + 1`):                                     "risk is not known yet",
		tool(`risk: '"high"'`):                                     "must give a number",
		rule(`effect: Deny`):                                       "use allow, ask or deny",
		rule(`effect: ask`):                                        "asks nobody",
		rule(`effect: ask, approvers: [user], quorum: 2`):          "one user",
		rule(`effect: ask, approvers: [boss], quorum: 0`):          "at least 1",
		rule(`effect: allow, approvers: [boss]`):                   "does not ask",
		rule(`effect: deny, roles: []`):                            "empty list of roles",
		rule(`effect: allow, when: ""`):                            "does not compile",
		rule(`effect: allow, when: `):                              "when",
		rule(`effect: deny, when: arg.n > 1`):                      "the variables are",
		rule(`effect: deny, when: result.ok`):                      "result is not known yet",
		rule(`effect: deny, when: caller.role == "x"`):             "caller has no field",
		rule(`effect: deny, when: has(facts.part)`):                `unknown fact "part"`,
		rule(`effect: deny, when: size(args)`):                     "true or false",
		rule(`effect: deny, when: 'args.q.matches("(")'`):          "does not compile",
		rule(`effect: deny, message: "{{ args.n"`):                 "without }}",
	} {
		_, err := Compile(File{"base.yaml", []byte(basePolicy)}, File{"more.yaml", []byte(text)})
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "more.yaml:3: ") || !strings.Contains(got, want) {
			t.Errorf("%s\n got: %s\nwant: %s", text, got, want)
		}
	}
}

func TestEveryErrorIsReported(t *testing.T) {
	_, err := Compile(File{"p.yaml", []byte(basePolicy + "tools: {x/t: {}}\nrules: [{id: r, tools: [svc/t], effect: no}]")})
	expectText(t, fmt.Sprint(err), "p.yaml:8: ", "\np.yaml:9: ")
}

func TestEmptyPoliciesAreErrors(t *testing.T) {
	for _, files := range [][]File{nil, {{"a", nil}}, {{"a", []byte("version: 1")}}, {{"a", []byte(basePolicy)}, {"b", []byte("# later")}}} {
		if _, err := Compile(files...); err == nil {
			t.Errorf("%q compiles", files)
		}
	}
}

func TestBlankRestrictionsStillRestrict(t *testing.T) {
	for restriction, want := range map[string]string{"acts_for: ": "USER_REQUIRED", "intents: ": "NEEDS_CLARIFICATION"} {
		p := mustCompile(t, strings.Replace(basePolicy, "roles: [agent]", restriction+", roles: [agent]", 1))
		expect(t, restriction, outcome(decide(p, request("agent", "t", ""))), want)
	}
}

func TestFilesMergeAndHash(t *testing.T) {
	base, more := File{"a", []byte(basePolicy)}, File{"b", []byte("version: 1\ntools: {svc/t: {read_only: true}}\n")}
	forward, err := Compile(base, more)
	expect(t, "error", err, nil)
	backward, _ := Compile(more, base)
	expect(t, "outcome", outcome(decide(backward, request("agent", "t", ""))), "allow")
	expect(t, "hash in another order", backward.Hash(), forward.Hash())
	alone := mustCompile(t, basePolicy).Hash()
	expect(t, "hash of other content is equal", alone == forward.Hash(), false)
	expect(t, "hash as saved on Windows", mustCompile(t, "\ufeff"+strings.ReplaceAll(basePolicy, "\n", "\r\n")).Hash(), alone)
}

func TestWarnings(t *testing.T) {
	const clean = `version: 1
users: [{issuer: "https://login.example", audience: postern}]
dimensions: {shop: {}}
registry:
  svc: {subject: "spiffe://td/svc", origin: "https://svc.example", grants: [read, "edit*"]}
  agent: {subject: "spiffe://td/agent", roles: [agent], scope: {shop: [A]}}
  portal: {subject: "spiffe://td/portal", relays_approvals: console}
roles:
  agent: {can: [svc/read, svc/edit]}
  boss: {can: [svc/read]}
default_approvers: [boss]
tools:
  svc/read: {read_only: true, stale_for: 1m}
  svc/info: {read_only: true}
  svc/edit: {scoped_args: {shop: [shop]}, facts: {f: {tool: info}}, schema: {additionalProperties: false, properties: {shop: {}, n: {}}}}
rules:
  - {id: r, tools: [svc/edit], roles: [boss], when: args.n > 1, effect: ask}
`
	expect(t, "a clean policy", fmt.Sprint(mustCompile(t, clean).Warnings()), "[]")
	for _, c := range [][3]string{
		{"tools: [svc/edit]", "tools: [svc/eidt]", `:17: rule "r" can never match: none of its tools`},
		{"tools: [svc/edit]", "tools: [svc/edit, svc/raed]", "can never match svc/raed"},
		{"tools: [svc/edit]", "tools: [svc/edit2]", "no caller's roles"},
		{"users: [{", "# [{", "no caller has one of its roles"},
		{"args.n > 1", "1 > 2", "never true"},
		{"args.n > 1", "args.n > 1 && false", "never true"},
		{"args.n > 1", "args.n > 5 && args.n < 3", "never true"},
		{"args.n > 1", `args.shop == "A" && args.shop == "B"`, "never true"},
		{"args.n > 1", `tool == "edit"`, "never true"},
		{"args.n > 1", "risk > 3", "never true"},
		{"args.n > 1", "has(args.m)", "reads args.m"},
		{"rules:", "rules:\n  - {id: never, tools: [\"svc/e*\"], effect: deny}", `the rule "never" denies`},
		{"grants: [", "grants: [purge, ", ":5: nobody can use the grant svc/purge"},
		{"roles: [agent],", "roles: [agent], read_only: true,", "nobody can use the grant svc/edit*"},
		{"agent: {can:", "agent: {cannot: [svc/read], can:", "nobody can use the grant svc/read"},
		{"boss: {can: [", `boss: {can: ["svc/e*", `, "boss can both call svc/edit and approve"},
		{"additionalProperties: false, ", "", ":15: svc/edit is scoped, but its schema is open"},
		{"read_only: true, stale_for", "stale_for", "stale_for has no effect"},
		{"svc/read: {", "svc/raed: {", "apply to nothing"},
		{"dimensions: {shop", "dimensions: {shops", "dimension shops"},
		{"scoped_args: {shop", "scoped_args: {shops", "scoped by shops"},
		{"agent: {can:", "agent: {cannot: [svc/raed], can:", ":9: the role agent has svc/raed in cannot"},
		{"{shop: {}}", `{shop: {kind: path, except: ["*.key"]}}`, "write **/*.key"},
		{"{shop: {}}\nregistry:", "{shop: {kind: path}}\nregistry:\n  w: {subject: \"spiffe://td/w\", scope: {shop: [src/*]}}", `"src/*" is taken literally`},
		{"relays_approvals: console", "relays_approvals: postern", "tokens that agents hold"},
	} {
		expectText(t, fmt.Sprint(c[1], mustCompile(t, strings.Replace(clean, c[0], c[1], 1)).Warnings()), c[2])
	}
	for _, when := range []string{"args.n >= 3 && args.n <= 3", "args.n < 3 || args.n > 5", "risk == 0", `tool == "svc/edit"`, "3 < args.n && args.n < 4"} {
		expect(t, when, fmt.Sprint(mustCompile(t, strings.Replace(clean, "args.n > 1", when, 1)).Warnings()), "[]")
	}
}

func TestAMisspelledSchemaKeywordIsAnError(t *testing.T) {
	const text = `version: 1
registry: {svc: {subject: "spiffe://td/svc", origin: "https://svc.example"}}
tools:
  svc/pay:
    schema: {x-note: {any: 1}, required: [n], anyOf: [{properties: {n: {maximum: 5, default: {any: 1}}}}]}
`
	mustCompile(t, text)
	for right, wrong := range map[string]string{"required": "requierd", "maximum": "maximun"} {
		_, err := Compile(File{"p.yaml", []byte(strings.Replace(text, right, wrong, 1))})
		expectText(t, fmt.Sprint(err), fmt.Sprintf("p.yaml:5: unknown schema keyword %q; did you mean %q?", wrong, right))
	}
}

// FuzzCompile checks that no policy or arguments panic, and that no call goes unanswered.
func FuzzCompile(f *testing.F) {
	for _, seed := range []string{rulesPolicy, scopePolicy, gatesPolicy, contractPolicy, evidencePolicy} {
		f.Add(seed, "move", `{"id":1,"n":20}`)
	}
	f.Add(evidencePolicy, "t", evidenceArgs)
	f.Fuzz(func(t *testing.T, text, tool, args string) {
		p, err := Compile(File{"p.yaml", []byte(text)})
		if err != nil {
			return
		}
		p.Warnings()
		req := request("agent", tool, args)
		if e := p.Evidence(req); e.Args != nil && !json.Valid(e.Args) {
			t.Fatalf("evidence is not JSON: %s", e.Args)
		}
		if d := decide(p, req, unlocked); (d.Effect == EffectDeny) != (d.Denial != nil) {
			t.Fatalf("%+v", d)
		}
	})
}

func TestASensitivePathThatTheSchemaCannotHoldIsWarnedOf(t *testing.T) {
	const closed = "additionalProperties: false, properties: "
	const schema = "{" + closed + "{pin: {}, cards: {items: {" + closed + "{cvc: {}}}}}}"
	for path, want := range map[string]bool{"pin": false, "pin.any": false, "cards.*.cvc": false, "*": false, "pni": true, "cards.*.cvv": true} {
		p := mustCompile(t, basePolicy+`tools: {svc/t: {sensitive: ["`+path+`"], schema: `+schema+`}}`)
		expect(t, path, strings.Contains(fmt.Sprint(p.Warnings()), "svc/t has "+path+" in sensitive"), want)
	}
}
