package policy

import (
	"reflect"
	"strings"
	"testing"
)

const loggedScopePolicy = `
version: 1
registry:
  shop: {subject: "spiffe://x/shop", origin: "https://shop.example", grants: ["*"]}
  clerk: {subject: "spiffe://x/clerk", roles: [clerk], scope: {shop: "*", owner: "*"}}
roles:
  clerk: {can: [shop/*]}
tools:
  shop/read: {scoped_args: {shop: [shop]}}
  shop/secret*: {scoped_args: {shop: [shop], owner: [who.id]}, sensitive: [who]}
  sh*: {timeout: 5s}
`

func TestLoggedScopeKeepsOnlyWhatTheLogMay(t *testing.T) {
	p := mustCompile(t, loggedScopePolicy)
	for _, c := range []struct{ tool, args, want string }{
		{"plain", `{"shop":"A"}`, `{}`},
		{"read", `{"shop":["B","A"]}`, `{"shop":["A","B"]}`},
		{"read", `{"shop":"mei@example.org"}`, `{"shop":["*"]}`},
		{"read", `{"shop":"` + strings.Repeat("a", 300) + `"}`, `{"shop":["*"]}`},
		{"secret", `{"shop":"A","who":{"id":"mei"}}`, `{"owner":["*"],"shop":["A"]}`},
	} {
		request := &Request{Caller: Identity{Subject: "spiffe://x/clerk"}, Service: "shop", Tool: c.tool, Args: []byte(c.args)}
		admitted, denial := p.Admit(request, NewAnnouncement("shop", "", []Definition{{Name: c.tool}}))
		if denial != nil {
			t.Fatal(denial)
		}
		if got := string(admitted.LoggedScope()); got != c.want {
			t.Errorf("%s %s: got %s, want %s", c.tool, c.args, got, c.want)
		}
	}
	if got := p.WholeScope("shop"); !reflect.DeepEqual(got, Scope{"shop": {"*"}, "owner": {"*"}}) {
		t.Errorf("the whole scope is %v", got)
	}
}
