apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tools
resources:
  - shop.yaml
components:
  - ../postern
images:
  - {name: postern.invalid/sidecar, newName: registry.example/postern, newTag: "1"}
configMapGenerator:
  - {name: postern-settings, files: [sidecar.yaml]}
