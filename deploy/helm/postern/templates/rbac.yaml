apiVersion: v1
kind: ServiceAccount
metadata: {{- include "postern.metadata" . | nindent 2 }}
automountServiceAccountToken: false
{{- if .Values.policy.createRBAC }}
{{- $name := printf "postern:%s:%s" .Release.Namespace .Release.Name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ dir .Values.policy.configMap | quote }}
  labels: {{- include "postern.selector" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ base .Values.policy.configMap | quote }}]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ dir .Values.policy.configMap | quote }}
  labels: {{- include "postern.selector" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
