# One release is one workload. docs/kubernetes.md explains each part.

# The sidecar's image. Required.
image: ""
imagePullSecrets: []
# A workload that serves tools needs store.secret for more than one.
replicas: 1

# The agent or tool server: a container as Kubernetes takes it. It needs an image.
app:
  name: app
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL]}

# The sidecar's settings, as in sidecar.yaml: agent, serve or both, and anything but
# identity, policy, data_dir, store, admin and serve.listen, which the chart sets.
settings: {}

policy:
  configMap: postern/policy
  denyAfter: 10m
  # Whether to make the Role and RoleBinding, which go in the ConfigMap's namespace.
  createRBAC: true

# The SPIFFE CSI driver, and the name of the Workload API socket in its volume.
spiffe:
  driver: csi.spiffe.io
  socket: spire-agent.sock

# A Secret whose key holds a postgres:// URL. Without it, the store is on the replica's volume.
store:
  secret: ""
  key: url

# Each replica's volume, for its audit log. It is kept when the pod or the release is deleted.
storage:
  size: 10Gi
  className: ""

sidecar:
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {cpu: "1", memory: 256Mi}
  env: []
  volumeMounts: []

network:
  # The API server's own addresses and port: kubectl get endpointslice kubernetes. Required.
  apiServer: {cidrs: [], port: 6443}
  # Peers, as in a NetworkPolicy: the cluster's DNS, and who may read /metrics.
  dns:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
      podSelector: {matchLabels: {k8s-app: kube-dns}}
  monitoring: []
  # Further rules, as in a NetworkPolicy: a model's API, PostgreSQL, an identity provider, the app's own users.
  ingress: []
  egress: []

shutdown:
  # How long a tool server goes on after its pod leaves DNS, for callers to move to other replicas.
  handoverSeconds: 40
  # How long the app may then take to stop. The sidecar's drain comes on top.
  appSeconds: 30

pod:
  labels: {}
  annotations: {}
  volumes: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
