apiVersion: v2
name: postern
description: An agent or a tool server, with the Postern sidecar beside it
version: 0.1.0
# Native sidecars, the preStop sleep action and the pod-index label.
kubeVersion: ">=1.30.0-0"
