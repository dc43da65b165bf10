apiVersion: v1
kind: ServiceAccount
metadata:
  name: shop
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shop
  labels:
    postern/sidecar: "true"
spec:
  serviceName: shop
  volumeClaimTemplates: [] # the component adds to this list, so it must be there
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop, postern/serves: "true"} # the second opens port 7443; an agent leaves it out
    spec:
      serviceAccountName: shop
      containers:
        - name: app
          image: registry.example/shop-tools:1
          # Kubernetes stops the app before its sidecar. This lets callers move away first.
          lifecycle: {preStop: {sleep: {seconds: 40}}}
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  clusterIP: None
  selector: {app: shop}
  ports:
    - {name: postern, port: 7443}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: shop
spec:
  podSelector: {matchLabels: {app: shop}}
  policyTypes: [Egress]
  egress: # the API server: kubectl get endpointslice kubernetes
    - to: [{ipBlock: {cidr: 10.0.0.1/32}}]
      ports: [{port: 6443}]
