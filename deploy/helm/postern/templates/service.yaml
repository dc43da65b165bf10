# Headless, so that callers see each replica and spread their calls.
apiVersion: v1
kind: Service
metadata: {{- include "postern.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "postern.selector" . | nindent 4 }}
  ports:
    - {name: postern-admin, port: 7490}
    {{- if .Values.settings.serve }}
    - {name: postern, port: 7443}
    {{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "postern.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "postern.selector" . | nindent 6 }}
{{- end }}
