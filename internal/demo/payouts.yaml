# A second file of the same policy: a service that moves money, and the agents around it.
version: 1

registry:
  payouts:
    subject: spiffe://example.org/payouts
    origin: https://payouts.example
    grants: [pay]
    auditors: [finance]
  lead: {subject: "spiffe://example.org/lead", roles: [lead], scope: {shop: "*"}}
  worker: {subject: "spiffe://example.org/worker", roles: [worker], scope: {shop: "*"}}
  finance: {subject: "spiffe://example.org/finance", roles: [finance], scope: {shop: "*"}}

roles:
  lead: {delegates: [payouts/pay]}
  worker: {by_contract: [payouts/pay]}
  finance: {}

tools:
  payouts/pay:
    scoped_args: {shop: [shop]}
    record: [amount]

rules:
  - {id: payouts, tools: [payouts/pay], effect: allow}
  - id: large-payout
    tools: [payouts/pay]
    when: args.amount > 100
    effect: ask
    approvers: [finance]
    message: Pay {{ args.amount }} to {{ args.shop }}.
