# Policies add up: allow the API server, and whatever else the pod needs, in one of your own.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: postern
spec:
  podSelector: {matchLabels: {postern/sidecar: "true"}}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
      to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
          podSelector: {matchLabels: {k8s-app: kube-dns}}
    - ports: [{port: 7443}]
      to:
        - namespaceSelector: {}
          podSelector: {matchLabels: {postern/serves: "true"}}
---
# Only where the sidecar holds the port. In any other pod the app could listen on it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: postern-serves
spec:
  podSelector: {matchLabels: {postern/sidecar: "true", postern/serves: "true"}}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7443}]
