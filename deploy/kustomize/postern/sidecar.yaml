apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: any
spec:
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
  template:
    metadata:
      labels:
        postern/sidecar: "true"
    spec:
      automountServiceAccountToken: false
      shareProcessNamespace: false
      hostPID: false
      hostNetwork: false # no NetworkPolicy would apply, and the whole node could use the agent port
      # 40 s for callers to move away, 30 for the app to stop, and 30 for the sidecar, which drains for up to 25.
      terminationGracePeriodSeconds: 100
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
      initContainers:
        - name: postern
          image: postern.invalid/sidecar # never resolves; replace it under `images`
          args: [run, -c, /etc/postern/sidecar.yaml]
          restartPolicy: Always
          ports:
            - {name: postern-admin, containerPort: 7490}
            - {name: postern, containerPort: 7443}
          env:
            - name: POSTERN_POD_INDEX
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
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
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {cpu: "1", memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: postern-settings, mountPath: /etc/postern, readOnly: true}
            - {name: postern-spiffe, mountPath: /run/postern/spiffe, readOnly: true}
            - {name: postern-token, mountPath: /run/postern/kubernetes, readOnly: true}
            - {name: postern-data, mountPath: /var/lib/postern}
      volumes:
        - name: postern-settings
          configMap: {name: postern-settings}
        - name: postern-spiffe
          csi: {driver: csi.spiffe.io, readOnly: true}
        - name: postern-token
          projected:
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 3600}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
