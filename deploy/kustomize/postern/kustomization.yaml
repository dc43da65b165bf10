# Adds the sidecar to each StatefulSet with the label postern/sidecar: "true".
# ../example shows what a kustomization has to bring; docs/kubernetes.md explains it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - networkpolicy.yaml
patches:
  - target: {kind: StatefulSet, labelSelector: postern/sidecar=true}
    path: sidecar.yaml
  # A merge would replace the workload's own claims, so this one is appended.
  - target: {kind: StatefulSet, labelSelector: postern/sidecar=true}
    patch: |
      - op: add
        path: /spec/volumeClaimTemplates/-
        value:
          metadata: {name: postern-data}
          spec:
            accessModes: [ReadWriteOnce]
            resources: {requests: {storage: 10Gi}}
  # This fails the build, with the path as its message.
  - target: {kind: Deployment|DaemonSet|ReplicaSet|Job|CronJob|Pod, labelSelector: postern/sidecar=true}
    patch: |
      - op: remove
        path: /the sidecar needs a StatefulSet so that each audit log outlives its pod
