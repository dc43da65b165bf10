apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: policy-reader
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [policy]
    verbs: [list, watch]
---
# RBAC cannot limit `create` to one name, so it is left out: create the ConfigMap empty.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: policy-publisher
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [policy]
    verbs: [list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: policy-readers
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: policy-reader}
subjects: # one for each workload
  - {kind: ServiceAccount, name: shop, namespace: tools}
