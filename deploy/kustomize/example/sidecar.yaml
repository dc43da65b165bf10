identity: {socket: "unix:///run/postern/spiffe/spire-agent.sock"}
policy: {configmap: postern/policy, service_account: /run/postern/kubernetes}
data_dir: /var/lib/postern
store: embedded
admin: :7490
serve:
  listen: :7443
  upstreams:
    - grpc: 127.0.0.1:9000
