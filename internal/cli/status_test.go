package cli

import (
	"strings"
	"testing"

	pb "github.com/postern/postern/proto/postern/v1"
)

func TestAnUnregisteredSidecarsStoreIsNotBlamedOnItsDatabase(t *testing.T) {
	for name, want := range map[string]string{"": "once the registry has one", "shop": "its database is running"} {
		s := &pb.GetStatusResponse{Name: name, Problems: []*pb.Problem{{Part: "store"}}}
		addRemedies(s)
		if got := s.GetProblems()[0].GetMessage(); !strings.Contains(got, want) {
			t.Errorf("with the name %q the remedy is %q, want %q", name, got, want)
		}
	}
}
