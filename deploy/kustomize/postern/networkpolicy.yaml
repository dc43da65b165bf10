# Policies add up: allow the API server, and whatever else the pod needs, in one of your own.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: postern
spec:
  podSelector: {matchLabels: {postern/sidecar: "true"}}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 7443}]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
      to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
          podSelector: {matchLabels: {k8s-app: kube-dns}}
    - ports: [{port: 7443}]
      to:
        - namespaceSelector: {}
          podSelector: {matchLabels: {postern/sidecar: "true"}}
