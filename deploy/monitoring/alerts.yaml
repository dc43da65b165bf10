# Prometheus alert rules for Postern. docs/observability.md describes the metrics.
groups:
  - name: postern
    rules:
      - alert: PosternNotReady
        expr: postern_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The sidecar is not ready.
          description: Run `sidecar status` for the cause and the remedy.
      - alert: PosternAuditFailing
        expr: postern_healthy{part="audit"} == 0
        labels: {severity: critical}
        annotations:
          summary: The audit log cannot be written, so every call is refused.
          description: Free or grow the disk that holds data_dir. After a failed fsync, restart the sidecar.
      - alert: PosternStoreDown
        expr: postern_healthy{part="store"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The store is down, so calls with approvals, keys or contracts are refused.
          description: Run `sidecar status` for the database's error.
      - alert: PosternCertificateNotRenewed
        expr: |
          postern_certificate_expiry_timestamp_seconds - time()
            < (postern_certificate_expiry_timestamp_seconds - postern_certificate_start_timestamp_seconds) / 5
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Under a fifth of the certificate's life is left.
          description: Check the SPIFFE agent, or whatever writes the certificate files.
      - alert: PosternPolicyRefused
        expr: postern_policy_refused == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The newest policy was refused, and an older one is in force.
          description: Run `sidecar policy check` on it. A revocation in it does not hold yet.
      - alert: PosternPolicyUnhealthy
        expr: postern_healthy{part="policy"} == 0 unless ignoring (part) postern_policy_refused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The policy cannot be confirmed, or does not let this sidecar work.
          description: Run `sidecar status` for the cause and the remedy.
      - alert: PosternPoliciesDiffer
        expr: count by (job) (count by (job, hash) (postern_policy_info)) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The sidecars of one job have different policies.
          description: Group postern_policy_info by hash to find those that are behind.
      - alert: PosternAuditExportBehind
        expr: postern_audit_export_lag_seconds > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Audit records have waited over five minutes to be exported.
          description: Check the collector. The disk fills meanwhile, since retention waits for the export.
      - alert: PosternAuditExportStuck
        expr: postern_healthy{part="export"} == 0 unless ignoring (part) postern_audit_export_lag_seconds > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The audit export cannot read the log or save its place.
          description: Run `sidecar status` for the file and the error.
      - alert: PosternApprovalsWaiting
        expr: postern_approvals_longest_wait_seconds > 600
        labels: {severity: info}
        annotations:
          summary: An approval has waited for over ten minutes.
          description: Run `sidecar approvals list` as an approver.
      - alert: PosternUntrustedServer
        expr: increase(postern_decisions_total{reason=~"SUBJECT_MISMATCH|ORIGIN_MISMATCH|DEFINITION_CHANGED"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A server or a tool is not what the policy says it is.
          description: Run `sidecar audit show` with this reason, and `sidecar services`.
      - alert: PosternRuleErrors
        expr: rate(postern_decisions_total{gate="inbound", reason="RULE_ERROR"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Rules or facts keep failing, which denies those calls.
          description: Run `sidecar audit show --reason RULE_ERROR` for the errors.
      - alert: PosternCallsFailing
        expr: |
          sum without (outcome) (rate(postern_call_duration_seconds_count{outcome=~"failed|degraded"}[5m]))
            / sum without (outcome) (rate(postern_call_duration_seconds_count[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of allowed calls get no answer from their tool.
          description: Run `sidecar status` to see which service or tool server is down.
