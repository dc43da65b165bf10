package policy

import (
	"fmt"
	"strings"
	"testing"
)

const scopePolicy = basePolicy + `
dimensions:
  file: {kind: path, except: ["**/.env", src/secrets/, "**/café"]}
tools:
  svc/one: {read_only: true, scoped_args: {shop: [shop]}}
  svc/many: {read_only: true, scoped_args: {shop: [items.*.shop]}}
  svc/maybe: {read_only: true, scoped_args: {shop: [{path: filter.shop, optional: true}]}}
  svc/read: {read_only: true, scoped_args: {file: [path]}}
`

func TestScopedArguments(t *testing.T) {
	p := mustCompile(t, scopePolicy)
	for tool, cases := range map[string]map[string][]string{
		"one": {
			"allow":             {`{"shop":"A"}`, `{"shop":7}`, `{"shop":["A","7"]}`},
			"OUT_OF_SCOPE":      {`{}`, `{"shop":null}`, `{"shop":[]}`, `{"shop":"a"}`, `{"shop":"A "}`, `{"shop":"*"}`, `{"shop":""}`, `{"shop":7.0}`, `{"shop":["A","B"]}`, `{"shop":[["A"]]}`, `{"shop":["A",null]}`, `{"shop":{"A":"A"}}`, `{"shop":true}`},
			"INVALID_ARGUMENTS": {`{"shop":"A","Shop":"B"}`, `{"Shop":"A"}`, `{"shop":"A","ſhop":"B"}`},
		},
		"many": {
			"allow":             {`{"items":[{"shop":"A"},{"shop":7}]}`, `{"items":{"x":{"shop":"A"}}}`},
			"OUT_OF_SCOPE":      {`{"items":[]}`, `{"items":[{"shop":"A"},{}]}`, `{"items":[{"shop":"A"},"B"]}`, `{"items":"A"}`, `{"items":{"shop":"B"}}`},
			"INVALID_ARGUMENTS": {`{"items":[{"shop":"A","SHOP":"B"}]}`},
		},
		"maybe": {
			"allow":             {`{}`, `{"filter":null}`, `{"filter":{"shop":[]}}`, `{"filter":{"shop":"A"}}`},
			"OUT_OF_SCOPE":      {`{"filter":{"shop":"B"}}`, `{"filter":[{"shop":"B"}]}`, `{"filter":"shop=B"}`},
			"INVALID_ARGUMENTS": {`{"Filter":{"shop":"B"}}`},
		},
	} {
		for want, list := range cases {
			for _, args := range list {
				expect(t, tool+" "+args, outcome(decide(p, request("agent", tool, args))), want)
			}
		}
	}
}

func TestPaths(t *testing.T) {
	p := mustCompile(t, scopePolicy)
	for want, paths := range map[string][]string{
		"allow": {"src", "src/", "./src//a/./b.go", "src/a..b", "src/.envy", "/srv/x", "//srv/x/", "src/secrets2", "src/a. ", "src/...", "src/ .env", "src/a:b"},
		"OUT_OF_SCOPE": {
			"", ".", "/", "srcs/a", "SRC/a", "/src/a", "srv/x", "src/../etc", "src/a/../b", "src/..", `src\..\x`, "src/a\x00", "~/src", "./~/src",
			"src/.env ", "src/.env.", "src/.ENV . ./a", "src/secrets./a", "src/. /secrets/a", "src/.env::$DATA", "src/.. /etc",
			"src/.env", "src/a/.ENV", "src/.env/", "/srv/.env", "src/Secrets", "src//secrets/./a/b", "src/cafe\u0301", "src/" + strings.Repeat("a", 5000),
		},
	} {
		for _, path := range paths {
			expect(t, fmt.Sprintf("%.40q", path), outcome(decide(p, request("agent", "read", `{"path":`+string(toJSON(path))+`}`))), want)
		}
	}
}

func TestOverlap(t *testing.T) {
	paths, exact := Dimension{IsPath: true}, Dimension{}
	for pair, want := range map[[2]string]bool{
		{"a/", "a/b"}: true, {"a", "./a"}: true, {"a", "ab"}: false, {"*", "/a"}: true, {".", "a"}: true,
		{".", "/a"}: false, {"/", "a"}: false, {"/", "/a"}: true, {".", "C:/a"}: false, {"C:/", "C:/a"}: true, {"./*", "a"}: false,
	} {
		expect(t, fmt.Sprint(pair), paths.Overlap(pair[0], pair[1]), want)
		expect(t, fmt.Sprint(pair), paths.Overlap(pair[1], pair[0]), want)
	}
	expect(t, "exact", exact.Overlap("a", "a/b"), false)
}

func TestEffectiveScopeAndScopedValues(t *testing.T) {
	p := mustCompile(t, strings.Replace(scopePolicy, "roles: [agent]", "roles: [agent], acts_for: {}", 1))
	req := request("agent", "read", `{"path":["src/b/","./src/a/x","src/b"]}`)
	req.User = &User{ID: "u", Roles: []string{"agent"}, Scope: Scope{"file": {"src/b", "/", "src/a/", "../x"}, "region": {"*"}}}
	a := mustAdmit(t, p, req)
	expect(t, "scope", fmt.Sprint(a.Scope), "map[file:[/srv src/a src/b]]")
	expect(t, "values", fmt.Sprint(a.ScopedValues()), "map[file:[src/a/x src/b]]")

	req.Tool, req.Args, req.User.Scope = "maybe", nil, Scope{"shop": {"*"}}
	expect(t, "values of a call that names none", fmt.Sprint(mustAdmit(t, p, req).ScopedValues()), "map[shop:[7 A]]")
}
