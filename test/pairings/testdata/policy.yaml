version: 1

users:
  - {issuer: "https://login.example", audience: postern, claims: {roles: roles, scope: {shop: shops}}}

registry:
  shop:
    subject: spiffe://example.org/shop
    origin: https://@shop@
    grants: [shop.Orders.Get, shop.Orders.Redacted, shop.Orders.Place, shop.Orders.Refund, shop.Orders.Ship, shop.Orders.Hidden]
  clerk: {subject: "spiffe://example.org/clerk", roles: [clerk], scope: {shop: [north, south]}}
  portal: {subject: "spiffe://example.org/portal", roles: [clerk], scope: {shop: "*"}, acts_for: {roles: [clerk]}}
  boss: {subject: "spiffe://example.org/boss", roles: [boss], scope: {shop: "*"}}

roles:
  clerk:
    can: [shop/shop.Orders.Get, shop/shop.Orders.Redacted, shop/shop.Orders.Place, shop/shop.Orders.Refund, shop/shop.Orders.Ungranted]
    by_contract: [shop/shop.Orders.Ship]
  boss: {delegates: [shop/shop.Orders.Ship]}

tools:
  shop/shop.Orders.*:
    scoped_args: {shop: [shop]}
    schema: {properties: {id: {type: integer, minimum: 1}}}
  shop/shop.Orders.Get: {read_only: true}
  shop/shop.Orders.Redacted:
    read_only: true
    result: {redact: [email], forbid: [internal only]}

rules:
  - {id: routine, tools: [shop/shop.Orders.Place, shop/shop.Orders.Ship], effect: allow}
  # As a double, this number equals the one that the cases place.
  - {id: frozen, tools: [shop/shop.Orders.Place], effect: deny, when: args.id == 9007199254740992}
  - {id: refunds, tools: [shop/shop.Orders.Refund], effect: ask, approvers: [boss]}
