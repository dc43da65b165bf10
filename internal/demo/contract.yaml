task: T-1
goal: Pay out shop-A's refunds
holder: worker
tools: [payouts/pay]
scope: {shop: [shop-A]}
ttl: 8h
max_calls: 20
