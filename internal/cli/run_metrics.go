package cli

import (
	"net/http"

	"github.com/postern/postern/internal/admin"
	"github.com/postern/postern/internal/approval"
	"github.com/postern/postern/internal/store"
)

// adminHandler serves the probes and the metrics. Every other part must be open.
func (s *sidecar) adminHandler() http.Handler {
	s.measureState()
	s.measureHealth()
	s.measureExport()
	mux := admin.Probes(s.checks)
	mux.Handle("GET /metrics", s.observers.Metrics.Handler())
	return mux
}

func (s *sidecar) measureState() {
	m := s.observers.Metrics
	m.Info("postern_build_info", "The sidecar's version.", "version", version)
	m.Info("postern_policy_info", "The policy in force.", "hash", func() string { return s.policy.Current().Hash() })
	m.Gauge("postern_policy_loaded_timestamp_seconds", "When the policy in force was loaded.",
		func() float64 { return float64(s.policy.LoadedAt().Unix()) })
	m.Gauge("postern_policy_refused", "1 while the newest policy is refused and an older one is in force.",
		func() float64 { return oneIf(s.policy.Problem() != nil) })
	m.Gauge("postern_certificate_start_timestamp_seconds", "When the SVID became valid.",
		func() float64 { return float64(s.identity.Self().NotBefore().Unix()) })
	m.Gauge("postern_certificate_expiry_timestamp_seconds", "When the SVID expires.",
		func() float64 { return float64(s.identity.Self().NotAfter().Unix()) })
}

func (s *sidecar) measureHealth() {
	m := s.observers.Metrics
	m.Gauge("postern_ready", "1 while /readyz succeeds.", func() float64 { return oneIf(s.ready()) })
	for part, checks := range s.checks.ByPart() {
		m.Gauge("postern_healthy", "0 while `sidecar status` reports a problem with the part.",
			func() float64 { return oneIf(len(checks.Problems()) == 0) }, "part", part)
	}
}

func (s *sidecar) measureApprovals(db *store.Store) {
	m := s.observers.Metrics
	if m == nil {
		return
	}
	backlog := approval.WatchBacklog(db)
	m.Gauge("postern_approvals_pending", "The service's approvals that wait for a verdict or an answer.",
		func() float64 { return float64(backlog.Count()) })
	m.Gauge("postern_approvals_longest_wait_seconds", "The age of the oldest pending approval.",
		func() float64 { return backlog.LongestWait().Seconds() })
}

func (s *sidecar) measureExport() {
	if s.export == nil {
		return
	}
	m := s.observers.Metrics
	m.Gauge("postern_audit_export_lag_records", "Audit records that are not exported yet.",
		func() float64 { return max(float64(s.audit.Sequence())-float64(s.export.Exported()), 0) })
	m.Gauge("postern_audit_export_lag_seconds", "The age of the oldest audit record that waits to be exported.",
		func() float64 { return s.export.Lag().Seconds() })
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
