identity:
  socket: unix:///run/spire/agent.sock
  id: spiffe://example.org/market
policy: policy.yaml
candidate_policy: ../next
store: postgres://postern:${SECRET}@db/postern?sslmode=verify-full
audit: {retain: 30d, key_file: k}
admin: :7490
resolve:
  Refund.example:443: 127.0.0.1:7443
  b.example:8443: [10.0.0.1, "::1"]
jwks:
  https://login.example: jwks.json
agent:
  listen: unix:agent.sock
  mcp: "[::1]:7401"
  ceiling: [market/*, a/b]
serve:
  listen: 0.0.0.0:7443
  endpoint: https://market.example/query
  forward_headers: [X-Request-ID]
  webhook: {url: "https://hooks.example/postern", secret_file: hook}
  upstreams:
    - grpc: 127.0.0.1:9000
      descriptors: api.binpb
      headers:
        Authorization: {jwt_svid: api}
        x-version: 1.10
    - mcp: http://127.0.0.1:9001/mcp
      prefix: crm_
      headers:
        x-key: {file: key, prefix: "Key "}
        x-other: {env: SECRET}
        authorization:
          token_exchange:
            url: https://login.example/token
            audience: crm
            scope: read write
            client_id: postern
            client_secret_file: client
    - command: [bin/server, --port, 0080, "$${HOME}"]
      env: {A: "${TRICKY}", DEBUG: true}
    - a2a: http://127.0.0.1:9002
      push_urls: ["https://hooks.example"]
