# Run with `promtool test rules`. In each test one sidecar has the fault, and one comes near it or is sound.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'postern_ready{pod="faulty"}', values: 0x30}
      - {series: 'postern_ready{pod="other"}', values: 1x30}
    alert_rule_test:
      - alertname: PosternNotReady
        eval_time: 25m
        exp_alerts:
          - exp_labels: {pod: faulty, severity: critical}
            exp_annotations:
              summary: The sidecar is not ready.
              description: Run `sidecar status` for the cause and the remedy.
  - interval: 1m
    input_series:
      - {series: 'postern_healthy{part="audit", pod="faulty"}', values: 0x30}
      - {series: 'postern_healthy{part="audit", pod="other"}', values: 1x30}
    alert_rule_test:
      - alertname: PosternAuditFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {pod: faulty, part: audit, severity: critical}
            exp_annotations:
              summary: The audit log cannot be written, so every call is refused.
              description: Free or grow the disk that holds data_dir. After a failed fsync, restart the sidecar.
  - interval: 1m
    input_series:
      - {series: 'postern_healthy{part="store", pod="faulty"}', values: 0x30}
      - {series: 'postern_healthy{part="store", pod="other"}', values: 1x30}
    alert_rule_test:
      - alertname: PosternStoreDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {pod: faulty, part: store, severity: critical}
            exp_annotations:
              summary: The store is down, so calls with approvals, keys or contracts are refused.
              description: Run `sidecar status` for the database's error.
  - interval: 1m
    input_series:
      - {series: 'postern_certificate_start_timestamp_seconds{pod="faulty"}', values: 0x30}
      - {series: 'postern_certificate_start_timestamp_seconds{pod="other"}', values: 0x30}
      - {series: 'postern_certificate_expiry_timestamp_seconds{pod="faulty"}', values: 1560x30}
      - {series: 'postern_certificate_expiry_timestamp_seconds{pod="other"}', values: 3000x30}
    alert_rule_test:
      - alertname: PosternCertificateNotRenewed
        eval_time: 25m
        exp_alerts:
          - exp_labels: {pod: faulty, severity: critical}
            exp_annotations:
              summary: Under a fifth of the certificate's life is left.
              description: Check the SPIFFE agent, or whatever writes the certificate files.
  - interval: 1m
    input_series:
      - {series: 'postern_policy_refused{pod="faulty"}', values: 1x30}
      - {series: 'postern_policy_refused{pod="other"}', values: 0x30}
    alert_rule_test:
      - alertname: PosternPolicyRefused
        eval_time: 25m
        exp_alerts:
          - exp_labels: {pod: faulty, severity: warning}
            exp_annotations:
              summary: The newest policy was refused, and an older one is in force.
              description: Run `sidecar policy check` on it. A revocation in it does not hold yet.
  - interval: 1m
    input_series:
      - {series: 'postern_healthy{part="policy", pod="faulty"}', values: 0x30}
      - {series: 'postern_healthy{part="policy", pod="other"}', values: 0x30}
      - {series: 'postern_policy_refused{pod="faulty"}', values: 0x30}
      - {series: 'postern_policy_refused{pod="other"}', values: 1x30}
    alert_rule_test:
      - alertname: PosternPolicyUnhealthy
        eval_time: 25m
        exp_alerts:
          - exp_labels: {pod: faulty, part: policy, severity: warning}
            exp_annotations:
              summary: The policy cannot be confirmed, or does not let this sidecar work.
              description: Run `sidecar status` for the cause and the remedy.
  - interval: 1m
    input_series:
      - {series: 'postern_policy_info{job="split", pod="a", hash="1"}', values: 1x30}
      - {series: 'postern_policy_info{job="split", pod="b", hash="2"}', values: 1x30}
      - {series: 'postern_policy_info{job="same", pod="a", hash="1"}', values: 1x30}
      - {series: 'postern_policy_info{job="same", pod="b", hash="1"}', values: 1x30}
    alert_rule_test:
      - alertname: PosternPoliciesDiffer
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: split, severity: warning}
            exp_annotations:
              summary: The sidecars of one job have different policies.
              description: Group postern_policy_info by hash to find those that are behind.
  - interval: 1m
    input_series:
      - {series: 'postern_audit_export_lag_seconds{pod="faulty"}', values: 0+60x30}
      - {series: 'postern_audit_export_lag_seconds{pod="other"}', values: 1x30}
    alert_rule_test:
      - alertname: PosternAuditExportBehind
        eval_time: 25m
        exp_alerts:
          - exp_labels: {pod: faulty, severity: warning}
            exp_annotations:
              summary: Audit records have waited over five minutes to be exported.
              description: Check the collector. The disk fills meanwhile, since retention waits for the export.
  - interval: 1m
    input_series:
      - {series: 'postern_healthy{part="export", pod="faulty"}', values: 0x30}
      - {series: 'postern_audit_export_lag_seconds{pod="faulty"}', values: 0x30}
      - {series: 'postern_healthy{part="export", pod="other"}', values: 0x30}
      - {series: 'postern_audit_export_lag_seconds{pod="other"}', values: 0+60x30}
    alert_rule_test:
      - alertname: PosternAuditExportStuck
        eval_time: 25m
        exp_alerts:
          - exp_labels: {pod: faulty, part: export, severity: warning}
            exp_annotations:
              summary: The audit export cannot read the log or save its place.
              description: Run `sidecar status` for the file and the error.
  - interval: 1m
    input_series:
      - {series: 'postern_approvals_longest_wait_seconds{pod="faulty"}', values: 0+60x30}
      - {series: 'postern_approvals_longest_wait_seconds{pod="other"}', values: 60x30}
    alert_rule_test:
      - alertname: PosternApprovalsWaiting
        eval_time: 25m
        exp_alerts:
          - exp_labels: {pod: faulty, severity: info}
            exp_annotations:
              summary: An approval has waited for over ten minutes.
              description: Run `sidecar approvals list` as an approver.
  - interval: 1m
    input_series:
      - {series: 'postern_decisions_total{reason="SUBJECT_MISMATCH", pod="faulty"}', values: 0x20 1x10}
      - {series: 'postern_decisions_total{reason="SUBJECT_MISMATCH", pod="other"}', values: 1x30}
    alert_rule_test:
      - alertname: PosternUntrustedServer
        eval_time: 25m
        exp_alerts:
          - exp_labels: {pod: faulty, reason: SUBJECT_MISMATCH, severity: warning}
            exp_annotations:
              summary: A server or a tool is not what the policy says it is.
              description: Run `sidecar audit show` with this reason, and `sidecar services`.
  - interval: 1m
    input_series:
      - {series: 'postern_decisions_total{gate="inbound", reason="RULE_ERROR", pod="faulty"}', values: 0+1x30}
      - {series: 'postern_decisions_total{gate="inbound", reason="RULE_ERROR", pod="other"}', values: 0x20 1x10}
    alert_rule_test:
      - alertname: PosternRuleErrors
        eval_time: 25m
        exp_alerts:
          - exp_labels: {pod: faulty, gate: inbound, reason: RULE_ERROR, severity: warning}
            exp_annotations:
              summary: Rules or facts keep failing, which denies those calls.
              description: Run `sidecar audit show --reason RULE_ERROR` for the errors.
  - interval: 1m
    input_series:
      - {series: 'postern_call_duration_seconds_count{outcome="failed", pod="faulty"}', values: 0+10x30}
      - {series: 'postern_call_duration_seconds_count{outcome="failed", pod="other"}', values: 0+1x30}
      - {series: 'postern_call_duration_seconds_count{outcome="ok", pod="faulty"}', values: 0+90x30}
      - {series: 'postern_call_duration_seconds_count{outcome="ok", pod="other"}', values: 0+99x30}
    alert_rule_test:
      - alertname: PosternCallsFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {pod: faulty, severity: warning}
            exp_annotations:
              summary: Over 5% of allowed calls get no answer from their tool.
              description: Run `sidecar status` to see which service or tool server is down.
