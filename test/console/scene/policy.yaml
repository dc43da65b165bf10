version: 1

registry:
  refunds:
    subject: spiffe://example.org/refunds
    origin: https://@refunds@
    grants: [read_order, issue_refund]
    auditors: [auditor]
  inventory:
    subject: spiffe://example.org/inventory
    origin: https://@inventory@
    grants: [find_part, reserve, ship]
    auditors: [auditor]
  support: {subject: "spiffe://example.org/support", roles: [support], scope: {shop: [north, south]}}
  lead: {subject: "spiffe://example.org/lead", roles: [lead], scope: {shop: "*"}}
  worker: {subject: "spiffe://example.org/worker", roles: [worker], scope: {shop: "*"}}
  picker: {subject: "spiffe://example.org/picker", roles: [worker], scope: {shop: [north]}}
  lena: {subject: "spiffe://example.org/lena", roles: [finance, auditor], scope: {shop: "*"}}
  north-auditor: {subject: "spiffe://example.org/north-auditor", roles: [auditor], scope: {shop: [north]}}
  # It has roles of its own, so that a test notices if it ever acts as itself.
  portal: {subject: "spiffe://example.org/portal", relays_approvals: console, roles: [finance, auditor], scope: {shop: "*"}}

users:
  - issuer: http://@provider@
    audience: agents
    claims: {roles: roles, scope: {shop: shops}}

roles:
  support: {can: [refunds/*, inventory/find_part, inventory/ship]}
  lead: {can: [refunds/read_order, inventory/*], delegates: [inventory/*]}
  worker: {by_contract: [inventory/*], delegates: [inventory/*], cannot: [inventory/ship]}
  finance: {}
  auditor: {}

tools:
  refunds/read_order: {read_only: true, scoped_args: {shop: [shop]}, record: [order]}
  refunds/read_risk: {read_only: true}
  refunds/issue_refund:
    scoped_args: {shop: [shop]}
    facts:
      order: {tool: read_risk, args: {paid: "1240", earlier_refunds: "2"}}
    risk: args.amount / 100
  inventory/find_part: {read_only: true}
  inventory/ship: {pin: "sha256:5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e"}

rules:
  - {id: routine, tools: [refunds/issue_refund], effect: allow}
  - id: large-refund
    tools: [refunds/issue_refund]
    when: args.amount > 500
    effect: ask
    approvers: [finance]
    remember: [shop]
    message: Refund {{ args.amount }} of the {{ facts.order.paid }} that were paid.
  - {id: reservations, tools: [inventory/reserve], effect: ask, approvers: [finance]}
