{{- include "postern.check" . }}
{{- $app := deepCopy .Values.app }}
{{- $handover := 0 }}
{{- if .Values.settings.serve }}
  {{- /* Kubernetes stops the app before its sidecar, which would go on taking calls for it. */}}
  {{- $handover = int .Values.shutdown.handoverSeconds }}
  {{- if not (dig "lifecycle" "preStop" nil $app) }}
    {{- $app = merge $app (dict "lifecycle" (dict "preStop" (dict "sleep" (dict "seconds" $handover)))) }}
  {{- end }}
{{- end -}}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "postern.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ .Release.Name | quote }}
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
  selector:
    matchLabels: {{- include "postern.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        postern/sidecar: "true"
        {{- if .Values.settings.serve }}
        postern/serves: "true"
        {{- end }}
        {{- include "postern.selector" . | nindent 8 }}
        {{- with .Values.pod.labels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        postern/settings: {{ include "postern.settings" . | sha256sum | quote }}
        {{- with .Values.pod.annotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      automountServiceAccountToken: false
      shareProcessNamespace: false
      # The last 30 s are for the sidecar, which drains for up to 25.
      terminationGracePeriodSeconds: {{ add $handover .Values.shutdown.appSeconds 30 }}
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.pod.nodeSelector }}
      tolerations: {{ toJson .Values.pod.tolerations }}
      affinity: {{ toJson .Values.pod.affinity }}
      initContainers:
        - name: postern
          image: {{ required "set image to the sidecar's image" .Values.image | quote }}
          args: [run, -c, /etc/postern/sidecar.yaml]
          restartPolicy: Always
          ports:
            - {name: postern-admin, containerPort: 7490}
            {{- if .Values.settings.serve }}
            - {name: postern, containerPort: 7443}
            {{- end }}
          env:
            - name: POSTERN_POD_INDEX
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
            {{- with .Values.store.secret }}
            - name: POSTERN_STORE
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: {{ quote $.Values.store.key }}}}
            {{- end }}
            {{- with .Values.sidecar.env }}{{ toYaml . | nindent 12 }}{{ end }}
          # Not /readyz: that waits for the tool server, which starts only after this probe.
          startupProbe:
            httpGet: {path: /healthz, port: 7490}
            periodSeconds: 1
            failureThreshold: 180
          readinessProbe:
            httpGet: {path: /readyz, port: 7490}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: 7490}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.sidecar.resources | nindent 12 }}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: postern-settings, mountPath: /etc/postern, readOnly: true}
            - {name: postern-spiffe, mountPath: /run/postern/spiffe, readOnly: true}
            - {name: postern-token, mountPath: /run/postern/kubernetes, readOnly: true}
            - {name: postern-data, mountPath: /var/lib/postern}
            {{- with .Values.sidecar.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      containers: {{- list $app | toYaml | nindent 8 }}
      volumes:
        - name: postern-settings
          configMap: {name: {{ .Release.Name }}-sidecar}
        - name: postern-spiffe
          csi: {driver: {{ quote .Values.spiffe.driver }}, readOnly: true}
        - name: postern-token
          projected:
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 3600}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
        {{- with .Values.pod.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
  volumeClaimTemplates:
    - metadata: {name: postern-data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: {requests: {storage: {{ quote .Values.storage.size }}}}
