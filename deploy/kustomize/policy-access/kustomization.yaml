# Who may read and who may publish the ConfigMap postern/policy. It is apart from the
# component because a workload's `namespace` would move these out of the policy's.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: postern
resources:
  - rbac.yaml
