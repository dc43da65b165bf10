package grpc

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	hpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

// health answers grpc.health.v1 with the sidecar's readiness at that moment.
type health struct {
	hpb.UnimplementedHealthServer
	server *Server
	ready  func() bool
}

func (h *health) of(service string) hpb.HealthCheckResponse_ServingStatus {
	if _, known := h.server.GetServiceInfo()[service]; !known && service != "" {
		return hpb.HealthCheckResponse_SERVICE_UNKNOWN
	}
	if !h.ready() {
		return hpb.HealthCheckResponse_NOT_SERVING
	}
	return hpb.HealthCheckResponse_SERVING
}

func (h *health) Check(_ context.Context, r *hpb.HealthCheckRequest) (*hpb.HealthCheckResponse, error) {
	state := h.of(r.GetService())
	if state == hpb.HealthCheckResponse_SERVICE_UNKNOWN {
		return nil, status.Error(codes.NotFound, "unknown service")
	}
	return &hpb.HealthCheckResponse{Status: state}, nil
}

func (h *health) Watch(r *hpb.HealthCheckRequest, stream hpb.Health_WatchServer) error {
	ticker := time.NewTicker(500 * time.Millisecond)
	defer ticker.Stop()
	for sent := hpb.HealthCheckResponse_UNKNOWN; ; {
		if state := h.of(r.GetService()); state != sent {
			if err := stream.Send(&hpb.HealthCheckResponse{Status: state}); err != nil {
				return err
			}
			sent = state
		}
		select {
		case <-ticker.C:
		case <-stream.Context().Done():
			return status.FromContextError(stream.Context().Err()).Err()
		case <-h.server.draining:
			return stream.Send(&hpb.HealthCheckResponse{Status: hpb.HealthCheckResponse_NOT_SERVING})
		}
	}
}
