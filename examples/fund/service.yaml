identity: {dir: ../../certs/market}
policy: policy.yaml
data_dir: data/market
jwks: {https://login.example: ../../certs/jwks.json} # the development issuer stands in for the provider
serve:
  listen: 127.0.0.1:7443
  upstreams:
    - grpc: 127.0.0.1:9000
