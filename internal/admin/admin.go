// Package admin is how a sidecar reports on itself: probes over HTTP, and StatusService.
package admin

import (
	"fmt"
	"net/http"

	pb "github.com/postern/postern/proto/postern/v1"
)

// Check watches one part of a sidecar.
type Check struct {
	// Part names it: "identity", "policy", "audit", "store" and so on. Metrics show it, so it is fixed text.
	Part string
	// Problem returns nil while all is well, or else the cause and the remedy. It must be quick.
	Problem func() error
	// Vital says that a problem keeps the sidecar from being ready.
	Vital bool
}

// Checks is all of a sidecar's checks.
type Checks []Check

// Problems runs every check.
func (checks Checks) Problems() []*pb.Problem {
	var problems []*pb.Problem
	for _, c := range checks {
		if err := c.Problem(); err != nil {
			problems = append(problems, &pb.Problem{Part: c.Part, Message: err.Error(), BlocksReadiness: c.Vital})
		}
	}
	return problems
}

// ByPart groups the checks by the part that they watch.
func (checks Checks) ByPart() map[string]Checks {
	parts := map[string]Checks{}
	for _, c := range checks {
		parts[c.Part] = append(parts[c.Part], c)
	}
	return parts
}

// Ready reports whether every vital check passes.
func (checks Checks) Ready() bool { return checks.failing() == "" }

func (checks Checks) failing() string {
	for _, c := range checks {
		if c.Vital && c.Problem() != nil {
			return c.Part
		}
	}
	return ""
}

// Probes serves /healthz and /readyz. Anyone who reaches the pod can read them,
// so they name the part that fails and not the cause.
func Probes(checks Checks) *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if part := checks.failing(); part != "" {
			http.Error(w, "not ready: "+part+"; see `sidecar status`", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	return mux
}
