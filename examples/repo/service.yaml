identity: {dir: ../../certs/repo}
policy: policy.yaml
data_dir: data/repo
serve:
  listen: 127.0.0.1:7443
  upstreams:
    - grpc: 127.0.0.1:9000
