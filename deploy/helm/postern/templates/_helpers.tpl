{{- define "postern.selector" -}}
app.kubernetes.io/name: postern
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "postern.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "postern.selector" . | nindent 2 }}
{{- end }}

{{/* The text of sidecar.yaml. */}}
{{- define "postern.settings" -}}
{{- $settings := deepCopy .Values.settings }}
{{- $own := dict "data_dir" "/var/lib/postern" "admin" ":7490" "store" (ternary "embedded" "${POSTERN_STORE}" (empty .Values.store.secret)) }}
{{- $_ := set $own "identity" (dict "socket" (print "unix:///run/postern/spiffe/" .Values.spiffe.socket)) }}
{{- $_ = set $own "policy" (dict "configmap" .Values.policy.configMap "deny_after" .Values.policy.denyAfter "service_account" "/run/postern/kubernetes") }}
{{- range $key, $value := $own }}
  {{- if hasKey $settings $key }}{{ fail (printf "the chart sets settings.%s itself; remove it, and see values.yaml" $key) }}{{ end }}
  {{- $_ = set $settings $key $value }}
{{- end }}
{{- with $settings.serve }}
  {{- if hasKey . "listen" }}{{ fail "the chart sets settings.serve.listen itself, to port 7443; remove it" }}{{ end }}
  {{- $_ = set . "listen" ":7443" }}
{{- end }}
{{- toYaml $settings }}
{{- end }}

{{/* Values that would run, but not safely. */}}
{{- define "postern.check" -}}
{{- if not (or .Values.settings.agent .Values.settings.serve) }}
  {{- fail "the sidecar has nothing to do; set settings.agent, settings.serve or both" }}
{{- end }}
{{- if and .Values.settings.serve (gt (int .Values.replicas) 1) (not .Values.store.secret) }}
  {{- fail "replicas with a store each could run one approved call twice; set store.secret to a Secret with a postgres:// URL, or keep replicas at 1" }}
{{- end }}
{{- $_ := required "set app.image to the image of the agent or tool server" .Values.app.image }}
{{- include "postern.checkApp" . }}
{{- end }}

{{/* Values that would give the app what is its sidecar's. */}}
{{- define "postern.checkApp" -}}
{{- $app := .Values.app }}
{{- if dig "securityContext" "privileged" false $app }}
  {{- fail "a privileged app could take its sidecar's key; remove app.securityContext.privileged" }}
{{- end }}
{{- $mounted := list }}
{{- range concat ($app.volumeMounts | default list) ($app.volumeDevices | default list) }}
  {{- $mounted = append $mounted .name }}
  {{- if hasPrefix "postern-" .name }}
    {{- fail (printf "with the volume %s, the app could act as its sidecar or alter its log; remove it from app" .name) }}
  {{- end }}
{{- end }}
{{- $secrets := list }}
{{- range .Values.pod.volumes }}
  {{- if or (eq (dig "csi" "driver" "" .) $.Values.spiffe.driver) (and (has .name $mounted) (hasKey . "hostPath")) }}
    {{- fail (printf "with the volume %s, the app could fetch its sidecar's key; remove it from pod.volumes" .name) }}
  {{- end }}
  {{- if has .name $mounted }}
    {{- if hasPrefix "postern-data-" (dig "persistentVolumeClaim" "claimName" "" .) }}
      {{- fail (printf "with the volume %s, the app could alter a sidecar's log and store; remove it from app" .name) }}
    {{- end }}
    {{- $secrets = append $secrets (dig "secret" "secretName" "" .) }}
    {{- range dig "projected" "sources" list . }}{{ $secrets = append $secrets (dig "secret" "name" "" .) }}{{ end }}
  {{- end }}
{{- end }}
{{- range $app.envFrom }}{{ $secrets = append $secrets (dig "secretRef" "name" "" .) }}{{ end }}
{{- range $app.env }}{{ $secrets = append $secrets (dig "valueFrom" "secretKeyRef" "name" "" .) }}{{ end }}
{{- if and .Values.store.secret (has .Values.store.secret $secrets) }}
  {{- fail (printf "with the Secret %s, the app could write approvals and contracts into the store; give the store a Secret and a database user of its own" .Values.store.secret) }}
{{- end }}
{{- end }}
