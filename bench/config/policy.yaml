version: 1
users:
  - {issuer: "https://login.example", audience: postern, jwks: certs/jwks.json, claims: {roles: roles, scope: {shop: shops}}}
roles:
  clerk: {can: ["shop/*"]}
  manager: {can: [shop/read], delegates: [shop/read]}
tools:
  shop/*: {scoped_args: {shop: [shop]}}
  shop/read: {read_only: true}
  shop/bench.Orders.Read: {read_only: true}
  shop/lookup: {read_only: true}
  shop/informed:
    read_only: true
    facts:
      order: {tool: lookup, args: {amount: args.amount, id: args.id, shop: args.shop}}
  shop/redacted:
    read_only: true
    result: {redact: [phone, email, id_card, bank_card, secret]}
rules:
  - {id: large-amounts, tools: ["shop/*"], effect: deny, when: "args.amount > 1000"}
  - {id: same-order, tools: [shop/informed], effect: deny, when: "facts.order.id != args.id"}
  - {id: writes, tools: [shop/write], effect: allow}
  - {id: asks, tools: [shop/asked], effect: ask, approvers: [manager]}
# The registry comes last, so that a run can add agents to it.
registry:
  shop: {subject: "spiffe://example.org/shop", origin: "https://@shop@", grants: ["*"]}
  clerk: {subject: "spiffe://example.org/clerk", roles: [clerk], scope: {shop: [north]}}
  portal: {subject: "spiffe://example.org/portal", roles: [clerk], scope: {shop: [north]}, acts_for: {roles: [clerk]}}
  manager: {subject: "spiffe://example.org/manager", roles: [manager], scope: {shop: [north]}}
