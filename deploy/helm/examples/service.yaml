# helm install shop deploy/helm/postern -f deploy/helm/examples/service.yaml
# Its origin in the policy is https://shop.NAMESPACE.svc:7443.
image: registry.example/postern:1
app:
  image: registry.example/shop-tools:1
settings:
  serve:
    upstreams:
      - grpc: 127.0.0.1:9000
network:
  apiServer: {cidrs: [10.0.0.1/32]}
  monitoring:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
