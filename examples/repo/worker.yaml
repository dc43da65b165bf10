identity: {dir: ../../certs/worker}
policy: policy.yaml
data_dir: data/worker
resolve: {"repo.example:443": 127.0.0.1:7443} # the origin is not in DNS
agent:
  listen: 127.0.0.1:7410
