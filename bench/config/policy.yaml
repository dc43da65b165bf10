version: 1
roles:
  clerk: {can: ["shop/*"]}
tools:
  shop/read:
    read_only: true
    scoped_args: {shop: [shop]}
  shop/bench.Orders.Read:
    read_only: true
    scoped_args: {shop: [shop]}
rules:
  - {id: large-amounts, tools: ["shop/*"], effect: deny, when: "args.amount > 1000"}
registry:
  shop: {subject: "spiffe://example.org/shop", origin: "https://@shop@", grants: ["*"]}
  clerk: {subject: "spiffe://example.org/clerk", roles: [clerk], scope: {shop: [north]}}
