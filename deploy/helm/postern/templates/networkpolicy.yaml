{{- $network := .Values.network -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "postern.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "postern.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- if .Values.settings.serve }}
    - ports: [{port: 7443}]
    {{- end }}
    {{- with $network.monitoring }}
    - ports: [{port: 7490}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- with $network.ingress }}{{ toYaml . | nindent 4 }}{{ end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
      to: {{- toYaml $network.dns | nindent 8 }}
    - ports: [{port: {{ $network.apiServer.port }}}]
      to:
        {{- range $network.apiServer.cidrs }}
        - ipBlock: {cidr: {{ quote . }}}
        {{- else }}
        {{- fail "set network.apiServer.cidrs, such as [10.0.0.1/32], and its port; `kubectl get endpointslice kubernetes` shows both" }}
        {{- end }}
    {{- if .Values.settings.agent }}
    - ports: [{port: 7443}]
      to:
        - namespaceSelector: {}
          podSelector: {matchLabels: {postern/serves: "true"}}
    {{- end }}
    {{- with $network.egress }}{{ toYaml . | nindent 4 }}{{ end }}
