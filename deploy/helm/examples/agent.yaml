# helm install support deploy/helm/postern -f deploy/helm/examples/agent.yaml
image: registry.example/postern:1
app:
  image: registry.example/support-agent:1
settings:
  agent:
    listen: 127.0.0.1:7400
    mcp: 127.0.0.1:7401
network:
  apiServer: {cidrs: [10.0.0.1/32]}
  egress: # the model's API
    - to: [{ipBlock: {cidr: 192.0.2.0/24}}]
      ports: [{port: 443}]
