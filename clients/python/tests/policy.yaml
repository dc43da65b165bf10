version: 1

users:
  - {issuer: "https://login.example", audience: postern, claims: {roles: roles}}

registry:
  shop: {subject: "spiffe://example.org/shop", origin: "https://@shop@", grants: ["*"]}
  depot: {subject: "spiffe://example.org/depot", origin: "https://@depot@", grants: ["*"]} # never started
  clerk: {subject: "spiffe://example.org/clerk", roles: [clerk], scope: {shop: [north, south]}}
  portal: {subject: "spiffe://example.org/portal", roles: [clerk], acts_for: {roles: [clerk]}}
  boss: {subject: "spiffe://example.org/boss", roles: [boss], scope: {shop: "*"}}

roles:
  clerk:
    can: [shop/read, shop/write, shop/pay, shop/runs, shop/broken, shop/hang, shop/sorry, depot/*]
    by_contract: [shop/ship]
  boss: {delegates: [shop/ship]}

tools:
  shop/read: {read_only: true, result: {forbid: [internal only]}}
  shop/runs: {read_only: true}
  shop/hang: {timeout: 1s}
  shop/ship: {scoped_args: {shop: [shop]}}

rules:
  - {id: routine, tools: [shop/write, shop/ship, shop/broken, shop/hang, shop/sorry], effect: allow}
  - {id: frozen, tools: [shop/write], effect: deny, when: has(args.frozen), message: That order is frozen.}
  - {id: payments, tools: [shop/pay], effect: ask, approvers: [boss]}
