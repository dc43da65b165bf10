apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-sidecar
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "postern.selector" . | nindent 4 }}
data:
  sidecar.yaml: |
    {{- include "postern.settings" . | nindent 4 }}
