identity: {dir: ../../certs/reviewer}
policy: policy.yaml
data_dir: data/reviewer
resolve: {"repo.example:443": 127.0.0.1:7443} # the origin is not in DNS
agent:
  listen: 127.0.0.1:7420
