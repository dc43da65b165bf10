package cases_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/pkg/policy"
	"github.com/postern/postern/pkg/policy/cases"
)

const comparedPolicy = `version: 1
registry:
  shop: {subject: "spiffe://x/shop", origin: "https://shop.example", grants: ["*"]}
  ann: {subject: "spiffe://x/ann", roles: [clerk], scope: {shop: [A]}}
  bob: {subject: "spiffe://x/bob", roles: [clerk]}
  team: {subject: "spiffe://x/team/*", roles: [reader]}
  fired: {subject: "spiffe://x/team/fired", enabled: false}
roles:
  clerk: {can: [shop/*], cannot: [shop/wipe]}
  reader: {can: [shop/read]}
tools:
  shop/read: {read_only: true}
rules:
  - {id: pay, tools: [shop/pay], effect: allow, when: args.n < 10}
`

func TestCompareSaysWhoGainsAndLosesWhat(t *testing.T) {
	compile := func(text string) *policy.Policy {
		p, err := policy.Compile(policy.File{Name: "p.yaml", Data: []byte(text)})
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	old := compile(comparedPolicy)
	for _, c := range [][3]string{
		{"version: 1", "version: 1 # a comment", "[]"},
		{"  ann:", "  anne:", "[]"},
		{", cannot: [shop/wipe]", "", "[{[ann bob] [shop/wipe] [] []}]"},
		{"args.n < 10", "args.n < 99", "[{[ann bob] [] [] [shop/pay (rules)]}]"},
		{"shop: [A]", "shop: [B]", "[{[ann] [scope shop B] [scope shop A] []}]"},
		{`bob", roles`, `bob", enabled: false, roles`, "[{[bob] [] [shop/* shop/pay shop/read registration] []}]"},
		{"  fired:", "  #", "[{[spiffe://x/team/fired] [shop/read registration role reader] [] []}]"},
		{"can: [shop/read]", "can: [shop/read, shop/new]", "[{[team] [shop/new] [] []}]"},
		{"shop.example", "else.example", "[{[shop] [serving shop at https://else.example] [serving shop at https://shop.example] []}]"},
	} {
		next := compile(strings.Replace(comparedPolicy, c[0], c[1], 1))
		if got := fmt.Sprint(cases.Compare(old, next, time.Now())); got != c[2] {
			t.Errorf("%q to %q: got %s, want %s", c[0], c[1], got, c[2])
		}
	}
	if first := cases.Compare(nil, old, time.Now()); len(first) != 4 {
		t.Errorf("the first policy gives %v, want something for each enabled entry", first)
	}
}
